"""Makes the user's modules see libraries and built-in functions that take symbols."""

import builtins
import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias
from unittest import mock

import numpy as np

from steplaw.tracing.operations import extreme
from steplaw.tracing.paths import refuse
from steplaw.tracing.symbols import (
    NUMBER_CLASSES,
    NUMPY,
    OPERATIONS,
    Library,
    Scalar,
    apply,
    has_symbols,
    is_symbol,
    is_tensor,
    node_of,
)
from steplaw.tracing.whole_tensors import MAKERS, made

Namespace: TypeAlias = dict[str, Any]

_MODELLED = ("math", "numpy", "torch")
_UNREPEATABLE = ("random", "secrets", "time", "datetime", "uuid")
_LIBRARIES = (*_MODELLED, "jax", "jaxlib", "ml_dtypes", "steplaw", "typing_extensions")
_NOT_THE_USERS = {*sys.stdlib_module_names, *_LIBRARIES}


def _home(value: object) -> str:
    if type(value) is ModuleType:
        return value.__name__
    if type(value).__module__ in ("builtins", "functools") or isinstance(value, type):
        owner = getattr(value, "__self__", None)
        return getattr(value, "__module__", None) or type(owner).__module__
    return type(value).__module__


def _is_the_users(home: str) -> bool:
    return home.split(".")[0] not in _NOT_THE_USERS or home.startswith("torch.optim")


def code_of(target: object) -> list[Any]:
    """The user's classes and functions that it can reach by name, itself included."""
    found: dict[int, Any] = {}
    waiting = [target]
    while waiting:
        value = waiting.pop()
        value = getattr(value, "__func__", None) or getattr(value, "fget", None) or value
        if id(value) in found or not isinstance(value, type | FunctionType):
            continue
        if isinstance(value, type):
            if _is_the_users(value.__module__):
                found[id(value)] = value
                waiting += [*value.__bases__, *vars(value).values()]
            continue
        waiting += [getattr(value, "__wrapped__", None), *map(_held, value.__closure__ or ())]
        if _is_the_users(value.__globals__.get("__name__", "")):
            found[id(value)] = value
            waiting += _named_in(value)
    return list(found.values())


def _held(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _named_in(function: FunctionType) -> list[object]:
    names, codes = set[str](), [function.__code__]
    while codes:
        names.update((code := codes.pop()).co_names)
        names.update(each for each in code.co_consts if isinstance(each, str))  # for `getattr`
        codes += filter(inspect.iscode, code.co_consts)
    values = [function.__globals__[name] for name in names & function.__globals__.keys()]
    modules = [x for x in values if type(x) is ModuleType]
    return [*values, *(vars(x)[name] for x in modules for name in names & vars(x).keys())]


def surroundings(code: list[Any]) -> dict[str, object]:
    """What that code could keep outside its optimizer."""
    found: dict[str, object] = {}
    for each in code:
        kept: list[object] = [dict(vars(each))]
        if not isinstance(each, type):
            kept += [_named_in(each), each.__defaults__, list(map(_held, each.__closure__ or ()))]
        found[each.__qualname__] = _outline(kept, depth=4)
    return found


def _outline(value: Any, depth: int) -> object:
    if is_symbol(value):
        return id(node_of(value))
    if isinstance(value, int | float | str | bytearray) or type(value).__module__ == "itertools":
        return repr(value)
    if hasattr(type(value), "tolist"):
        return repr(value.tolist())
    return [_outline(each, depth - 1) for each in _contents(value)] if depth else None


def _contents(value: Any) -> Iterable[object]:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, list | tuple | set | deque):
        return value
    if inspect.isgenerator(value):
        return inspect.getgeneratorlocals(value).values()
    if isinstance(value, ContextVar):
        return [value.get(None)]
    home = type(value).__module__
    is_an_instance = _is_the_users(home) or home in ("types", "_thread")
    return getattr(value, "__dict__", {}).values() if is_an_instance else ()


class _Module:
    def __init__(self, module: ModuleType, library: Library) -> None:
        self._module, self._library = module, library

    def __getattr__(self, name: str) -> object:
        return _stand_in(getattr(self._module, name), self._library, self._module.__name__)


def _stand_in(value: Any, library: Library, home: str = "") -> object:
    if value is builtins:
        return SimpleNamespace(**vars(builtins) | _BUILT_IN)
    home = _home(value) if type(value) is ModuleType or not home else home
    package = home.split(".")[0]
    if package not in (*_MODELLED, *_UNREPEATABLE) or _is_the_users(home):
        return value
    if type(value) is ModuleType:
        return _Module(value, library)
    name = getattr(value, "__name__", "")
    if not callable(value) or (isinstance(value, type) and name not in MAKERS):
        return value
    if isinstance(value, type):
        return _kind(value, partial(made, NUMPY, name))
    return partial(_called, value, name, home, NUMPY if package == "numpy" else library)


def _called(real: Any, name: str, home: str, library: Library, /, *args: Any, **more: Any) -> Any:
    if home.split(".")[0] in _UNREPEATABLE or "random" in home or name.startswith("rand"):
        refuse("it draws random numbers, or reads a clock")
    if name in MAKERS:
        return made(library, name, *args, **more)
    if name == "_group_tensors_by_device_and_dtype":
        return {(library.device, library.dtype): (args[0], list(range(len(args[0][0]))))}
    if has_symbols([args, more]):
        if name == "prod" and home == "math":
            return real(*args, **more)
        result = apply(name, *args, **more)
        return apply("item", result) if home == "math" else result
    if name in OPERATIONS and home == "torch" and name != "is_tensor":
        return apply(name, *args, **more)
    return real(*args, **more)


def _kind(real: type, convert: Any) -> Any:
    """It serves `isinstance` as the real class does, and converts symbols too."""

    class Kind(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

        def __call__(cls, *args: Any) -> Any:
            is_converted = len(args) == 1 and (is_symbol(args[0]) or real is type)
            return convert(*args) if is_converted else real(*args)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

        def __getattr__(cls, name: str) -> object:
            return getattr(real, name)

    if real.__module__ == "numpy":
        return Kind(real.__name__, (), {"dtype": np.dtype(real)})
    return Kind(real.__name__, () if real is type else (real,), {})


def _whole(x: Any) -> Scalar:
    number: Scalar = apply("item", x)
    return number if number.node.is_whole else apply("floor", number)


def _extreme(op: str, *args: Any, **more: Any) -> Any:
    operands = list(args[0]) if len(args) == 1 else args
    if more or not any(map(is_symbol, operands)):
        return getattr(builtins, op)(operands, **more)
    return extreme(op, *operands)


def _type(x: Any) -> type:
    found: type = x.__class__ if is_symbol(x) else type(x)
    return _BUILT_IN[found.__name__] if found in (int, float, type) else found


_BUILT_IN: dict[str, Any] = {
    "float": _kind(float, partial(apply, "item")),
    "int": _kind(int, _whole),
    "type": _kind(type, _type),
    "len": lambda x: x.shape[0] if is_tensor(x) else len(x),
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
}


@contextmanager
def standing_in(code: list[Any], library: Library) -> Iterator[None]:
    namespaces = {id(x.__globals__): x.__globals__ for x in code if not isinstance(x, type)}
    with ExitStack() as stack:
        classes = {name: _BUILT_IN[name] for name in NUMBER_CLASSES}
        stack.enter_context(mock.patch.dict(NUMBER_CLASSES, classes))
        for names in namespaces.values():
            new = {name: _stand_in(value, library) for name, value in names.items()}
            changed = {name: x for name, x in new.items() if x is not names[name]}
            built_in = {name: x for name, x in _BUILT_IN.items() if name not in names}
            stack.enter_context(mock.patch.dict(names, changed | built_in))
        yield
