"""Multiplies a rule out on given numbers, to see whether any way of evaluating it could round.

It answers the calls that the oracle's model makes of its error bound, and shares no arithmetic
with that bound. A factor of NaN stands for a number that is not known exactly.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import inf, prod
from typing import Any

import numpy as np

from steplaw.bound.enclosure import Range
from steplaw.numbers.arithmetic import Arithmetic, Opaque
from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format


class Expansion(Opaque):
    """A sum of products. `factors[*cell, term, factor]` is padded with ones.

    `value` is its evaluation in float64, which decides maxima and selections.
    """

    def __init__(self, ar: "ExpansionArithmetic", value: Cells, factors: Cells) -> None:
        self.ar, self.value = ar, np.asarray(value)
        self.factors = np.broadcast_to(factors, (*self.value.shape, *factors.shape[-2:]))

    def __add__(self, other: "Expansion") -> "Expansion":
        value, terms = self.value + other.value, self.factors.shape[-2]
        counts, lengths = zip(self.factors.shape[-2:], other.factors.shape[-2:], strict=True)
        factors = np.ones((*value.shape, sum(counts), max(lengths)))
        factors[..., :terms, : lengths[0]] = self.factors
        factors[..., terms:, : lengths[1]] = other.factors
        return Expansion(self.ar, value, factors)

    def __mul__(self, other: "Expansion") -> "Expansion":
        value = self.value * other.value
        left = np.repeat(self.factors, other.factors.shape[-2], axis=-2)
        right = np.tile(other.factors, (self.factors.shape[-2], 1))
        spread = [Expansion(self.ar, value, each).factors for each in (left, right)]
        return Expansion(self.ar, value, np.concatenate(spread, axis=-1))

    def __neg__(self) -> "Expansion":
        return self * self.ar.scalar(-1)

    def __sub__(self, other: "Expansion") -> "Expansion":
        return self + -other

    def __truediv__(self, other: "Expansion") -> "Expansion":
        vanishes = (self.factors == 0).any(axis=-1).all(axis=-1)
        return self.ar.known_where(vanishes, np.where(vanishes, 0.0, self.value / other.value))

    def range(self) -> Range:
        """An error of 0 if every partial product and every partial sum can be stored, else inf.

        They are all whole multiples of their lowest bits, and at most `units` of them. Below 2^53
        units, float64 computes these very tests without rounding.
        """
        fmt = self.ar.fmt
        counts = (self.factors != 0).all(axis=-1)  # a product with a zero factor is zero
        factors = np.where(counts[..., None], self.factors, 1.0)
        lowest_bits = _lowest_bit(factors)
        products = np.where(counts, factors.prod(axis=-1), 0.0)
        unit = np.where(counts, lowest_bits.prod(axis=-1), inf).min(axis=-1)
        units = abs(products).sum(axis=-1) / unit
        smallest = np.minimum(lowest_bits, 1).prod(axis=-1).min(axis=-1)
        largest = np.maximum(abs(factors), 1).prod(axis=-1).sum(axis=-1)
        exact = (units <= 2.0**fmt.precision) & (units < 2.0**FLOAT64.precision)
        exact &= (smallest >= fmt.smallest_normal) & (largest <= fmt.largest)
        value = np.where(exact, products.sum(axis=-1), self.value)
        return Range(value, np.where(exact, 0.0, inf), ~exact)

    stored = range


def _lowest_bit(values: Cells) -> Cells:
    """What clearing the lowest set bit takes away; all of it, for a power of two."""
    size = abs(values)
    bits = size.view(np.uint64)
    has_fraction = bits << np.uint64(1 + FLOAT64.exponent_bits) != 0
    return np.where(has_fraction, size - (bits & (bits - np.uint64(1))).view(np.float64), size)


class ExpansionArithmetic(Arithmetic[Expansion]):
    def __init__(self, fmt: Format) -> None:
        self.fmt = fmt

    def known_where(self, is_exact: Cells, values: Cells) -> Expansion:
        values, factor = np.broadcast_arrays(values, np.where(is_exact, values, np.nan))
        return Expansion(self, values, factor[..., None, None])

    def cells(self, values: Any) -> Expansion:
        return self.known_where(True, np.asarray(values, np.float64))

    def scalar(self, value: float) -> Expansion:
        return self.cells(value)

    def within(self, known: Range) -> Expansion:
        return self.known_where(known.error == 0, known.value)

    def kept(self, x: Expansion, at_most: float = inf) -> Expansion:
        return self.within(x.range())

    def decay_rate(self, rate: Expansion) -> Expansion:
        return rate

    def lerp(self, start: Expansion, end: Expansion, weight: Expansion) -> Expansion:
        """In a half format, a moving average is computed before it is used."""
        average = super().lerp(start, end, weight)
        return self.kept(average) if self.fmt.precision < FLOAT32.precision else average

    def sum(self, terms: Iterable[Expansion]) -> Expansion:
        """Over every cell of every term."""
        flat = (self.sum_along(self.rearranged(x, np.ravel), 0) for x in terms if x.value.size)
        return reduce(Expansion.__add__, (self.rearranged(x, np.squeeze) for x in flat), self.zero)

    def sqrt(self, x: Expansion) -> Expansion:
        return self._exact_at_zero(x, np.sqrt)

    def inverse_cbrt(self, x: Expansion) -> Expansion:
        return self.known_where(False, 1 / np.cbrt(x.value))

    def power(self, base: Expansion, exponent: int) -> Expansion:
        return self._exact_at_zero(base, lambda value: value**exponent)

    def real_power(self, base: float, exponent: Expansion) -> Expansion:
        return self.known_where(False, base**exponent.value)

    def maximum(self, x: Expansion, y: Expansion) -> Expansion:
        return self._either(x.value > y.value, x, y)

    def select(self, test: Expansion, if_positive: Expansion, otherwise: Expansion) -> Expansion:
        return self._either(test.value > 0, if_positive, otherwise)

    def shape(self, x: Expansion) -> tuple[int, ...]:
        return x.value.shape

    def rearranged(self, x: Expansion, change: Callable[[Any], Any]) -> Expansion:
        places = change(np.arange(x.value.size).reshape(x.value.shape))
        factors = x.factors.reshape(x.value.size, *x.factors.shape[-2:])
        return Expansion(self, x.value.reshape(-1)[places], factors[places])

    def joined(self, parts: Sequence[Expansion]) -> Expansion:
        flat = [self.kept(self.rearranged(each, np.ravel)) for each in parts]
        values, factors = [x.value for x in flat], [x.factors for x in flat]
        return Expansion(self, np.concatenate(values), np.concatenate(factors))

    def sum_along(self, x: Expansion, *axes: int) -> Expansion:
        """The cells that are added become terms."""
        value, rank = x.value.sum(axes, keepdims=True), x.value.ndim
        terms, length = x.factors.shape[-2:]
        moved = np.moveaxis(x.factors, [a % rank for a in axes], range(rank - len(axes), rank))
        terms *= prod(x.value.shape[axis] for axis in axes)
        return Expansion(self, value, moved.reshape(*value.shape, terms, length))

    def matrix_product(self, a: Expansion, b: Expansion) -> Expansion:
        """It is taken for exact only where every product has a zero factor."""
        left, right = (self.kept(x).factors[..., 0, 0] != 0 for x in (a, b))
        return self.known_where(~(left @ right), a.value @ b.value)

    def _exact_at_zero(self, x: Expansion, function: Callable[[Cells], Cells]) -> Expansion:
        value, error, _ = x.range()
        return self.known_where((value == 0) & (error == 0), function(value))

    def _either(self, takes_first: Cells, first: Expansion, second: Expansion) -> Expansion:
        parts = zip(first.range(), second.range(), strict=True)
        return self.within(Range(*(np.where(takes_first, x, y) for x, y in parts)))
