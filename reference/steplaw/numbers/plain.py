"""NumPy's own float64 numbers and arrays, for a quick estimate. It bounds no rounding."""

from collections.abc import Callable, Iterable

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic
from steplaw.numbers.arrays import Cells


class PlainArithmetic(Arithmetic[Cells]):
    zero, one = np.float64(0), np.float64(1)

    def scalar(self, value: float) -> Cells:
        return np.float64(value)

    def sqrt(self, x: Cells) -> Cells:
        return np.sqrt(x)

    def inverse_cbrt(self, x: Cells) -> Cells:
        return x ** (-1 / 3)

    def power(self, base: Cells, exponent: int) -> Cells:
        return base**exponent

    def real_power(self, base: float, exponent: Cells) -> Cells:
        return base**exponent

    def maximum(self, x: Cells, y: Cells) -> Cells:
        return np.maximum(x, y)

    def select(self, test: Cells, if_positive: Cells, otherwise: Cells) -> Cells:
        return np.where(test > 0, if_positive, otherwise)

    def sum(self, terms: Iterable[Cells]) -> Cells:
        return self.scalar(sum(np.sum(term) for term in terms))

    def shape(self, x: Cells) -> tuple[int, ...]:
        return np.shape(x)

    def rearranged(self, x: Cells, change: Callable[[Cells], Cells]) -> Cells:
        return change(x)

    def sum_along(self, x: Cells, *axes: int) -> Cells:
        return np.sum(x, axes, keepdims=True)

    def matrix_product(self, a: Cells, b: Cells) -> Cells:
        return a @ b


PLAIN_ARITHMETIC = PlainArithmetic()
