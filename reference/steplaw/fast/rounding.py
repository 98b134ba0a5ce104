"""The two roundings that NumPy lacks: a fused multiply-add, and a direct cast to bfloat16.

Call these with NumPy's floating-point warnings off: they meet infinities and NaN on purpose.
"""

from typing import TypeAlias

import numpy as np

from steplaw.numbers.arrays import Array, Dtype, format_of
from steplaw.numbers.formats import BFLOAT16, FLOAT64

Operand: TypeAlias = Array | float

_SPLITTER = 2.0**27 + 1
_APART = 200  # binades between two terms, beyond which only the sign of the smaller one counts


def narrow(wide: Array, out: Array) -> Array:
    """Rounds once to the format of `out`."""
    if format_of(out.dtype) is BFLOAT16:  # ml_dtypes would round to float32 on the way
        exponent = np.maximum(np.frexp(wide)[1] - 1, BFLOAT16.min_exponent)
        last_place = exponent - (BFLOAT16.precision - 1)
        wide = np.ldexp(np.rint(np.ldexp(wide, -last_place)), last_place)
    out[...] = wide
    return out


def narrowed(value: float, dtype: Dtype) -> Array:
    """A number in the given format, as an array without dimensions."""
    if format_of(dtype) is BFLOAT16:
        return narrow(np.array(value, np.float64), np.empty((), dtype))
    return np.array(value, dtype)


def converted(x: Array, dtype: Dtype) -> Array:
    """A copy in any other format, rounded once."""
    return narrow(x, np.empty(x.shape, dtype)) if x.dtype == np.float64 else x.astype(dtype)


def fma_narrow(a: Array, x: Array, y: Array, out: Array, total: Array, other: Array) -> Array:
    """a*x + y with one rounding, in a format below float64. `total` and `other` are scratch.

    The product is exact in float64, but the sum is rounded. Rounding it again errs only if it has
    landed midway between two values of the format. Such a sum ends in a long run of zero bits.
    """
    total[...] = x
    if a.ndim:
        other[...] = a
    np.multiply(total, other if a.ndim else float(a), out=total)
    other[...] = y
    np.add(total, other, out=total)
    tail = other.view(np.uint64)
    np.left_shift(total.view(np.uint64), 12 + format_of(out.dtype).precision, out=tail)
    if tail.min() == 0:
        suspect = (tail == 0) & (total != total.astype(out.dtype))
        if suspect.any():
            product = x[suspect].astype(np.float64) * (a[suspect] if a.ndim else float(a))
            total[suspect] = _sum_to_odd(product, y[suspect].astype(np.float64))
    return narrow(total, out)


def fma_float64(a: Array, x: Array, y: Array, out: Array) -> Array:
    """a*x + y with one rounding, by the algorithm of Boldo and Melquiond.

    It holds only where nothing overflows or underflows, so it runs on the significands.
    """
    (a_scaled, a_exponent), (x_scaled, x_exponent) = np.frexp(a), np.frexp(x)
    y_scaled, gap = np.frexp(y)
    exponent = a_exponent + x_exponent
    gap -= exponent
    product, product_error = _two_product(a_scaled, x_scaled)
    head, tail = _two_sum(np.ldexp(y_scaled, np.clip(gap, -_APART, _APART)), product)
    result = _scaled_sum(head, _sum_to_odd(tail, product_error), exponent)
    np.copyto(result, y, where=((gap > _APART) & (y != 0)) | ~np.isfinite(y))
    np.copyto(result, a * x + y, where=(product == 0) | ~np.isfinite(product))
    out[...] = result
    return out


def _scaled_sum(head: Array, tail: Array, exponent: Array) -> Array:
    """(head + tail) * 2^exponent, rounded once even where it is subnormal."""
    total = head + tail
    result: Array = np.ldexp(total, exponent)
    tiny = np.abs(result) <= FLOAT64.smallest_normal
    if tiny.any():
        total, error = _two_sum(head[tiny], tail[tiny])
        exponent = exponent[tiny]
        lost = total - np.ldexp(result[tiny], -exponent)
        midway = 2 * np.abs(lost) == np.ldexp(FLOAT64.smallest_subnormal, -exponent)
        wrong_way = midway & (np.sign(error) == np.sign(lost))
        result[tiny] = np.ldexp(np.where(wrong_way, total + lost, total), exponent)
    return result


def _sum_to_odd(x: Array, y: Array) -> Array:
    """x + y, with an odd last bit if it is inexact, so that no later rounding sees a false tie."""
    total, error = _two_sum(x, y)
    inexact = np.abs(error) > 0  # the error of an infinite sum is NaN
    bits = total.view(np.int64)
    bits -= inexact & (np.signbit(error) != np.signbit(total))
    bits |= inexact
    return total


def _two_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error (Knuth)."""
    total = x + y
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


def _two_product(x: Array, y: Array) -> tuple[Array, Array]:
    """The rounded product and its exact error (Dekker)."""
    product = x * y
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(x: Array) -> tuple[Array, Array]:
    spread = _SPLITTER * x
    high = spread - (spread - x)
    return high, x - high
