"""The error bound for an optimizer that works out its scalars in a format of their own.

PyTorch takes `1 - beta^t` in float32 or better before it meets a cell. Allowing for it in
bfloat16, where it may be 0, would leave Adam's step without any bound.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from steplaw.numbers.arithmetic import Arithmetic, Opaque
from steplaw.numbers.enclosure import Cells, Enclosure, EnclosureArithmetic
from steplaw.numbers.formats import Format


@dataclass(eq=False, slots=True)
class Staged(Opaque):
    ar: "StagedArithmetic"
    x: Enclosure  # on the arithmetic of the scalars, until it meets a cell

    def __add__(self, other: "Staged") -> "Staged":
        return self.ar.apply(operator.add, self, other)

    def __sub__(self, other: "Staged") -> "Staged":
        return self.ar.apply(operator.sub, self, other)

    def __mul__(self, other: "Staged") -> "Staged":
        return self.ar.apply(operator.mul, self, other)

    def __truediv__(self, other: "Staged") -> "Staged":
        return self.ar.apply(operator.truediv, self, other)

    def __neg__(self) -> "Staged":
        return Staged(self.ar, -self.x)


class StagedArithmetic(Arithmetic[Staged]):
    """With one format for both, this is `EnclosureArithmetic` itself."""

    def __init__(self, cells: Format, scalars: Format) -> None:
        self._cells = EnclosureArithmetic(cells)
        self._scalars = self._cells if scalars == cells else EnclosureArithmetic(scalars)

    def cells(self, values: Cells) -> Staged:
        return Staged(self, self._cells.cells(values))

    def scalar(self, value: float) -> Staged:
        return Staged(self, self._scalars.scalar(value))

    def decay_rate(self, rate: Staged) -> Staged:
        return Staged(self, self._scalars.decay_rate(rate.x))

    def narrow(self, x: Staged) -> Staged:
        return x if x.x.ar is self._cells else Staged(self, self._cells.within(x.x.range()))

    def apply(self, operation: Callable[..., Enclosure], x: Staged, y: Staged) -> Staged:
        if x.x.ar is not y.x.ar:
            x, y = self.narrow(x), self.narrow(y)
        return Staged(self, operation(x.x, y.x))

    def lerp(self, start: Staged, end: Staged, weight: Staged) -> Staged:
        """A kernel gets the weight alone, so its complement is taken among the cells."""
        return super().lerp(start, end, self.narrow(weight))

    def sqrt(self, x: Staged) -> Staged:
        return Staged(self, x.x.ar.sqrt(x.x))

    def inverse_cbrt(self, x: Staged) -> Staged:
        return Staged(self, x.x.ar.inverse_cbrt(x.x))

    def power(self, base: Staged, exponent: int) -> Staged:
        return Staged(self, base.x.ar.power(base.x, exponent))

    def maximum(self, x: Staged, y: Staged) -> Staged:
        return self.apply(self._cells.maximum, self.narrow(x), self.narrow(y))
