"""The places in which an optimizer keeps numbers and tensors."""

from collections import deque
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, TypeAlias

from steplaw.tracing.symbols import is_symbol

# It begins with whom the place belongs to: "own", "group" or "shared", as for a count.
Slot: TypeAlias = tuple[Any, ...]

_LEAVES = (Real, str, bytes, bytearray, set, frozenset, Iterator)
_DEEPEST = 6


def slots_of(roots: Mapping[str, object]) -> dict[Slot, Any]:
    return dict(_within(roots, (), set()))


def _within(value: Any, slot: Slot, seen: set[int]) -> Iterator[tuple[Slot, Any]]:
    is_leaf = is_symbol(value) or isinstance(value, _LEAVES) or hasattr(value, "dtype")
    if is_leaf or not (items := _items(value)):
        yield slot, value
    elif id(value) not in seen and len(slot) < _DEEPEST:
        seen.add(id(value))
        for place, (key, each) in enumerate(items):
            is_plain = isinstance(key, str) or type(key) is int
            yield from _within(each, (*slot, key if is_plain else (place,)), seen)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | deque):
        return list(enumerate(value))
    return [] if callable(value) else list(getattr(value, "__dict__", {}).items())


def put(holder: Any, slot: Slot, value: object) -> Any:
    """Gives the holder, which is a new one only if it is a tuple."""
    if not slot:
        return value
    items = _items(holder)
    key, old = items[slot[0][0]] if type(slot[0]) is tuple else (slot[0], dict(items)[slot[0]])
    if (new := put(old, slot[1:], value)) is old:
        return holder
    if isinstance(holder, tuple):
        return (*holder[:key], new, *holder[key + 1 :])
    (holder if isinstance(holder, Mapping | list | deque) else vars(holder))[key] = new  # type: ignore[index]
    return holder


def name_of(slot: Slot) -> str:
    """The last word in it, and the places in lists that follow that, apart from a first."""
    at = max(n for n, key in enumerate(slot) if isinstance(key, str))
    return "_".join([slot[at], *(str(key) for key in slot[at + 1 :] if key and key != (0,))])
