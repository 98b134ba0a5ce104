"""A whole number that is not known: a count of steps, or the length of a side."""

import operator
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

from sympy import Expr, S, Symbol

n = Symbol("n", integer=True, positive=True)


class Count:
    """Code may add and multiply it. Anything that depends on its value stops the proof.

    So `t == 1` has an answer if t is n + 1, and `t == 1000` has none.
    """

    def __init__(self, expr: Expr) -> None:
        self._expr = expr

    def _sympy_(self) -> Expr:
        return self._expr

    def _combined(self, operation: Callable[[Expr, Expr], Expr], other: object) -> Any:
        if not isinstance(other, int | Count):
            return NotImplemented
        return Count(operation(self._expr, S(other)))

    __add__ = __radd__ = partialmethod(_combined, operator.add)
    __sub__ = partialmethod(_combined, operator.sub)
    __mul__ = __rmul__ = partialmethod(_combined, operator.mul)

    def _compared(self, relation: Callable[[int, int], bool], other: Any) -> bool:
        gap = self._expr - S(other)
        may_be = {-1: gap.is_negative, 0: gap.is_zero, 1: gap.is_positive}
        answers = {relation(sign, 0) for sign, known in may_be.items() if known is not False}
        if len(answers) != 1:
            raise TypeError(f"the code compares the count {self._expr} with {S(other)}")
        return answers.pop()

    __lt__ = partialmethod(_compared, operator.lt)
    __le__ = partialmethod(_compared, operator.le)
    __gt__ = partialmethod(_compared, operator.gt)
    __ge__ = partialmethod(_compared, operator.ge)

    def __eq__(self, other: object) -> bool:
        return self._compared(operator.eq, other)

    def __bool__(self) -> bool:
        return self != 0

    def _refuse(self) -> NoReturn:
        raise TypeError(f"the code asks for the value of the count {self._expr}")

    __hash__ = __index__ = __int__ = __float__ = __str__ = _refuse


def counted(t: Any) -> Any:
    """What shipped code is given for a count that may be a SymPy expression."""
    if not isinstance(t, Expr):
        return t
    return int(t) if t.is_Integer else Count(t)


ANY_STEP = Count(n)
LATER_STEP = Count(n + 1)
