"""The soft-float against MPFR."""

import math
import random
from itertools import product

import gmpy2
import ml_dtypes
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw.numbers import softfloat
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS, Format
from tests.numbers.mpfr import OPERATIONS, context, decode, disagreements, floats, landmarks, width

TINY = [
    Format("e2m2", precision=3, exponent_bits=2),
    Format("e3m1", precision=2, exponent_bits=3),
    pytest.param(Format("e3m2", precision=3, exponent_bits=3), marks=pytest.mark.slow),
]

every_format = pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
every_operation = pytest.mark.parametrize("name", OPERATIONS)


def tuples_of(values, name):
    return product(values, repeat=OPERATIONS[name][2])


@every_format
def test_a_formats_constants_are_numpys(fmt):
    info = ml_dtypes.finfo(dtype_of(fmt))
    ours = fmt.largest, fmt.smallest_normal, fmt.smallest_subnormal, 2 * fmt.unit_roundoff
    theirs = info.max, info.smallest_normal, info.smallest_subnormal, info.eps
    assert ours == tuple(map(float, theirs))


@pytest.mark.parametrize("fmt", TINY, ids=lambda fmt: fmt.name)
@every_operation
def test_every_input_of_a_tiny_format(fmt, name):
    values = [decode(fmt, bits) for bits in range(2 ** width(fmt))]
    assert not disagreements(fmt, name, tuples_of(values, name))


@every_format
@every_operation
def test_every_mix_of_special_values(fmt, name):
    assert not disagreements(fmt, name, tuples_of(landmarks(fmt), name))


@every_format
@given(data=st.data())
def test_any_operands(fmt, data):
    values = data.draw(st.lists(floats(fmt), min_size=4, max_size=4))
    for name in OPERATIONS:
        assert not disagreements(fmt, name, tuples_of(values, name))


@every_format
@every_operation
def test_random_bit_patterns(fmt, name):
    stream, count = random.Random(name), OPERATIONS[name][2]
    values = [decode(fmt, stream.getrandbits(width(fmt))) for _ in range(1000 * count)]
    assert not disagreements(
        fmt, name, (values[i : i + count] for i in range(0, len(values), count))
    )


@pytest.mark.slow
@pytest.mark.parametrize("fmt", [FLOAT16, BFLOAT16], ids=lambda fmt: fmt.name)
def test_every_square_root_of_a_half_format(fmt):
    assert not disagreements(fmt, "sqrt", ([decode(fmt, bits)] for bits in range(2**16)))


@every_format
@given(top=st.integers(-(2**70), 2**70), bottom=st.integers(1, 2**70), data=st.data())
def test_any_ratio(fmt, top, bottom, data):
    scale = data.draw(st.integers(fmt.min_exponent - fmt.precision, fmt.max_exponent))
    top, bottom = top << max(scale, 0), bottom << max(-scale, 0)
    with context(fmt):
        expected = gmpy2.mpfr(gmpy2.mpq(top, bottom))
    assert softfloat.round_ratio(fmt, top, bottom).hex() == float(expected).hex()


@pytest.mark.parametrize("fmt", [FLOAT16, BFLOAT16, FLOAT32], ids=lambda fmt: fmt.name)
@given(data=st.data())
def test_a_cast_at_a_midpoint_and_just_beside_it(fmt, data):
    infinity = (2**fmt.exponent_bits - 1) << (fmt.precision - 1)
    bits = data.draw(st.integers(0, infinity - 2))
    below, above = decode(fmt, bits), decode(fmt, bits + 1)
    middle = (below + above) / 2
    cases = [math.nextafter(middle, 0), middle, math.nextafter(middle, math.inf)]
    assert [softfloat.cast(fmt, x) for x in cases] == [below, above if bits % 2 else below, above]
    assert not disagreements(fmt, "cast", ([sign * x] for x in cases for sign in (1, -1)))


@every_format
def test_ties_go_to_the_even_neighbour(fmt):
    u, tiny = fmt.unit_roundoff, fmt.smallest_subnormal
    assert softfloat.add(fmt, 1, u) == 1
    assert softfloat.add(fmt, 1 + 2 * u, u) == 1 + 4 * u
    assert softfloat.subtract(fmt, 1, u / 2) == 1
    assert softfloat.multiply(fmt, 1.5, 1 + 2 * u) == 1.5 + 4 * u
    assert softfloat.multiply(fmt, 1.5, 1 + 6 * u) == 1.5 + 8 * u
    assert softfloat.divide(fmt, 3 * tiny, 2) == 2 * tiny
    assert softfloat.divide(fmt, -tiny, 2).hex() == (-0.0).hex()


@every_format
def test_overflow_begins_at_the_tie_above_the_largest_value(fmt):
    half_place = math.ldexp(fmt.unit_roundoff, fmt.max_exponent)
    assert softfloat.add(fmt, fmt.largest, half_place) == math.inf
    assert softfloat.add(fmt, fmt.largest, half_place * (1 - fmt.unit_roundoff)) == fmt.largest
    assert softfloat.fma(fmt, fmt.largest, 2, -fmt.largest) == fmt.largest


@every_format
def test_fma_sees_a_product_that_falls_just_short_of_a_tie(fmt):
    u = fmt.unit_roundoff
    a, x = 1 + 2 * u, (1 - 2 * u) * u
    assert softfloat.fma(fmt, a, x, a) == a
    assert not disagreements(fmt, "fma", [(a, x, a), (-a, x, -a), (a, -x, a)])
    if fmt is FLOAT32:  # the case that shows a detour through float64 to be no fma
        assert softfloat.cast(fmt, a * x + a) == 1 + 4 * u


@every_format
def test_a_square_root_just_short_of_a_tie(fmt):
    u = fmt.unit_roundoff
    assert softfloat.sqrt(fmt, 1 + 2 * u) == 1
    assert softfloat.sqrt(fmt, 1 - u) == 1 - u


@given(floats(FLOAT32).filter(lambda x: 0 < x < math.inf))
def test_the_inverse_cube_root_is_within_a_last_place_of_cs_power(x):
    with gmpy2.context(precision=200):
        true = gmpy2.mpfr(x) ** gmpy2.mpfr(-1.0 / 3.0)
        assert abs(softfloat.inverse_cbrt(FLOAT64, x) - true) <= math.ulp(float(true))


@pytest.mark.parametrize("x", [0.0, -0.0, -8.0, math.inf, -math.inf, math.nan, 8.0])
def test_the_inverse_cube_root_has_the_special_values_of_cs_power(x):
    expected = gmpy2.mpfr(x) ** gmpy2.mpfr(-1.0 / 3.0)
    assert softfloat.inverse_cbrt(FLOAT64, x).hex() == float(expected).hex()
