"""The bound's operations, on every number of a format that is small enough to list.

Each claim runs the shipped bound, and real evaluations beside it (provers/witnesses.py).
"""

import math
from collections.abc import Callable
from itertools import permutations
from typing import Any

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
from steplaw.bound import gpu_enclosure
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.half_enclosure import HalfArithmetic, bound_for
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import BFLOAT16, FLOAT32, FLOAT64, Format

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
def half_bound_spares_what_cannot_round(spared: Cells = (0.25, -0.5, 1, -2, 4)) -> Claims:
    """In a format with 5 bits, between 1/4 and 8: the half formats' bound is 0 for a product with a
    power of two or with zero, and for a sum with a product that has a zero factor. A product with a
    power of two that is known only within a range counts its rounding, and so does an operation
    with a number that has the general bound."""
    x, y = every(signed(_ORDINARY), spared)
    a, b, zero = HALF.cells(x), HALF.cells(y), HALF.cells(0 * x)
    for result in (
        a * b,
        a * HALF.scalar(0.5),
        a * zero,
        b + zero,
        a + zero * a * a,
        (b + zero * a) * a,
    ):
        yield is_so("the bound is 0", result.range().error == 0)
    near = HALF.within(Range(y, abs(y) / 16, np.False_))
    yield pinned("x * y", (a * near).range(), [_NEAREST(x * y * 17 / 16)], 1)
    for mixed in (a * GENERAL.cells(y), a + GENERAL.cells(0 * y)):
        yield is_so("it may round", mixed.range().error > 0)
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


@by_enumeration("oracle", control="the range stops short of zero", error=0.5)
def a_pole_has_no_bound(error: float = 2) -> Claims:
    """Where a range holds zero, its reciprocal and its inverse cube root have no bound. Zero over
    such a range is still zero, unless the divisor's own value is zero: then it may be NaN. The
    inverse cube root of zero is inf."""
    x, zero = GENERAL.within(Range(np.float64(1), np.float64(error), np.False_)), GENERAL.zero
    for each in (GENERAL.as_divisor(x)[1], GENERAL.inverse_cbrt(x)):
        yield is_so("it has no bound", each.inherited == np.inf)
    yield is_so("0 / x is 0", (zero / x).range() == (0, 0, False))
    yield is_so("0 / 0 may be NaN", (zero / zero).range().may_overflow)
    yield is_so("0^(-1/3) is inf", GENERAL.inverse_cbrt(zero).value == np.inf)


@by_enumeration("oracle", control="one bit is said to be spare", bits=4)
def equality_is_demanded_where_nothing_rounds(bits: int = SMALL.precision) -> Claims:
    """In a format with 5 bits, where grains are tracked: for odd numbers of eighths, both bounds
    demand equality of a product exactly where it has at most 5 bits. For a product of two powers of
    two, the general one does so exactly where that is a normal number, and for a sum exactly where
    it is below 32 eighths."""
    x, y = every(*[np.arange(1, 32, 2) / 8] * 2)
    ar = EnclosureArithmetic(SMALL, tracks_grain=True)
    for each in (ar, bound_for(SMALL, True, True)):
        is_exact = (each.cells(x) * each.cells(y) + each.cells(0)).range().error == 0
        has_power = (each is not ar) & ((x == 1 / 8) | (y == 1 / 8))
        yield is_so("it is exact", is_exact == ((64 * x * y < 2**bits) | has_power))
    is_exact = (ar.cells(x) + ar.cells(y)).range().error == 0
    yield is_so("a sum is exact", is_exact == (8 * (x + y) < 2**bits))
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
    converted to that format, or that reads an option in it. A part in bfloat16 has the half
    formats' bound."""
    factors, ar = every(*[1 / np.arange(1, 41)] * 3), bound_for(FLOAT64)
    for part, r, closest in ((None, rounder(fmt), 0.236), (FLOAT32, rounder(FLOAT32), 0.784)):
        inner = ar.in_format(part)
        x, y, z = (inner.converted(ar.cells(each)) for each in factors)
        products = [r(r(r(a) * r(b)) * r(c)) for a, b, c in permutations(factors)]
        yield pinned("x * y * z", (x * y * z).range(), products, closest)
    yield pinned("an option", inner.option(ar.scalar(0.1)).range(), [r(0.1)], 0.25)
    half = ar.in_format(BFLOAT16)
    yield is_so("doubling is exact", (half.cells(3) * half.cells(2)).range().error == 0)


@by_enumeration("oracle", control="the root may be 24 units off in float32", units=24)
def roots_of_options_may_pass_through_float32(units: int = 4) -> Claims:
    """In a format with 20 bits, where float32's errors can be seen, for all options in [1, 4) with
    8 bits: a root that is four units off in float32, and then rounded, lies within the half
    formats' bound. One comes within a factor of 2."""
    fmt = Format("long", precision=20, exponent_bits=8)
    ar, off = HalfArithmetic(fmt), 2 * units * FLOAT32.unit_roundoff

    def root(c: float) -> tuple[Range, list[Cells]]:
        ways = [rounder(fmt)(math.sqrt(c) + each) for each in (off, -off)]
        return ar.sqrt(ar.scalar(c)).range(), ways

    yield pinned("sqrt(c)", *over(numbers(8, [0, 1]).tolist(), root), 0.713)


def _cell_by_cell(x: Enclosure) -> Array:
    tally = (x.tally.depth, x.tally.terms, x.tally.least) if x.tally else ()
    fields = x.value, x.magnitude, x.reach, x.inherited, x.grain, x.may_overflow, *tally
    return np.stack(np.broadcast_arrays(*fields))


@by_enumeration("oracle", control="no factor is said to be smaller than its value", nearest=0)
def factors_know_their_least_size(nearest: int = 1) -> Claims:
    """For ranges around -2 to 2, and for decay rates of either sign: the half formats' bound takes
    a factor to be no smaller than the least size in its range, and no larger. What a GPU adds to
    the error of a factor is the same as if its range had been that much wider."""
    value, error, more = every(signed(np.arange(1, 9) / 4), (0, 0.25, 3), (0.125, 1))
    factor = HALF.inexact(value, error + more, np.False_)
    half = bound_for(BFLOAT16)
    rates = [half.decay_rate(half.scalar(rate)) for rate in (0.9, -0.9, 0.3, 0.75, 1e-5)]
    for each in (factor, *rates):
        off = nearest * each.inherited
        least = abs(np.clip(0, each.value - off, each.value + off))
        is_least = each.tally is not None and (each.tally.least == least) & (each.tally.terms == 1)
        yield is_so("its least size", is_least)
    moved = gpu_enclosure._moved(HALF.inexact(value, error, np.False_), more)
    yield is_so("it is the same", _cell_by_cell(moved) == _cell_by_cell(factor))


@by_enumeration("oracle", control="the parts are joined in reverse", order=reversed)
def joining_changes_no_cell(order: Callable[[Any], Any] = list) -> Claims:
    """Under both bounds, inputs that are joined from one or two parts are those of the whole. A
    number spreads over a tensor if it has that shape or none, and an error that rows share counts
    in each of them."""
    for ar in (GENERAL, HALF):
        whole = ar.cells(_FRACTIONS)
        for parts in (1, 2):
            joined = ar.joined([ar.cells(each) for each in order(np.split(_FRACTIONS, parts))])
            yield is_so("the cells", np.array_equal(_cell_by_cell(joined), _cell_by_cell(whole)))
    fits = [ar.spreads_over(x, whole) for x in (whole, ar.one, ar.cells(_FRACTIONS[:1]))]
    yield is_so("it spreads", fits == [True, True, False])
    rows = ar.inexact(np.ones((2, 3)), np.ones((1, 3)), np.False_)
    yield is_so("each row has its error", ar.sum([rows]).inherited == 6)
