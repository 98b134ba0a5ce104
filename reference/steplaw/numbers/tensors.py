"""Whole tensors, on any arithmetic of single numbers."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic, Opaque, with_plain_numbers
from steplaw.numbers.formats import Format


@with_plain_numbers
class Tensor(Opaque):
    def __init__(self, ar: "TensorArithmetic", cells: Any) -> None:
        self.ar, self.cells = ar, np.asarray(cells, object)

    def __add__(self, other: "Tensor") -> "Tensor":
        return self.ar.update_of(operator.add, self, other)

    def __sub__(self, other: "Tensor") -> "Tensor":
        return self.ar.update_of(operator.sub, self, other)

    def __mul__(self, other: "Tensor") -> "Tensor":
        return self.ar.update_of(operator.mul, self, other)

    def __truediv__(self, other: "Tensor") -> "Tensor":
        return self.ar.update_of(operator.truediv, self, other)

    def __neg__(self) -> "Tensor":
        return self.ar.update_of(operator.neg, self)


def _update_of(name: str) -> Any:
    return lambda self, *operands: self.update_of(getattr(self.of_cells, name), *operands)


class TensorArithmetic(Arithmetic[Tensor]):
    """Sums run in row-major order."""

    def __init__(self, of_cells: Arithmetic[Any]) -> None:
        self.of_cells = of_cells

    def update_of(self, operation: Callable[..., Any], *operands: Tensor) -> Tensor:
        return Tensor(
            self, np.frompyfunc(operation, len(operands), 1)(*(x.cells for x in operands))
        )

    sqrt = _update_of("sqrt")
    inverse_cbrt = _update_of("inverse_cbrt")
    maximum = _update_of("maximum")
    absolute = _update_of("absolute")
    select = _update_of("select")
    wide = _update_of("wide")
    narrow = _update_of("narrow")
    multiply_add = _update_of("multiply_add")
    add_products = _update_of("add_products")
    lerp = _update_of("lerp")
    converted = _update_of("converted")
    option = _update_of("option")

    def scalar(self, value: float) -> Tensor:
        return Tensor(self, self.of_cells.scalar(value))

    def power(self, base: Tensor, exponent: int) -> Tensor:
        return self.update_of(lambda each: self.of_cells.power(each, exponent), base)

    def real_power(self, base: float, exponent: Tensor) -> Tensor:
        return self.update_of(lambda each: self.of_cells.real_power(base, each), exponent)

    def in_format(self, fmt: Format | None) -> "TensorArithmetic":
        return TensorArithmetic(self.of_cells.in_format(fmt))

    def sum(self, terms: Iterable[Tensor]) -> Tensor:
        return Tensor(self, self.of_cells.sum(cell for term in terms for cell in term.cells.flat))

    def shape(self, x: Tensor) -> tuple[int, ...]:
        return x.cells.shape

    def rearranged(self, x: Tensor, change: Callable[[Any], Any]) -> Tensor:
        return Tensor(self, change(x.cells))

    def sum_along(self, x: Tensor, *axes: int) -> Tensor:
        summed = {axis % x.cells.ndim for axis in axes}
        sums = np.empty([1 if a in summed else n for a, n in enumerate(x.cells.shape)], object)
        for at in np.ndindex(sums.shape):
            part = tuple(slice(None) if a in summed else slice(i, i + 1) for a, i in enumerate(at))
            sums[at] = self.of_cells.sum(np.ravel(np.asarray(x.cells[part], object)))
        return Tensor(self, sums)
