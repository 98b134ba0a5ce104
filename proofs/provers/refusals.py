"""Finds the exact condition under which shipped code refuses its options."""

import operator
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partialmethod
from typing import Any, NoReturn
from unittest import mock

import numpy as np
import z3

from proofs.provers.branches import Path, every_path
from proofs.provers.floats import converted
from proofs.provers.solver import Term
from steplaw.numbers.formats import FLOAT32, FLOAT64
from steplaw.rules import options as option_types
from steplaw.rules import sgd_dialects


class _Compared:
    """A float that can be compared with a constant, and put to no other use."""

    def __init__(self, term: Term, path: Path) -> None:
        self.term, self.path = term, path

    def _compare(self, relation: Callable[[Term, Term], Term], other: float) -> bool:
        widened = converted(FLOAT64, self.term)
        return self.path.branch(relation(widened, converted(FLOAT64, other)))

    __lt__ = partialmethod(_compare, operator.lt)
    __le__ = partialmethod(_compare, operator.le)
    __gt__ = partialmethod(_compare, operator.gt)
    __ge__ = partialmethod(_compare, operator.ge)

    def __eq__(self, other: Any) -> bool:
        return self._compare(z3.fpEQ, other)

    def __bool__(self) -> NoReturn:
        raise TypeError("compare an option with zero instead of testing its truth")

    def __float__(self) -> NoReturn:
        raise TypeError("an option was converted where no proof follows it")


def _float(x: Any) -> Any:
    return x if isinstance(x, _Compared) else float(x)


def _float32(x: _Compared) -> _Compared:
    return _Compared(converted(FLOAT32, x.term), x.path)


def refuses(attempt: Callable[..., object], options: Mapping[str, Any]) -> Term:
    """The condition under which `attempt(**options)` raises `ValueError`."""

    def raises(path: Path) -> bool:
        try:
            attempt(**{name: _watched(value, path) for name, value in options.items()})
        except ValueError:
            return True
        return False

    with ExitStack() as stack:
        if any(map(z3.is_expr, options.values())):  # a replay runs the code untouched
            numpy = mock.Mock(wraps=np, float32=_float32)
            stack.enter_context(mock.patch.object(sgd_dialects, "np", numpy))
            stack.enter_context(mock.patch.object(option_types, "float", _float, create=True))
        return z3.Or(*(z3.And(*conditions) for conditions, raised in every_path(raises) if raised))


def _watched(value: Any, path: Path) -> Any:
    if isinstance(value, tuple):
        return tuple(_watched(each, path) for each in value)
    return _Compared(value, path) if z3.is_expr(value) else value
