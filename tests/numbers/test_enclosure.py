"""The error bound holds what the soft-float gives, and is no wider than it claims to be."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw.bound.enclosure import Range
from steplaw.bound.half_enclosure import bound_for
from steplaw.numbers import softfloat
from steplaw.numbers.formats import FLOAT32, FORMATS
from steplaw.numbers.profiles import PLAIN
from steplaw.numbers.rounded import RoundedArithmetic
from tests.numbers.mpfr import floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of inf and NaN in a bound

formats = st.sampled_from(list(FORMATS.values()))
profiles = st.builds(
    replace,
    st.just(PLAIN),
    multiply_add=st.sampled_from(["separate", "fused"]),
    narrows_options_first=st.booleans(),
    flushes_subnormals=st.booleans(),
)


def cells(fmt):
    return floats(fmt).filter(math.isfinite) | st.floats(-4, 4).map(
        lambda x: softfloat.cast(fmt, x)
    )


def assert_within(found, bound):
    value, error, may_overflow = bound.range()
    found = np.asarray(found)
    is_near = (abs(found - value) <= error) | (error == math.inf)
    assert np.all(np.where(np.isfinite(found), is_near, may_overflow)), (found, value, error)


def both(fmt, profile):
    return RoundedArithmetic(fmt, profile), bound_for(fmt, profile.flushes_subnormals)


@given(
    formats, profiles, st.sampled_from([0.96, 1, 2, 7, 1000]), st.floats(-2, 2), st.integers(1, 30)
)
def test_real_power(fmt, profile, base, option, t):
    rounded, bound = both(fmt, profile)
    exponent, allowed = (ar.scalar(t) * ar.scalar(option) for ar in (rounded, bound))
    allowed = bound.real_power(base, allowed)
    on_a_rounded_base = math.pow(softfloat.cast(fmt, base), exponent.value)
    logarithm = rounded.cell(math.log(base))
    through_a_logarithm = math.exp((exponent * logarithm).value)
    for found in (rounded.real_power(base, exponent).value, on_a_rounded_base, through_a_logarithm):
        assert_within(rounded.cell(found).value, allowed)


@given(formats, profiles, st.data())
def test_kept(fmt, profile, data):
    rounded, bound = both(fmt, profile)
    numbers = data.draw(st.lists(cells(fmt), min_size=4, max_size=4))

    def result(ar, a, x, y, z):
        return ar.kept(ar.multiply_add(a, x, y)) * z

    found = result(rounded, *map(rounded.cell, numbers))
    assert_within(found.value, result(bound, *map(bound.cells, numbers)))


@pytest.mark.parametrize(
    ("value", "error", "expected"), [(1, 9, 3), (3, 9, 9), (1, math.inf, math.inf)]
)
def test_a_promised_size_caps_only_a_finite_error_of_a_value_that_keeps_it(value, error, expected):
    ar = bound_for(FLOAT32)
    x = ar.within(Range(np.float64(value), np.float64(error), np.False_))
    uncapped = ar.kept(x).inherited
    assert ar.kept(x, at_most=2).inherited == (expected if expected < error else uncapped)


@given(formats, profiles, st.booleans(), st.data())
def test_maximum(fmt, profile, is_close, data):
    rounded, bound = both(fmt, profile)
    a, x, y, z = data.draw(st.lists(cells(fmt), min_size=4, max_size=4))
    if is_close:  # then a rounding can change which is the larger
        z = rounded.multiply_add(*map(rounded.cell, (a, x, y))).value

    def results(ar, a, x, y, z):
        return ar.maximum(a * x + y, z), ar.minimum(z, a * x + y)

    found = results(rounded, *map(rounded.cell, (a, x, y, z)))
    for each, allowed in zip(found, results(bound, *map(bound.cells, (a, x, y, z))), strict=True):
        assert_within(each.value, allowed)


def test_a_maximum_takes_no_error_from_an_operand_that_cannot_win():
    ar = bound_for(FLOAT32, tracks_grain=True)
    errors = [
        ar.maximum(ar.cells(4), ar.inexact(np.float64(1), np.float64(error), np.False_)).inherited
        for error in (2, 4)
    ]
    assert errors[0] == 0
    assert errors[1] >= 1


@given(formats, profiles, st.permutations(range(3)), st.data())
def test_matrix_products_in_any_order_and_grouping(fmt, profile, order, data):
    rounded, bound = both(fmt, profile)
    entries = st.lists(cells(fmt) | st.just(0.0), min_size=9, max_size=9)
    a, b, c = (np.reshape(data.draw(entries), (3, 3)) for _ in range(3))

    def product(left, right):
        def entry(row, column):
            def add(total, k):
                return rounded.multiply_add(rounded.cell(row[k]), rounded.cell(column[k]), total)

            return reduce(add, order, rounded.zero).value

        return np.array([[entry(row, column) for column in right.T] for row in left])

    allowed = bound.matrix_product(bound.cells(a), bound.cells(b))
    assert_within(product(a, b), allowed)
    allowed = bound.matrix_product(allowed, bound.cells(c))
    assert_within(product(product(a, b), c), allowed)
    regrouped = product(b, c)
    if np.isfinite(regrouped).all():  # the bound need not foresee an overflow that it does not form
        assert_within(product(a, regrouped), allowed)
