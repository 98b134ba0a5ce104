"""The error bound in float16 and bfloat16, where a few spare roundings would hide a gross fault.

It admits the evaluations that the general bound admits, but counts more closely (tally.py), and
takes a decay rate's error from its value. spec/conformance.md has the reasons.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from steplaw.bound.enclosure import (
    ROOT_ALLOWANCE,
    SHORT_SUM,
    Enclosure,
    EnclosureArithmetic,
    Range,
    remembered,
)
from steplaw.bound.tally import NARROWED, POWER_OF_TWO, REPRESENTABLE, Tally
from steplaw.numbers import softfloat
from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format

_FLOAT32 = EnclosureArithmetic(FLOAT32)


@cache
def bound_for(fmt: Format, flushes: bool = True, tracks_grain: bool = False) -> EnclosureArithmetic:
    kind = HalfArithmetic if fmt.is_half else EnclosureArithmetic
    return kind(fmt, flushes=flushes, tracks_grain=tracks_grain, for_format=bound_for)


class HalfArithmetic(EnclosureArithmetic):
    @property
    def of_schedules(self) -> EnclosureArithmetic:
        return _FLOAT32

    def shown(self, values: Cells) -> Range:
        """The wider number may have been rounded at random, to either neighbour."""
        return Range(values, 2 * self.roundoff * abs(values) + self.underflow, np.False_)

    def counted_terms(self, terms: int, of_one_cell: int, cells: int) -> int:
        """Short sums, in any order, are then added in pairs or in float32.

        Zeros do not make the pairs fewer: one term may meet another in each of them.
        """
        short = SHORT_SUM * of_one_cell
        if terms <= short:
            return terms
        in_float32 = terms * _FLOAT32.roundoff / self.fmt.unit_roundoff
        pairs = math.ceil(math.log2(cells / SHORT_SUM))
        return min(terms, short + pairs + math.ceil(in_float32))

    def inexact(self, value: Cells, error: Cells, may_overflow: Cells) -> Enclosure:
        return _counted(super().inexact(value, error, may_overflow), NARROWED)

    def within(self, known: Range) -> Enclosure:
        is_power = (abs(np.frexp(known.value)[0]) == 0.5) & (known.error == 0)
        exact = super().inexact(*known)
        return _counted(
            self._with_grain(exact, known), np.where(is_power, POWER_OF_TWO, REPRESENTABLE)
        )

    @remembered
    def scalar(self, value: float) -> Enclosure:
        scalar = super().scalar(value)
        return scalar if self._narrowed(value) == value else _counted(scalar, NARROWED)

    @remembered
    def decay_rate(self, rate: Enclosure) -> Enclosure:
        """A kernel narrows the rate or 1 - rate, and either is off by an amount that is known."""
        value = float(rate.value)
        if self._narrowed(value) == 1 and value != 1:
            return self._held_wider(_FLOAT32.decay_rate(_FLOAT32.scalar(value)))
        error = max(abs(self._narrowed(each) - each) for each in (value, 1 - value))
        if error:  # on its way, it may pass through float32
            error += 2 * _FLOAT32.roundoff
        known = super().decay_rate(self.within(Range(rate.value, np.float64(error), np.False_)))
        return replace(known, tally=Tally(REPRESENTABLE, 1.0, max(abs(value) - error, 0)))

    @remembered
    def power(self, base: Enclosure, exponent: int) -> Enclosure:
        """By a running product, or else in float32 or through a logarithm, and then rounded."""
        if base.complement is not None:
            return self._held_wider(_FLOAT32.power(_FLOAT32.scalar(base.value), exponent))
        if base.value <= 0 or base.tally is None or base.tally.depth == NARROWED:
            return super().power(base, exponent)
        value, largest = base.value**exponent, (base.value + base.inherited) ** exponent
        roundings = max(exponent - 1, 0) - 4 * abs(exponent) * math.log(base.value)
        in_float32 = _FLOAT32.power(_FLOAT32.scalar(base.value), exponent).inherited
        error = abs(largest - value) + in_float32
        error += (largest + FLOAT64.smallest_subnormal) * self.growth(abs(roundings))
        return self.within(Range(value, np.fmin(error, 1), np.False_))

    @remembered
    def sqrt(self, x: Enclosure) -> Enclosure:
        """The root of one number is taken once for a whole tensor, in float32 or better."""
        if np.ndim(x.value):
            return _counted(super().sqrt(x), REPRESENTABLE)
        allowance = self.growth(1) + 2 * _FLOAT32.growth(ROOT_ALLOWANCE)
        return _counted(self._root(x.range(), allowance), REPRESENTABLE)

    def lerp(self, start: Enclosure, end: Enclosure, weight: Enclosure) -> Enclosure:
        """A moving average is kept, so it is computed before anything is multiplied into it."""
        return self.within(super().lerp(start, end, weight).stored())

    def _held_wider(self, wide: Enclosure) -> Enclosure:
        """For a rate that would round to 1: 1 - rate is taken before either is narrowed."""
        complement = self.inexact(*(_FLOAT32.one - wide).range())
        return replace(self.inexact(*wide.range()), complement=complement)

    def _narrowed(self, value: float) -> float:
        return softfloat.cast(self.fmt, float(value))


def _counted(factor: Enclosure, depth: Cells) -> Enclosure:
    least = np.maximum(abs(factor.value) - factor.inherited, 0)
    factor.tally = Tally.of_factor(depth, least, factor.magnitude == 0)
    return factor
