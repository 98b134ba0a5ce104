"""Correctly rounded arithmetic in any format: compute exactly in integers, then round once.

Values are Python floats. Rounding is to nearest, ties to even. The hardware is used only where it
cannot round: for zeros, infinities and NaN.
"""

import math
from math import copysign, inf, isfinite, nan

from steplaw.numbers.formats import Format


def round_ratio(fmt: Format, numerator: int, denominator: int) -> float:
    """The value of `fmt` nearest to numerator / denominator, for a positive denominator."""
    if numerator == 0:
        return 0.0
    size = abs(numerator)
    exponent = size.bit_length() - denominator.bit_length()
    if size << max(-exponent, 0) < denominator << max(exponent, 0):
        exponent -= 1
    last_place = max(exponent, fmt.min_exponent) - fmt.precision + 1
    divisor = denominator << max(last_place, 0)
    units, remainder = divmod(size << max(-last_place, 0), divisor)
    if 2 * remainder > divisor or (2 * remainder == divisor and units % 2):
        units += 1
    overflows = units.bit_length() + last_place > fmt.max_exponent + 1
    rounded = inf if overflows else math.ldexp(units, last_place)
    return -rounded if numerator < 0 else rounded


def cast(fmt: Format, x: float) -> float:
    if x == 0 or not isfinite(x):
        return x
    return round_ratio(fmt, *x.as_integer_ratio())


def fma(fmt: Format, a: float, x: float, y: float) -> float:
    """a*x + y with one rounding."""
    if a == 0 or x == 0 or not (isfinite(a) and isfinite(x)):
        return cast(fmt, a * x + y)
    if not isfinite(y):
        return y
    a_top, a_bottom = a.as_integer_ratio()
    x_top, x_bottom = x.as_integer_ratio()
    y_top, y_bottom = y.as_integer_ratio()
    bottom = a_bottom * x_bottom
    return round_ratio(fmt, a_top * x_top * y_bottom + y_top * bottom, bottom * y_bottom)


def add(fmt: Format, x: float, y: float) -> float:
    return fma(fmt, 1.0, x, y)


def subtract(fmt: Format, x: float, y: float) -> float:
    return fma(fmt, 1.0, x, -y)


def multiply(fmt: Format, x: float, y: float) -> float:
    return fma(fmt, x, y, -0.0)  # adding -0 keeps the sign of a zero product


def divide(fmt: Format, x: float, y: float) -> float:
    if y == 0:
        return x * copysign(inf, y)
    if x == 0 or not (isfinite(x) and isfinite(y)):
        return x / y
    x_top, x_bottom = (x if y > 0 else -x).as_integer_ratio()
    y_top, y_bottom = abs(y).as_integer_ratio()
    return round_ratio(fmt, x_top * y_bottom, x_bottom * y_top)


def sqrt(fmt: Format, x: float) -> float:
    if x < 0:
        return nan
    if x == 0 or not isfinite(x):
        return x
    top, bottom = x.as_integer_ratio()
    spare_bits = fmt.precision + 2
    square = (top * bottom) << (2 * spare_bits)
    root = math.isqrt(square)
    # An inexact root gets one more set bit, so that it cannot be taken for a tie.
    return round_ratio(fmt, 2 * root + (root * root != square), bottom << (spare_bits + 1))


def inverse_cbrt(fmt: Format, x: float) -> float:
    """C's `pow(x, -1.0/3.0)`, then a cast. Unlike the rest, this is not correctly rounded."""
    if x == 0:
        return inf
    if -inf < x < 0:
        return nan
    return cast(fmt, math.pow(x, -1.0 / 3.0))
