"""The bound's operations, on every number of a format that is small enough to list.

Each claim runs the shipped bound, and real evaluations beside it (provers/witnesses.py).
"""

import math
from itertools import permutations

import numpy as np

from proofs.provers.witnesses import (
    EITHER_WAY,
    SMALL,
    comes_to,
    every,
    is_so,
    numbers,
    over,
    pinned,
    rounder,
    signed,
)
from proofs.theorem import Claims, by_enumeration
from steplaw.bound.enclosure import EnclosureArithmetic, Range
from steplaw.bound.half_enclosure import HalfArithmetic, bound_for
from steplaw.numbers import grid
from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format

GENERAL, HALF = EnclosureArithmetic(SMALL, flushes=False), HalfArithmetic(SMALL, flushes=False)
_FINER = numbers(SMALL.precision + 3, range(SMALL.min_exponent - 5, SMALL.max_exponent))
_POSITIVE = np.unique(grid.rounded(_FINER, SMALL))[1:]
_ALL = np.union1d(signed(_POSITIVE), 0)
_FRACTIONS = numbers(SMALL.precision, [0])
_ORDINARY = numbers(SMALL.precision, range(-2, 3))
_OPTIONS = numbers(SMALL.precision + 3, [-1]).tolist()
_NEAREST = rounder(SMALL)


def _is_ordinary(*values: Cells) -> Cells:
    return np.all([(abs(each) >= 1 / 16) & (abs(each) <= 16) for each in values], axis=0)


@by_enumeration("oracle", control="results may be truncated", direction=np.trunc)
def half_bound_is_sound_and_pinned(direction: grid.Direction = np.rint) -> Claims:
    """In a format with 5 bits, on all its numbers and on options with 8 bits: an option's product,
    an option's root, a root, a product, a sum and a quotient, rounded to nearest at each operation,
    lie within the half formats' bound. For each, one comes within a factor of 4 of the bound, or of
    12 for a root of cells, which may be four units off."""
    r, ar = rounder(SMALL, direction), HALF

    def times_option(c: float) -> tuple[Range, list[Cells]]:
        return (ar.scalar(c) * ar.cells(_ORDINARY)).range(), [r(r(c) * _ORDINARY)]

    def root_of_option(c: float) -> tuple[Range, list[Cells]]:
        return ar.sqrt(ar.scalar(c)).range(), [r(math.sqrt(c)), r(np.sqrt(r(c)))]

    yield pinned("c * x", *over(_OPTIONS, times_option), 0.97)
    yield pinned("sqrt(c)", *over(_OPTIONS, root_of_option), 0.618)
    yield pinned("sqrt(c) of a number", *over(_ORDINARY.tolist(), root_of_option), 0.955)
    root = ar.sqrt(ar.cells(_POSITIVE)).range()
    yield pinned("sqrt(x)", root, [r(np.sqrt(_POSITIVE))], 0.0998, _is_ordinary(_POSITIVE))
    x, y = every(_ALL, _POSITIVE)
    a, b, ordinary = ar.cells(x), ar.cells(y), _is_ordinary(x, y)
    yield pinned("x * y", (a * b).range(), [r(x * y)], 0.97, ordinary)
    yield pinned("x + y", (a + b).range(), [r(x + y)], 0.97, ordinary)
    by_reciprocal = np.where(x == 0, 0, r(x * r(1 / y)))  # 0 * inf is not covered
    yield pinned("x / y", (a / b).range(), [r(x / y), by_reciprocal], 0.937, ordinary)


@by_enumeration("oracle", control="a product is said to be exact at every factor", spared=_ORDINARY)
def half_bound_spares_what_cannot_round(spared: Cells = (0.25, 0.5, 1, 2, 4)) -> Claims:
    """In a format with 5 bits, between 1/4 and 8: the half formats' bound is 0 for a product with a
    power of two or with zero, and for a sum with a product that has a zero factor. A product with a
    power of two that is known only within a range counts its rounding."""
    x, y = every(signed(_ORDINARY), spared)
    a, b, zero = HALF.cells(x), HALF.cells(y), HALF.cells(0 * x)
    for result in (a * b, a * HALF.scalar(0.5), a * zero, b + zero, a + zero * a * a):
        yield is_so("the bound is 0", result.range().error == 0)
    near = HALF.within(Range(y, y / 16, np.False_))
    yield pinned("x * y", (a * near).range(), [_NEAREST(x * y * 17 / 16)], 1)
    wide = HALF.inexact(y * 33 / 32, np.float64(0), np.False_)
    yield pinned("a wider y", (a * wide).range(), [_NEAREST(x * _NEAREST(y * 33 / 32))], 0.97)


@by_enumeration("oracle", control="results may be truncated", direction=np.trunc)
def products_and_their_sums_are_sound_and_pinned(direction: grid.Direction = np.rint) -> Claims:
    """In a format with 5 bits, for factors in [1, 2) and a last one of either sign: a sum of two
    products, fused in any way and stored to either side, a moving average, and a product and a sum
    of three in any order lie within both bounds. One of each comes within a factor of 5 of its
    bound."""
    r = rounder(SMALL, direction)
    a, x, b, y = every(_FRACTIONS[1::2], _FRACTIONS, _FRACTIONS[1::2], signed(_FRACTIONS))
    sums = [r(a * x) + r(b * y), a * x + r(b * y), r(a * x) + b * y, a * x + b * y]
    stored = [rounder(SMALL, way)(each) for way in EITHER_WAY for each in sums]
    for ar, of_adding, of_cancelling, of_stores in (
        (HALF, 0.581, 0.824, 0.573),
        (GENERAL, 0.429, 0.217, 0.573),
    ):
        result = ar.cells(a) * ar.cells(x) + ar.cells(b) * ar.cells(y)
        yield pinned("a*x + b*y", result.range(), map(r, sums), of_adding, y > 0)
        yield pinned("a*x - b*y", result.range(), map(r, sums), of_cancelling, y < 0)
        yield pinned("a store", result.stored(), stored, of_stores, y > 0)
    three = every(_FRACTIONS, _FRACTIONS, signed(_FRACTIONS))
    for ar, of_product, of_sum in ((HALF, 0.97, 0.463), (GENERAL, 0.33, 0.463)):
        first, second, third = map(ar.cells, three)
        products = [r(r(a * b) * c) for a, b, c in permutations(three)]
        yield pinned("x * y * z", (first * second * third).range(), products, of_product)
        sums = [r(r(a + b) + c) for a, b, c in permutations(three)]
        yield pinned("x + y + z", (first + second + third).range(), sums, of_sum)
    weight, start, end = three[0] / 4, three[1], three[2]
    average = HALF.lerp(*map(HALF.cells, (start, end, weight)))
    forms = [r(r(r(1 - weight) * start) + r(weight * end)), r(start + r(weight * r(end - start)))]
    yield pinned("a moving average", average.range(), forms, 0.246)


@by_enumeration("oracle", control="subnormals are flushed where they may not be", may_flush=False)
def underflow_is_sound_and_pinned(may_flush: bool = True) -> Claims:
    """In a format with 5 bits, for products that are subnormal or nearly so: a product, one that
    is scaled up again, and a sum of two or of three lie within both bounds, whether or not
    subnormals are flushed. A flushed one comes within a factor of 16 of the bound."""
    x, y, z = every(numbers(3, range(-18, -9)), numbers(5, [-1])[::3], (-1.0, 0.0, 0.75, 6.0))
    x = _NEAREST(x)
    is_tiny = x * y < SMALL.smallest_normal
    for kind, flushes, *closest in (
        (HalfArithmetic, True, 0.253, 0.968, 0.143, 0.184, 0.137),
        (HalfArithmetic, False, 0.152, 0.97, 0.149, 0.111, 0.118),
        (EnclosureArithmetic, True, 0.249, 0.0981, 0.14, 0.182, 0.136),
        (EnclosureArithmetic, False, 0.15, 0.278, 0.145, 0.109, 0.109),
    ):
        ar, r = kind(SMALL, flushes=flushes and may_flush), rounder(SMALL, flushes=flushes)
        a, b, c = map(ar.cells, (x, y, z))
        product = r(x * y)
        yield pinned("x*y", (a * b).range(), [product], closest[0], is_tiny)
        yield pinned("a normal x*y", (a * b).range(), [product], closest[1], ~is_tiny)
        yield pinned("x*y*z", (a * b * c).range(), [r(product * z)], closest[2], is_tiny)
        two = a * b + a * c
        yield pinned("x*y + x*z", two.range(), [r(product + r(x * z))], closest[3], is_tiny)
        three = [r(r(product + r(x * z)) + r(x))]
        yield pinned("x*y + x*z + x", (two + a).range(), three, closest[4], is_tiny)
    ar = HalfArithmetic(SMALL)
    x, y = every(_POSITIVE[_POSITIVE < 1], [0.25])
    least = (x * y)[(ar.cells(x) * ar.cells(y)).range().error == 0].min()
    yield comes_to("the least product that is spared", least / SMALL.smallest_normal, 1.12)


@by_enumeration("oracle", control="the largest number is half as large", share=0.5)
def overflow_is_allowed_only_near_it(share: float = 1) -> Claims:
    """In a format with 5 bits, for all its numbers from 1 up: a product or a sum is marked wherever
    it overflows, and nowhere below 0.9 of the largest number. A NaN has no bound."""
    x, y = every(*[_POSITIVE[_POSITIVE >= 1]] * 2)
    for result, closest in (
        (GENERAL.cells(x) * GENERAL.cells(y), 0.919),
        (GENERAL.cells(x) + GENERAL.cells(y), 0.952),
    ):
        value, _, is_marked = result.range()
        yield is_so("an overflow is marked", is_marked[value > share * SMALL.largest])
        yield comes_to("the least that is marked", value[is_marked].min() / SMALL.largest, closest)
    yield is_so("a NaN has no bound", GENERAL.cells(np.nan).range().error == np.inf)


@by_enumeration("oracle", control="one bit is said to be spare", bits=4)
def equality_is_demanded_where_nothing_rounds(bits: int = SMALL.precision) -> Claims:
    """In a format with 5 bits, where grains are tracked: for odd numbers of eighths, both bounds
    demand equality of a product exactly where it has at most 5 bits. For a product of two powers of
    two, the general one does so exactly where that is a normal number."""
    x, y = every(*[np.arange(1, 32, 2) / 8] * 2)
    ar = EnclosureArithmetic(SMALL, tracks_grain=True)
    for each in (ar, bound_for(SMALL, True, True)):
        is_exact = (each.cells(x) * each.cells(y) + each.cells(0)).range().error == 0
        has_power = (each is not ar) & ((x == 1 / 8) | (y == 1 / 8))
        yield is_so("it is exact", is_exact == ((64 * x * y < 2**bits) | has_power))
    x, y = every(*[2.0 ** np.arange(-10, 1)] * 2)
    is_exact = (ar.cells(x) * ar.cells(y)).range().error == 0
    yield is_so("it is exact", is_exact == (x * y >= SMALL.smallest_normal))


@by_enumeration("oracle", control="it may be shown two neighbours away", precision=4)
def shown_values_are_sound_and_pinned(precision: int = SMALL.precision) -> Claims:
    """In a format with 5 bits: every number with 8 bits lies in the half formats' range for either
    of its neighbours, and in the general range for the nearer one. One comes within a factor of 2
    of the range's end, and so does a subnormal one."""
    fmt, is_tiny = Format("shown", precision, SMALL.exponent_bits), SMALL.smallest_normal > _FINER
    for ar, direction, closest, closest_tiny in (
        (HALF, np.floor, 0.875, 0.996),
        (HALF, np.ceil, 0.824, 0.882),
        (GENERAL, np.rint, 1, 0.5),
    ):
        known = ar.shown(grid.rounded(_FINER, fmt, direction))
        yield pinned("a shown number", known, [_FINER], closest, _FINER >= 1)
        yield pinned("a shown subnormal", known, [_FINER], closest_tiny, is_tiny)


@by_enumeration("oracle", control="a product in float64 is rounded to float32", fmt=FLOAT32)
def wide_bounds_are_sound_and_pinned(fmt: Format = FLOAT64) -> Claims:
    """In float64, for the first 40 reciprocals: a product of three, in any order, lies within the
    bound, and one comes within a factor of 8. So it does in float32, for a part of a step that is
    converted to that format, or that reads an option in it."""
    factors, ar = every(*[1 / np.arange(1, 41)] * 3), bound_for(FLOAT64)
    for part, r, closest in ((None, rounder(fmt), 0.236), (FLOAT32, rounder(FLOAT32), 0.784)):
        inner = ar.in_format(part)
        x, y, z = (inner.converted(ar.cells(each)) for each in factors)
        products = [r(r(r(a) * r(b)) * r(c)) for a, b, c in permutations(factors)]
        yield pinned("x * y * z", (x * y * z).range(), products, closest)
    yield pinned("an option", inner.option(ar.scalar(0.1)).range(), [r(0.1)], 0.25)
