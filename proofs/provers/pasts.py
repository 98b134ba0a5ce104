"""The unknowns of an induction step: any past of the spec, under any choices."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

from sympy import Expr

import spec
from proofs.provers.branches import Path
from spec.histories import History, Sum, always
from spec.principles import Choices, Tensor, is_on
from spec.tensors import Cells
from steplaw.rules.rule import Rule

_SPEC = spec.__path__[0] + os.sep


class AnyChoices(Mapping[str, str]):
    """The path picks a choice when it is first read. What nobody reads can make no difference."""

    def __init__(self, rule: Rule, path: Path) -> None:
        self._rule, self._path = rule, path
        self.picked: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self.picked:
            self.picked[name] = self._path.pick(list(self._rule.open_choices[name].values))
        return self.picked[name]

    def __contains__(self, name: object) -> bool:
        return name in self._rule.choices

    def __iter__(self) -> Iterator[str]:
        return iter(self._rule.choices)

    def __len__(self) -> int:
        return len(self._rule.choices)


class AnyPast(History):
    """Each sum of it is a new unknown, whatever options and gradients its steps had.

    One term stands for them all, since a step treats them alike. If a step may leave a sum alone,
    the path picks whether it has begun.
    """

    def __init__(
        self,
        count: Any,
        cells: Cells,
        choices: Choices,
        path: Path,
        has_gradients: bool,
        unknown: Callable[[str], Tensor],
    ) -> None:
        super().__init__(count, cells, choices)
        self._path, self._has_gradients, self._unknown = path, has_gradients, unknown
        self._begun: dict[Sum, bool] = {}

    def has_begun(self, total: Sum) -> bool:
        if total not in self._begun:
            if any(total.name == other.name for other in self._begun):
                raise ValueError(f"two sums are called {total.name}")
            self._begun[total] = self._picked(total)
        return self._begun[total]

    def _picked(self, total: Sum) -> bool:
        if not self._has_gradients:
            return total.is_shared and self._path.pick([False, True])
        return total.where is always or self._path.pick([True, False])

    def terms(self, total: Sum) -> list[Tensor]:
        return [self._unknown(total.name)] if self.has_begun(total) else []


@contextmanager
def spec_may_not_compare() -> Iterator[None]:
    """SymPy calls `x == 3` false and `x` true, so the spec could take a branch unnoticed."""

    def guarded(method: Callable[..., bool]) -> Callable[..., bool]:
        def refusing(x: Expr, *other: object) -> bool:
            caller = sys._getframe(1).f_code
            if caller.co_filename.startswith(_SPEC) and caller is not is_on.__code__:
                raise TypeError(f"the spec branches on the value of {x}")
            return method(x, *other)

        return refusing

    methods = {"__eq__": Expr.__eq__, "__ne__": Expr.__ne__, "__bool__": lambda _: True}
    guards: Any = {name: guarded(method) for name, method in methods.items()}
    with mock.patch.multiple(Expr, create=True, **guards):
        yield
