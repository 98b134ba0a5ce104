"""Runs the optimizers of `steplaw.optim` on symbols, with their own loops over rows and cells.

Each float in their arrays and options is a handle: the number of an expression in a table.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
from sympy import Expr, S

from proofs.provers.symbols import Real, RealArithmetic
from spec.tensors import cellwise
from steplaw.optim import runner

_FIRST = 1e6 + 1 / 3  # arithmetic on handles, which no proof follows, gives no handle


class Handles(RealArithmetic):
    def __init__(self) -> None:
        super().__init__()
        self._table: dict[float, Expr] = {0.0: S.Zero}

    def _handle(self, x: Expr) -> float:
        handle = _FIRST + len(self._table) / 7
        self._table[handle] = x
        return handle

    def array(self, expressions: Any) -> Any:
        return np.array(cellwise(self._handle, np.asarray(expressions, object)), np.float64)

    def expressions(self, array: Any) -> Any:
        return cellwise(self._table.__getitem__, array)

    def cell(self, value: float) -> Real:
        return Real(self._table[value])

    def scalar(self, value: float) -> Real:
        return self.cell(value) if value >= _FIRST else super().scalar(value)


@contextmanager
def on_handles() -> Iterator[Handles]:
    handles = Handles()
    handle_of = property(lambda x: handles.array(x.expr).item())
    with (
        mock.patch.object(runner, "RoundedArithmetic", lambda *_: handles),
        mock.patch.object(Real, "value", handle_of, create=True),
    ):
        yield handles
