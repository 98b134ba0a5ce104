"""What each field of a profile changes, and what a number refuses."""

import math
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw.numbers.exact import ExactArithmetic
from steplaw.numbers.formats import FLOAT32
from steplaw.numbers.profiles import PLAIN
from steplaw.numbers.rounded import RoundedArithmetic

U = FLOAT32.unit_roundoff


def float32(**changes):
    return RoundedArithmetic(FLOAT32, replace(PLAIN, **changes))


@pytest.mark.parametrize(
    "misuse",
    [lambda x: x == x, lambda x: x != 0, lambda x: x in [0.0], lambda x: x < x, bool, hash],
    ids=["==", "!=", "in", "<", "bool", "hash"],
)
def test_a_number_cannot_be_compared_or_branched_on(misuse):
    with pytest.raises(TypeError):
        misuse(float32().cell(1))


@pytest.mark.parametrize(
    ("rounding", "expected"), [("separate", 0), ("fused", -(2**-26)), ("float64", 0)]
)
def test_only_a_fused_multiply_add_shows_the_error_in_a_narrowed_rate(rounding, expected):
    ar = float32(multiply_add=rounding)
    assert ar.multiply_add(ar.scalar(-0.1), ar.cell(10), ar.cell(1)).value == expected


@pytest.mark.parametrize(
    ("rounding", "expected"), [("separate", 0), ("fused", 4 * U * U), ("float64", 4 * U * U)]
)
def test_only_a_separate_multiply_add_rounds_its_product(rounding, expected):
    ar = float32(multiply_add=rounding)
    x = ar.cell(1 + 2 * U)
    assert ar.multiply_add(x, x, ar.cell(-1 - 4 * U)).value == expected


@pytest.mark.parametrize(("joined", "sign"), [("first", 1), ("second", -1)])
def test_the_joined_product_is_the_one_left_unrounded(joined, sign):
    ar = float32(multiply_add="fused", joined_product=joined)
    x = ar.cell(1 + 2 * U)
    assert ar.add_products(x, x, -x, x).value == sign * 4 * U * U


@pytest.mark.parametrize(("first", "expected"), [(False, 2**-30), (True, 0)])
def test_options_meet_each_other_in_float64_unless_narrowed_first(first, expected):
    ar = float32(narrows_options_first=first)
    assert (ar.one - ar.scalar(1 - 2**-30)).value == expected


@pytest.mark.parametrize(("widens", "expected"), [(False, 1), (True, 1 + U)])
def test_a_wide_operand_widens_the_operation(widens, expected):
    ar = float32(widens=widens)
    total = ar.wide(ar.cell(1)) + ar.cell(U)
    assert (total.value, ar.narrow(total).value) == (expected, 1)


def test_flushing_takes_operands_and_results_and_keeps_their_sign():
    ar, normal = float32(flushes_subnormals=True), FLOAT32.smallest_normal
    assert (ar.cell(normal / 2) * ar.cell(4)).value == 0
    assert (ar.cell(-normal) / ar.cell(2)).value.hex() == (-0.0).hex()
    assert (ar.cell(normal) * ar.one).value == normal


def test_a_sum_runs_left_to_right():
    ar = float32()
    assert ar.sum(map(ar.cell, [1, U, U])).value == 1
    assert ar.sum(map(ar.cell, [U, U, 1])).value == 1 + 2 * U


def test_lerp_is_exact_at_both_ends():
    ar = float32()
    large, small = ar.cell(2**30), ar.cell(1)
    assert ar.lerp(large, small, ar.scalar(1)).value == 1
    assert ar.lerp(small, large, ar.scalar(0)).value == 1


def test_maximum_keeps_a_nan_from_either_side():
    ar = float32()
    nan, one = ar.cell(math.nan), ar.cell(1)
    assert math.isnan(ar.maximum(nan, one).value)
    assert math.isnan(ar.maximum(one, nan).value)


@given(st.fractions(min_value=Fraction(1, 1000)))
def test_exact_roots_are_found_when_rational_and_refused_otherwise(x):
    ar = ExactArithmetic()
    assert (ar.sqrt(x**2), ar.inverse_cbrt(x**3)) == (x, 1 / x)
    with pytest.raises(ArithmeticError):
        ar.sqrt(2 * x**2)
    with pytest.raises(ArithmeticError):
        ar.inverse_cbrt(2 * x**3)
