"""Multiplies a rule out on given numbers, to see whether any way of evaluating it could round.

It answers the calls that the oracle's model makes of its error bound, and shares no arithmetic
with that bound. NaN stands for a number that is not known exactly.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic, Opaque
from steplaw.numbers.enclosure import Cells, Range
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format


class Expansion(Opaque):
    """A sum of products. `factors[term, factor, cell]` is padded with ones."""

    def __init__(self, ar: "ExpansionArithmetic", factors: Cells) -> None:
        self.ar, self.factors = ar, factors

    def __add__(self, other: "Expansion") -> "Expansion":
        (terms, _, _), both = self.factors.shape, (self.factors, other.factors)
        cells = np.broadcast_shapes(*(each.shape[2:] for each in both))
        factors = np.ones((sum(map(len, both)), max(each.shape[1] for each in both), *cells))
        factors[:terms, : self.factors.shape[1]] = self.factors
        factors[terms:, : other.factors.shape[1]] = other.factors
        return Expansion(self.ar, factors)

    def __mul__(self, other: "Expansion") -> "Expansion":
        left = np.repeat(self.factors, len(other.factors), axis=0)
        right = np.tile(other.factors, (len(self.factors), 1, 1))
        cells = np.broadcast_shapes(left.shape[2:], right.shape[2:])
        spread = [np.broadcast_to(each, (*each.shape[:2], *cells)) for each in (left, right)]
        return Expansion(self.ar, np.concatenate(spread, axis=1))

    def __neg__(self) -> "Expansion":
        return self * self.ar.scalar(-1)

    def __sub__(self, other: "Expansion") -> "Expansion":
        return self + -other

    def __truediv__(self, other: "Expansion") -> "Expansion":
        vanishes = (self.factors == 0).any(axis=1).all(axis=0)
        return self.ar.cells(np.where(vanishes, 0.0, np.nan))

    @property
    def value(self) -> Cells:
        return self.factors.prod(axis=1).sum(axis=0)

    def range(self) -> Range:
        """An error of 0 if every partial product and every partial sum can be stored, else inf.

        They are all whole multiples of their lowest bits, and at most `units` of them. Below 2^53
        units, float64 computes these very tests without rounding.
        """
        fmt = self.ar.fmt
        counts = (self.factors != 0).all(axis=1)  # a product with a zero factor is zero
        factors = np.where(counts[:, None], self.factors, 1.0)
        lowest_bits = _lowest_bit(factors)
        products = np.where(counts, factors.prod(axis=1), 0.0)
        unit = np.where(counts, lowest_bits.prod(axis=1), np.inf).min(axis=0)
        units = abs(products).sum(axis=0) / unit
        smallest = np.minimum(lowest_bits, 1).prod(axis=1).min(axis=0)
        largest = np.maximum(abs(factors), 1).prod(axis=1).sum(axis=0)
        exact = (units <= 2.0**fmt.precision) & (units < 2.0**FLOAT64.precision)
        exact &= (smallest >= fmt.smallest_normal) & (largest <= fmt.largest)
        value = np.where(exact, products.sum(axis=0), np.nan)
        return Range(value, np.where(exact, 0.0, np.inf), ~exact)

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

    def cells(self, values: Any) -> Expansion:
        return Expansion(self, np.asarray(values, np.float64).reshape(1, 1, -1))

    def scalar(self, value: float) -> Expansion:
        return self.cells(value)

    def within(self, known: Range) -> Expansion:
        return self.cells(np.where(known.error == 0, known.value, np.nan))

    def decay_rate(self, rate: Expansion) -> Expansion:
        return rate

    def lerp(self, start: Expansion, end: Expansion, weight: Expansion) -> Expansion:
        """In a half format, a moving average is computed before it is used."""
        average = super().lerp(start, end, weight)
        return self.within(average.range()) if self.fmt.precision < FLOAT32.precision else average

    def sum(self, terms: Iterable[Expansion]) -> Expansion:
        """Over every cell of every term."""
        by_cell = (np.moveaxis(term.factors, 2, 0) for term in terms)
        totals = (Expansion(self, each.reshape(-1, each.shape[2], 1)) for each in by_cell)
        return reduce(Expansion.__add__, totals, self.zero)

    def sqrt(self, x: Expansion) -> Expansion:
        return self.cells(np.where(x.range().value == 0, 0.0, np.nan))

    def inverse_cbrt(self, x: Expansion) -> Expansion:
        return self.scalar(np.nan)

    def power(self, base: Expansion, exponent: int) -> Expansion:
        return self.sqrt(base)  # exact at zero alone, too

    def maximum(self, x: Expansion, y: Expansion) -> Expansion:
        return self.cells(np.maximum(x.range().value, y.range().value))
