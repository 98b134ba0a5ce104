"""Whole tensors, on any arithmetic of single numbers."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic, Opaque, with_plain_numbers
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import Format


@with_plain_numbers
class WholeTensor(Opaque):
    def __init__(self, ar: "TensorArithmetic", cells: object) -> None:
        self.ar, self.cells = ar, np.asarray(cells, object)

    def __add__(self, other: "WholeTensor") -> "WholeTensor":
        return self.ar.each(operator.add, self, other)

    def __sub__(self, other: "WholeTensor") -> "WholeTensor":
        return self.ar.each(operator.sub, self, other)

    def __mul__(self, other: "WholeTensor") -> "WholeTensor":
        return self.ar.each(operator.mul, self, other)

    def __truediv__(self, other: "WholeTensor") -> "WholeTensor":
        return self.ar.each(operator.truediv, self, other)

    def __neg__(self) -> "WholeTensor":
        return self.ar.each(operator.neg, self)


def _in_each_cell(name: str) -> Any:
    return lambda self, *operands: self.each(getattr(self.of_cells, name), *operands)


class TensorArithmetic(Arithmetic[WholeTensor]):
    """Sums run in row-major order."""

    def __init__(self, of_cells: Arithmetic[Any]) -> None:
        self.of_cells = of_cells

    def each(self, operation: Callable[..., object], *operands: WholeTensor) -> WholeTensor:
        return WholeTensor(
            self, np.frompyfunc(operation, len(operands), 1)(*(x.cells for x in operands))
        )

    sqrt = _in_each_cell("sqrt")
    inverse_cbrt = _in_each_cell("inverse_cbrt")
    maximum = _in_each_cell("maximum")
    absolute = _in_each_cell("absolute")
    select = _in_each_cell("select")
    wide = _in_each_cell("wide")
    narrow = _in_each_cell("narrow")
    multiply_add = _in_each_cell("multiply_add")
    add_products = _in_each_cell("add_products")
    lerp = _in_each_cell("lerp")
    converted = _in_each_cell("converted")
    option = _in_each_cell("option")

    def scalar(self, value: float) -> WholeTensor:
        return WholeTensor(self, self.of_cells.scalar(value))

    def power(self, base: WholeTensor, exponent: int) -> WholeTensor:
        return self.each(lambda cell: self.of_cells.power(cell, exponent), base)

    def real_power(self, base: float, exponent: WholeTensor) -> WholeTensor:
        return self.each(lambda cell: self.of_cells.real_power(base, cell), exponent)

    def in_format(self, fmt: Format | None) -> "TensorArithmetic":
        return TensorArithmetic(self.of_cells.in_format(fmt))

    def sum(self, terms: Iterable[WholeTensor]) -> WholeTensor:
        return WholeTensor(
            self, self.of_cells.sum(cell for term in terms for cell in term.cells.flat)
        )

    def shape(self, x: WholeTensor) -> tuple[int, ...]:
        return x.cells.shape

    def spreads_over(self, x: WholeTensor, p: WholeTensor) -> bool:
        return x.cells.shape in ((), p.cells.shape)

    def rearranged(self, x: WholeTensor, change: Callable[[Array], Array]) -> WholeTensor:
        return WholeTensor(self, change(x.cells))

    def sum_along(self, x: WholeTensor, *axes: int) -> WholeTensor:
        summed = {axis % x.cells.ndim for axis in axes}
        sums = np.empty([1 if a in summed else n for a, n in enumerate(x.cells.shape)], object)
        for at in np.ndindex(sums.shape):
            part = tuple(slice(None) if a in summed else slice(i, i + 1) for a, i in enumerate(at))
            sums[at] = self.of_cells.sum(np.ravel(np.asarray(x.cells[part], object)))
        return WholeTensor(self, sums)
