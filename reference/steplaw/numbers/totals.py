"""Lets a step that sees only a piece of a tensor take totals over the whole.

A piece may be a cell, a block, a sparse row, or one of several parameters. The step is begun on
every piece, and stopped where it asks for a total that is not known yet.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from steplaw.numbers.arithmetic import Arithmetic, N


class _TotalWanted(BaseException):
    """No error, so that nothing which handles a rule's errors takes it for one."""

    def __init__(self, term: Any) -> None:
        self.term = term


class _WithTotals:
    def __init__(self, ar: Any, totals: list[Any]) -> None:
        self._ar, self._totals = ar, iter(totals)

    def total(self, x: object) -> object:
        if (known := next(self._totals, None)) is None:
            raise _TotalWanted(x)
        return known

    total_of_all = total

    def __getattr__(self, name: str) -> object:
        return getattr(self._ar, name)


def knowing(ar: Arithmetic[N], totals: list[N]) -> Arithmetic[N]:
    """For one run of a step, which is given these totals in their order."""
    return cast(Arithmetic[N], _WithTotals(ar, totals))


def with_totals(
    ar: Arithmetic[N], pieces: Sequence[Callable[[Any], object]]
) -> Callable[[], Arithmetic[N]]:
    """Gives, for each run of the step on a piece, an arithmetic that knows the totals.

    `pieces` run the step on the arithmetic that they are given, and must write nothing. With
    none, the arithmetic is `ar` itself.
    """
    if not pieces:
        return lambda: ar
    totals: list[N] = []
    while True:
        terms = []
        for piece in pieces:
            try:
                piece(knowing(ar, totals))
            except _TotalWanted as wanted:
                terms.append(wanted.term)
            else:
                break
        if not terms:
            return lambda: knowing(ar, totals)
        totals.append(ar.sum(terms))
