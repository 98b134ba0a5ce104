"""MPFR as an independent judge of rounding, and the floats to try it on."""

import math

import gmpy2
from hypothesis import strategies as st

from steplaw.numbers import softfloat

# Our function, MPFR's, and the number of operands.
OPERATIONS = {
    "add": (softfloat.add, gmpy2.add, 2),
    "subtract": (softfloat.subtract, gmpy2.sub, 2),
    "multiply": (softfloat.multiply, gmpy2.mul, 2),
    "divide": (softfloat.divide, gmpy2.div, 2),
    "fma": (softfloat.fma, gmpy2.fma, 3),
    "sqrt": (softfloat.sqrt, gmpy2.sqrt, 1),
    "cast": (softfloat.cast, lambda x: gmpy2.mul(x, 1), 1),
}


def context(fmt):
    """MPFR's significands lie in [1/2, 1), so its exponents are one above IEEE's."""
    bias = 2 ** (fmt.exponent_bits - 1) - 1
    return gmpy2.context(
        precision=fmt.precision, emax=bias + 1, emin=3 - bias - fmt.precision, subnormalize=True
    )


def disagreements(fmt, name, cases):
    """The cases in which we differ from MPFR. `hex` tells zeros apart, and no NaN from another."""
    ours, theirs, _ = OPERATIONS[name]
    cases = [(case, [gmpy2.mpfr(x, 53) for x in case]) for case in cases]
    assert cases
    with context(fmt):
        expected = [theirs(*operands) for _, operands in cases]
    return [
        (case, float(right))
        for (case, _), right in zip(cases, expected, strict=True)
        if ours(fmt, *case).hex() != float(right).hex()
    ]


def width(fmt):
    return fmt.precision + fmt.exponent_bits


def decode(fmt, bits):
    """The value of a bit pattern, by the definition in IEEE 754."""
    rest, fraction = divmod(bits, 2 ** (fmt.precision - 1))
    negative, exponent = divmod(rest, 2**fmt.exponent_bits)
    if exponent == 2**fmt.exponent_bits - 1:
        size = math.nan if fraction else math.inf
    else:
        units = fraction + (2 ** (fmt.precision - 1) if exponent else 0)
        size = math.ldexp(
            units, max(exponent, 1) - 2 ** (fmt.exponent_bits - 1) + 2 - fmt.precision
        )
    return -size if negative else size


def landmarks(fmt):
    sizes = [0.0, fmt.smallest_subnormal, fmt.smallest_normal - fmt.smallest_subnormal]
    sizes += [fmt.smallest_normal, 0.5, 1.0, 1 + 2 * fmt.unit_roundoff, fmt.largest, math.inf]
    return [math.nan, *sizes, *(-size for size in sizes)]


def floats(fmt):
    """Any bit pattern, or a value near 1: only those cancel and carry with each other."""
    one = (2 ** (fmt.exponent_bits - 1) - 1) << (fmt.precision - 1)
    near_one = st.integers(one - 2 ** (fmt.precision + 1), one + 2 ** (fmt.precision + 1))
    sizes = st.integers(0, 2 ** (width(fmt) - 1) - 1) | near_one
    return st.builds(lambda bits, sign: sign * decode(fmt, bits), sizes, st.sampled_from([1, -1]))
