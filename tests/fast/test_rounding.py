"""The vectorized fma and casts, against the soft-float, on inputs built to sit beside ties."""

import itertools
from functools import partial

import numpy as np
import pytest

from steplaw.fast.blocks import Sweeper
from steplaw.numbers import softfloat
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FLOAT32, FLOAT64, FORMATS
from steplaw.numbers.profiles import TORCH_FMA
from tests.fast.paths import on_both_paths
from tests.fast.runs import Source, bits

pytestmark = on_both_paths()
every_format = pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)


def assert_fused(fmt, a, x, y):
    """`a` is a float, or an array like the others."""
    with np.errstate(all="ignore"):
        x, y = (np.asarray(each).astype(dtype_of(fmt)) for each in (x, y))
        a = a if isinstance(a, float) else np.asarray(a).astype(dtype_of(fmt))
        columns = (np.broadcast_to(each, x.shape).astype(np.float64).tolist() for each in (a, x, y))
        expected = [softfloat.fma(fmt, *operands).hex() for operands in zip(*columns, strict=True)]
    factors, sweeper = [] if isinstance(a, float) else [a], Sweeper(TORCH_FMA)
    for position in range(3):  # the result goes to a block of its own, to x, and to y

        def step(k, out, x, y, a=a, position=position):
            out[...] = k.multiply_add(a, x, y, out=(out, x, y)[position])

        result = np.empty_like(x)
        sweeper.run(step, result, [x.copy(), y.copy(), *factors], {})
        assert bits(result) == expected


def test_an_fma_through_a_double_is_not_an_fma():
    a, x = 1 + 2.0**-23, (1 - 2.0**-23) * 2.0**-24
    assert np.float32(a * x + a) != softfloat.fma(FLOAT32, a, x, a)
    assert_fused(FLOAT32, a, [x], [a])


@every_format
@pytest.mark.parametrize("where", ["subnormal", "lowest normal", "ordinary", "highest"])
def test_products_a_hair_away_from_half_a_last_place(fmt, where):
    """(1 + e)(1 - e) falls short of 1 by e^2, and (1 + e)(1 - e + e^2) passes it by e^3."""
    exponent = {"ordinary": 0, "highest": fmt.max_exponent}.get(where, fmt.min_exponent)
    whole = 2 ** (fmt.precision - 1)
    units = [1, 2, 3, whole - 2, whole - 1] if where == "subnormal" else [0, 1, 2, whole - 1]
    units = np.array(units, np.float64) + whole * (where != "subnormal")
    last_place = exponent - fmt.precision + 1
    ys = np.ldexp(np.concatenate([units, -units]), last_place)
    e, coarse = 1 / whole, 2.0 ** -((fmt.precision - 1) // 2)
    pairs = [(1 + e, 1 - e), (1 + coarse, 1 - coarse + coarse**2), (1.0, 1.0), (1 + e, 1.0)]
    for (a, x), sign in itertools.product(pairs, (1, -1)):
        a = a * 2.0 ** (last_place // 2)
        xs = np.full(ys.size, sign * x * 2.0 ** (last_place - last_place // 2 - 1))
        assert_fused(fmt, a, xs, ys)
        assert_fused(fmt, np.full(ys.size, a), xs, ys)
        for y in ys:  # alone, since one suspect cell sends its whole block the careful way
            assert_fused(fmt, a, xs[:1], [y])


@every_format
def test_a_product_on_a_tie_is_decided_by_the_smallest_addend(fmt):
    u, tiny = fmt.unit_roundoff, fmt.smallest_subnormal
    for x, y in itertools.product([1 + 2 * u, 1 + 6 * u], [tiny, -tiny, 0.0, u**2 * 4]):
        assert_fused(fmt, 1.5 * 2.0 ** (fmt.max_exponent - 2), [x], [y])
        assert_fused(fmt, 1.5, [x], [y])


@every_format
def test_every_triple_of_special_values(fmt):
    sizes = [0.0, fmt.smallest_subnormal, fmt.smallest_normal, 0.5, 2.0, fmt.largest, np.inf]
    special = [*sizes, *(-size for size in sizes), np.nan]
    assert_fused(fmt, *np.array(list(itertools.product(special, repeat=3))).T)


@every_format
@pytest.mark.parametrize("kind", ["ordinary", "few digits", "tiny", "any bits"])
def test_random_and_cancelling_operands(fmt, kind):
    source = Source(dtype_of(fmt), kind, seed=1)
    a, x, y = Source(dtype_of(fmt), "ordinary", seed=2)((500,)), source((500,)), source((500,))
    assert_fused(fmt, a, x, y)
    assert_fused(fmt, source((500,)), x, y)
    with np.errstate(all="ignore"):
        assert_fused(fmt, a, x, -a * x)


@every_format
def test_a_cast_rounds_once(fmt):
    u = fmt.unit_roundoff
    ties = [1 + u, 1 + 3 * u, fmt.smallest_subnormal / 2, 1.5 * fmt.smallest_subnormal]
    ties = np.array([*ties, fmt.largest + u * 2.0**fmt.max_exponent, FLOAT64.largest, 0, np.nan])
    with np.errstate(all="ignore"):
        wide = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), -ties])

    def cast(x, k, out):
        k.wide[0][...] = x
        k.narrow(k.wide[0], out)

    for x in wide.tolist():
        result = np.empty(1, dtype_of(fmt))
        Sweeper(TORCH_FMA).run(partial(cast, x), result, [], {})
        assert bits(result) == [softfloat.cast(fmt, x).hex()]
