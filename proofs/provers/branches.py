"""Runs a shipped refusal check on Z3 floats, once along every path through its comparisons."""

import operator
from collections.abc import Callable, Mapping
from functools import partialmethod
from typing import Any, NoReturn

import z3

from proofs.provers.floats import converted
from proofs.provers.solver import Term
from steplaw.numbers.formats import FLOAT64


class _Path:
    """Takes the branches that it is told to, and the true one at every further comparison."""

    def __init__(self, choices: list[bool]) -> None:
        self.choices = choices
        self.conditions: list[Term] = []

    def branch(self, condition: Term) -> bool:
        if len(self.conditions) == len(self.choices):
            self.choices.append(True)
        taken = self.choices[len(self.conditions)]
        self.conditions.append(condition if taken else z3.Not(condition))
        return taken


class _Compared:
    """A float that can be compared with a constant, and put to no other use."""

    def __init__(self, term: Term, path: _Path) -> None:
        self._term, self._path = term, path

    def _compare(self, relation: Callable[[Term, Term], Term], other: float) -> bool:
        return self._path.branch(relation(self._term, converted(FLOAT64, other)))

    __lt__ = partialmethod(_compare, operator.lt)
    __le__ = partialmethod(_compare, operator.le)
    __gt__ = partialmethod(_compare, operator.gt)
    __ge__ = partialmethod(_compare, operator.ge)

    def __eq__(self, other: Any) -> bool:
        return self._compare(z3.fpEQ, other)

    def __bool__(self) -> NoReturn:
        raise TypeError("compare an option with zero instead of testing its truth")


def refuses(check: Callable[[Mapping[str, Any]], None], options: Mapping[str, Any]) -> Term:
    """The exact condition under which `check` raises `ValueError`."""
    refusing = []
    pending: list[list[bool]] = [[]]
    while pending:
        path = _Path(pending.pop())
        told = len(path.choices)
        try:
            check({name: _watched(value, path) for name, value in options.items()})
        except ValueError:
            refusing.append(z3.And(*path.conditions))
        pending += [[*path.choices[:fork], False] for fork in range(told, len(path.choices))]
    return z3.Or(*refusing)


def _watched(value: Any, path: _Path) -> Any:
    if isinstance(value, tuple):
        return tuple(_watched(each, path) for each in value)
    return _Compared(value, path) if z3.is_expr(value) else value
