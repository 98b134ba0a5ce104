"""The error bound for a GPU, whose float32 divisions, roots and powers are approximate.

The errors are those that NVIDIA's CUDA Programming Guide lists, in units in the last place (ulp)
from the correctly rounded result:

    x / y, __fdividef      2 ulp
    sqrtf, rsqrtf, powf    1, 2 and 4 ulp, which the general bound already allows
    __powf(x, y)           exp2f(y * __log2f(x)), where exp2f is off by 2 ulp, and __log2f by
                           2^-22 for x in [0.5, 2] and by 2 ulp elsewhere

Options that are rounded to float32, and subnormals that are flushed, are legal anywhere.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range, remembered
from steplaw.bound.half_enclosure import HalfArithmetic, bound_for
from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format

_FLOAT32 = bound_for(FLOAT32)
TWO_ULP = 5  # in roundings: two for each ulp, and one to reach the correctly rounded result
DIVISION_ALREADY = 2  # roundings: a reciprocal and a product
LOG2_NEAR_ONE = 2.0**-22


class GpuArithmetic(EnclosureArithmetic):
    @remembered
    def as_divisor(self, x: Enclosure) -> tuple[Range, Enclosure]:
        divisor, reciprocal = super().as_divisor(x)
        return divisor, _loosened(reciprocal, _FLOAT32.growth(TWO_ULP - DIVISION_ALREADY))

    @remembered
    def power(self, base: Enclosure, exponent: int) -> Enclosure:
        power = super().power(base, exponent)
        if base.value <= 0:
            return power
        share = _error_of_logarithm(base.value, exponent)
        return _moved(power, np.fmin(share * power.magnitude, 1))

    @remembered
    def real_power(self, base: float, exponent: Enclosure) -> Enclosure:
        power = super().real_power(base, exponent)
        return _loosened(power, _error_of_logarithm(base, exponent.value))

    def inverse_cbrt(self, x: Enclosure) -> Enclosure:
        return _loosened(super().inverse_cbrt(x), _error_of_logarithm(x.value, 1 / 3))


class _GpuHalfArithmetic(GpuArithmetic, HalfArithmetic):
    @property
    def of_schedules(self) -> EnclosureArithmetic:
        return gpu_bound_for(FLOAT32)


@cache
def gpu_bound_for(
    fmt: Format, flushes: bool = True, tracks_grain: bool = False
) -> EnclosureArithmetic:
    if fmt is FLOAT64:  # which has no approximate instructions
        return bound_for(fmt, flushes, tracks_grain)
    kind = _GpuHalfArithmetic if fmt.is_half else GpuArithmetic
    return kind(fmt, flushes=flushes, tracks_grain=tracks_grain, for_format=bound_for)


def _error_of_logarithm(base: Cells, exponent: Cells) -> Cells:
    """The share by which an approximate log2 of the base can move a power."""
    of_logarithm = LOG2_NEAR_ONE + _FLOAT32.growth(TWO_ULP) * abs(np.log2(base))
    return np.expm1(math.log(2) * abs(exponent) * of_logarithm)


def _loosened(x: Enclosure, share: Cells) -> Enclosure:
    return _moved(x, share * x.magnitude)


def _moved(x: Enclosure, error: Cells) -> Enclosure:
    return replace(
        x,
        magnitude=x.magnitude + error,
        reach=np.maximum(x.reach, x.magnitude + error),
        inherited=x.inherited + error,
        tally=x.tally and replace(x.tally, least=np.fmax(x.tally.least - error, 0)),
        complement=None if x.complement is None else _moved(x.complement, error),
    )
