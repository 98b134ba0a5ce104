"""The bounds on every input, in formats that are small enough for that."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

from steplaw.bound.enclosure import EnclosureArithmetic
from steplaw.bound.half_enclosure import HalfArithmetic
from steplaw.interface.optimizer import Slot
from steplaw.numbers import grid, softfloat
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from steplaw.numbers.precision import STOCHASTIC, Precision
from steplaw.optim.stores import Store
from steplaw.rules.sgd import SGD

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of inf and NaN in a bound

TINY = Format("tiny", precision=3, exponent_bits=3)
SMALL = Format("small", precision=4, exponent_bits=3)
both_bounds = pytest.mark.parametrize("kind", [EnclosureArithmetic, HalfArithmetic])
both_halves = pytest.mark.parametrize("fmt", [BFLOAT16, FLOAT16], ids=lambda fmt: fmt.name)


def sizes(fmt):
    """Every finite value from 0 up."""
    digits = 2 ** (fmt.precision - 1)
    exponents = np.arange(fmt.min_exponent, fmt.max_exponent + 1)[:, None]
    normal = np.ldexp(1 + np.arange(digits) / digits, exponents)
    return np.concatenate([np.arange(digits) * fmt.smallest_subnormal, normal.ravel()])


def values(fmt):
    return np.concatenate([-sizes(fmt)[:0:-1], sizes(fmt)])


def rounder(fmt, direction=np.rint):
    def rounded(x):
        near = grid.rounded(x, fmt, direction)
        return np.where(abs(near) > fmt.largest, np.copysign(np.inf, near), near)

    return rounded


def escapes(found, known):
    is_near = (abs(found - known.value) <= known.error) | (known.error == np.inf)
    return ~np.where(np.isfinite(found), is_near, known.may_overflow)


def assert_covered(results, known):
    """And the bound is not idle: a thirtieth of it would not do."""
    assert not any(escapes(found, known).any() for found in results)
    assert any(escapes(found, known._replace(error=known.error / 30)).any() for found in results)


@pytest.mark.slow
@both_bounds
def test_two_products_and_their_sum(kind):
    ar, r = kind(TINY, flushes=False), rounder(TINY)
    a, x, b, y = np.ix_(sizes(TINY), sizes(TINY), sizes(TINY), values(TINY))
    bound = ar.cells(a) * ar.cells(x) + ar.cells(b) * ar.cells(y)
    sums = [r(a * x) + r(b * y), a * x + r(b * y), r(a * x) + b * y, a * x + b * y]
    assert_covered([r(each) for each in sums], bound.range())
    stores = [rounder(TINY, direction) for direction in (np.floor, np.ceil)]
    assert_covered([store(each) for store in stores for each in sums], bound.stored())


@pytest.mark.slow
@both_bounds
def test_a_distributed_product(kind):
    ar, r = kind(SMALL, flushes=False), rounder(SMALL)
    a, x, y = np.ix_(sizes(SMALL), sizes(SMALL), values(SMALL))
    bound = ar.cells(a) * (ar.cells(x) + ar.cells(y))
    results = [r(a * r(x + y)), r(r(a * x) + r(a * y)), r(a * x + r(a * y)), r(a * (x + y))]
    assert_covered(results, bound.range())


@pytest.mark.slow
@both_bounds
def test_a_product_of_three_in_any_order(kind):
    ar, r = kind(SMALL, flushes=False), rounder(SMALL)
    factors = np.ix_(*[sizes(SMALL)] * 3)
    a, b, c = map(ar.cells, factors)
    nonzero = factors[0] * factors[1] * factors[2] != 0  # else 0 * inf, which is not covered
    results = [np.where(nonzero, r(r(x * y) * z), 0) for x, y, z in permutations(factors)]
    assert_covered(results, (a * b * c).range())


@pytest.mark.slow
@both_bounds
def test_a_sum_of_three_in_any_order(kind):
    ar, r = kind(SMALL, flushes=False), rounder(SMALL)
    terms = np.array(np.meshgrid(sizes(SMALL), values(SMALL), values(SMALL)))
    results = [r(r(x + y) + z) for x, y, z in permutations(terms)]
    assert_covered(results, ar.sum_along(ar.cells(terms), 0).range())


@pytest.mark.slow
@both_bounds
def test_selections_on_a_rounded_test(kind):
    ar, r = kind(SMALL, flushes=False), rounder(SMALL)
    a, x, y = np.ix_(sizes(SMALL), sizes(SMALL), values(SMALL))
    test, tests = ar.cells(a) * ar.cells(x) + ar.cells(y), [r(r(a * x) + y), r(a * x + y)]
    assert_covered([np.sign(each) for each in tests], ar.sign(test).range())
    chosen = ar.select(test, ar.cells(a), ar.cells(y))
    assert_covered([np.where(each > 0, a, y) for each in tests], chosen.range())
    larger = ar.maximum(test, ar.cells(x))
    assert_covered([np.maximum(each, x) for each in tests], larger.range())


@pytest.mark.parametrize(
    "fmt",
    [
        pytest.param(BFLOAT16, marks=pytest.mark.slow),
        pytest.param(FLOAT16, marks=pytest.mark.slow),
    ],
)
def test_a_decay_rate_and_its_powers(fmt):
    """Every value from 1/2 up to 1, and the points a quarter and a half of the way to the next."""
    ar, r, in_float32 = HalfArithmetic(fmt), rounder(fmt), rounder(FLOAT32)
    for rate in np.arange(0.5, 1 - fmt.unit_roundoff / 2, fmt.unit_roundoff / 4).tolist():
        if rate / fmt.unit_roundoff % 1 > 0.5:
            continue
        known = ar.decay_rate(ar.scalar(rate))
        held = np.array([r(rate), r(in_float32(rate)), 1 - r(1 - rate)])
        assert (abs(held - rate) <= known.inherited).all(), rate
        running = np.float64(1)
        for t in (1, 2, 3):
            running = r(running * held[0])
            assert abs(running - rate**t) <= ar.power(known, t).inherited, (rate, t)


@pytest.mark.slow
@both_halves
def test_the_grid_and_the_softfloat_round_alike_around_every_value(fmt):
    low, high = sizes(fmt)[:-1], sizes(fmt)[1:]
    ties = (low + high) / 2
    points = np.concatenate([low, np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    assert grid.rounded(points, fmt).tolist() == [softfloat.cast(fmt, x) for x in points.tolist()]


class EvenDraws:
    def random(self, shape):
        return np.broadcast_to(np.arange(shape[-1]) / shape[-1], shape)


@pytest.mark.slow
@both_halves
def test_stochastic_rounding_has_the_right_mean_between_all_neighbours(fmt):
    low, high = values(fmt)[:-1], values(fmt)[1:]
    for eighths in (0, 1, 4, 7):
        due = low + (high - low) * eighths / 8
        slot = Slot([], np.zeros((due.size, 8), dtype_of(fmt)))
        wide = Slot([], np.repeat(due[:, None], 8, axis=1))
        Store(SGD, Precision(update=STOCHASTIC), slot).store(wide, EvenDraws())
        assert np.array_equal(slot.array.astype(np.float64).mean(axis=1), due)


def test_the_largest_draw_moves_no_value_that_the_format_holds():
    held = values(BFLOAT16)
    slot = Slot([], np.zeros(held.size, dtype_of(BFLOAT16)))
    generator = SimpleNamespace(random=lambda _: np.nextafter(1.0, 0.0))
    Store(SGD, Precision(update=STOCHASTIC), slot).store(Slot([], held), generator)
    assert np.array_equal(slot.array.astype(np.float64), held)
