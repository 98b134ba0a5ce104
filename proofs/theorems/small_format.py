"""The half formats' allowances, on every number of a format that is small enough to list.

Each claim runs the shipped bound, and real evaluations beside it. All must lie within the bound,
and one must come within a stated factor of it, so that it cannot be widened unnoticed.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import product

import numpy as np

from proofs.outcome import PROVED, Outcome, refuted
from proofs.theorem import Claims, by_enumeration
from steplaw.bound.contract import ContractBound
from steplaw.bound.enclosure import SHORT_SUM, Range
from steplaw.bound.half_enclosure import HalfArithmetic
from steplaw.bound.ranges import exactly
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from steplaw.numbers.precision import COMPENSATED, Precision

SMALL = Format("small", precision=5, exponent_bits=5)
EITHER_WAY: tuple[grid.Direction, ...] = (np.floor, np.ceil)


def _numbers(precision: int, exponents: Iterable[int]) -> Array:
    """The positive ones with so many bits."""
    fractions = np.arange(2 ** (precision - 1), 2**precision) / 2 ** (precision - 1)
    return np.concatenate([np.ldexp(fractions, each) for each in exponents])


_FINER = _numbers(SMALL.precision + 3, range(SMALL.min_exponent - 5, SMALL.max_exponent))
_POSITIVE = np.unique(grid.rounded(_FINER, SMALL))
_ALL = np.union1d(-_POSITIVE, _POSITIVE)
_ORDINARY = _numbers(SMALL.precision, range(-2, 3))


def _nearest(x: Cells) -> Array:
    return np.asarray(grid.rounded(x, SMALL))


def _pairs(xs: Array, ys: Array) -> Iterator[Array]:
    return (each.reshape(-1) for each in np.meshgrid(xs, ys))


def _pinned(what: str, known: Range, results: Iterable[Cells], factor: float) -> Outcome:
    """The witness is no tiny number, for which the allowance for underflow would answer."""
    errors = reduce(np.maximum, (abs(each - known.value) for each in results))
    shares = np.where((errors == 0) | known.may_overflow, 0.0, errors / known.error)
    if not shares.max() <= 1:
        return refuted(f"{what}: an error is {shares.max():.3g} times its bound")
    if (best := shares[abs(known.value) >= 1 / 4].max()) * factor < 1:
        return refuted(f"{what}: no error comes nearer to its bound than {best:.3g} of it")
    return PROVED


def _over(
    options: Array, claim: Callable[[float], tuple[Range, Cells]]
) -> tuple[Range, list[Cells]]:
    cases = [
        (np.broadcast_arrays(*known, result)) for known, result in map(claim, options.tolist())
    ]
    *known, results = (
        np.concatenate([np.ravel(x) for x in each]) for each in zip(*cases, strict=True)
    )
    return Range(*known), [results]


@by_enumeration("oracle", control="results may be truncated", direction=np.trunc)
def half_bound_is_sound_and_pinned(direction: grid.Direction = np.rint) -> Claims:
    """In a format with 5 bits, on all its numbers and on options with 8 bits: a product, a sum, a
    quotient, a root, an option's root and an option's product, rounded to nearest at each
    operation, lie within the half formats' bound. For each, one comes within a factor of 4 of the
    bound, or of 12 for a root of cells, which may be four units off."""
    ar, (x, y) = HalfArithmetic(SMALL, flushes=False), _pairs(_ALL, _POSITIVE[1:])
    options = _numbers(SMALL.precision + 3, range(-1, 1))

    def rounded(values: Cells) -> Cells:
        return grid.rounded(values, SMALL, direction)

    def times_option(c: float) -> tuple[Range, Cells]:
        return (ar.scalar(c) * ar.cells(_ALL)).range(), rounded(rounded(c) * _ALL)

    def root_of_option(c: float) -> tuple[Range, Cells]:
        return ar.sqrt(ar.scalar(c)).range(), rounded(math.sqrt(c))

    with np.errstate(all="ignore"):
        a, b = ar.cells(x), ar.cells(y)
        yield _pinned("x * y", (a * b).range(), [rounded(x * y)], 4)
        yield _pinned("x + y", (a + b).range(), [rounded(x + y)], 4)
        yield _pinned("x / y", (a / b).range(), [rounded(x / y), rounded(x * rounded(1 / y))], 4)
        yield _pinned("sqrt(y)", ar.sqrt(b).range(), [rounded(np.sqrt(y))], 12)
        yield _pinned("c * x", *_over(options, times_option), 4)
        yield _pinned("sqrt(c)", *_over(np.union1d(options, _ORDINARY), root_of_option), 4)


@by_enumeration("oracle", control="it may be shown two neighbours away", precision=4)
def shown_values_are_sound_and_pinned(precision: int = SMALL.precision) -> Claims:
    """In a format with 5 bits: every number with 8 bits lies in the range that stands for either
    of its neighbours, and one comes within a factor of 2 of the range's end."""
    ar, fmt = HalfArithmetic(SMALL, flushes=False), Format("shown", precision, SMALL.exponent_bits)
    for direction in EITHER_WAY:
        yield _pinned("shown", ar.shown(grid.rounded(_FINER, fmt, direction)), [_FINER], 2)


@by_enumeration("oracle", control="a gradient may be rounded eight times", roundings=8)
def narrow_inputs_are_sound_and_pinned(roundings: int = 4) -> Claims:
    """In a format with 5 bits, beside state in float32: a gradient that is scaled and rounded to
    nearest up to four times, by any of 16 factors each time, lies within the range that the step
    reads of it, and one comes within a factor of 2 of the range's end."""
    contract = ContractBound(SMALL, Precision(state=FLOAT32), False, False, None)
    lowest = highest = np.ones(_ORDINARY.size)  # as shares of the exact result
    exact = np.outer(_ORDINARY, _numbers(SMALL.precision, [0]))
    shares = _nearest(exact) / exact
    for _ in range(roundings):
        lowest, highest = lowest * shares.min(), highest * shares.max()
    read = contract.gradient(_ORDINARY).range()
    yield _pinned("a gradient", read, [_ORDINARY * lowest, _ORDINARY * highest], 2)


@by_enumeration("oracle", control="nothing is held back", keeps=0)
def compensation_is_sound_and_pinned(keeps: int = 1) -> Claims:
    """In a format with 5 bits, for every parameter in [1/4, 8) and every move with 8 bits from
    1/256 to 2: the new parameter and its rounded compensation add up to a number within the
    oracle's range, and one comes within a factor of 24 of the range's end."""
    contract = ContractBound(
        SMALL, Precision(compute=FLOAT32, update=COMPENSATED), False, False, None
    )
    moves = _numbers(SMALL.precision + 3, range(-8, 1))
    p, move = _pairs(_ORDINARY, np.union1d(-moves, moves))
    read = contract.parameter(carried := exactly(p))
    with np.errstate(all="ignore"):
        known = contract.result(carried, read, read + contract.ar.cells(move))
        shown = _nearest(p + move)
        yield _pinned("a compensated sum", known, [shown + keeps * _nearest(p + move - shown)], 24)


@by_enumeration("oracle", control="short sums may have twice the length", times=2)
def long_sums_count_their_additions(times: int = 1) -> Claims:
    """In both half formats, for every length up to 4,096 and around each power of two up to 2^20:
    the count covers the additions that a term meets in short sums that are then added in pairs. It
    exceeds that by no more than 2, and one for each rounding that a float32 sum could amount to."""
    lengths = [*range(1, 4097), *(2**n + each for n in range(13, 21) for each in (-1, 0, 1))]
    for fmt, length in product((BFLOAT16, FLOAT16), lengths):
        partial_sums, additions = (
            -(-length // (times * SHORT_SUM)),
            min(length, times * SHORT_SUM) - 1,
        )
        while partial_sums > 1:
            partial_sums, additions = -(-partial_sums // 2), additions + 1
        spare = HalfArithmetic(fmt).counted_terms(length, 1) - 1 - additions
        in_float32 = length * FLOAT32.unit_roundoff / fmt.unit_roundoff
        is_right = 0 <= spare <= 2 + in_float32
        yield PROVED if is_right else refuted(f"{length} terms in {fmt.name} have {spare} to spare")
