"""How many steps a parameter has taken, wherever its optimizer counts them, or if it does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from steplaw.auditing import shards
from steplaw.auditing.wrappers import parameters_of
from steplaw.subjects.state_names import COUNTER, USUAL_NAMES

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer

_USUAL = dict.fromkeys([COUNTER, *USUAL_NAMES[COUNTER]])


def as_count(value: Any) -> int | None:
    is_number = isinstance(value, Real) or getattr(value, "shape", None) in ((), (1,))
    number = float(shards.local(value)) if is_number else 0.5
    return int(number) if number.is_integer() else None


def shared_counters(
    optimizer: TorchOptimizer, group: Mapping[str, object], key: object
) -> dict[str, int]:
    """The numbers in the group and on the optimizer that may be its count."""
    found = {}
    for name in (key,) if isinstance(key, str) else _USUAL:
        found[f"group {name}"] = as_count(group.get(name))
        for attribute in (name, f"_{name}"):
            found[attribute] = as_count(getattr(optimizer, attribute, None))
    return {place: count for place, count in found.items() if count is not None}


class Counts:
    """A counter may start one off, and one outside the state is believed only while it counts."""

    def __init__(self) -> None:
        self.seen = Counter[int]()  # by the parameter's identity: the steps that were watched
        self.offset = 0  # what the optimizer's counter shows before a first step
        self.is_guessed = False  # state was there before the first step that was watched
        self._stepping: list[int] = []

    def prepare(self, optimizer: TorchOptimizer, counts_all: bool) -> None:
        """Before a step, which may drop the gradients."""
        params = (param for param, _, _ in parameters_of(optimizer))
        self._stepping = [id(param) for param in params if counts_all or param.grad is not None]

    def commit(self) -> None:
        self.seen.update(self._stepping)
        self._stepping = []

    def of_own_counter(self, before: int | None, after: int | None, is_first: bool) -> int:
        if before is None and after in (0, 2) and is_first:
            self.offset = after - 1
        return 0 if before is None else before - self.offset

    def of_shared_counter(
        self, before: Mapping[str, int], after: Mapping[str, int], is_first: bool
    ) -> int | None:
        for place, count in after.items():
            if count == before.get(place, 1 if is_first and count == 2 else 0) + 1:
                if is_first and count == 2:
                    self.offset = 1
                return count - 1 - self.offset
        return None
