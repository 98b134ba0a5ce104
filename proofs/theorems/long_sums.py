"""Long sums and matrix products, beside the orders in which libraries add."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from proofs.outcome import PROVED, refuted
from proofs.provers.witnesses import SMALL, every, is_so, numbers, pinned, rounder, signed
from proofs.theorem import Claims, by_enumeration
from steplaw.bound.enclosure import EnclosureArithmetic, Range
from steplaw.bound.half_enclosure import HalfArithmetic, bound_for
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32

RUN = 16  # cells that the specification lets a half format add in any order


def _pairs(cells: int, run: int) -> int:
    partial_sums, pairs = -(-cells // run), 0
    while partial_sums > 1:
        partial_sums, pairs = -(-partial_sums // 2), pairs + 1
    return pairs


@by_enumeration("oracle", control="short sums may have twice the length", run=2 * RUN)
def long_sums_count_their_additions(run: int = RUN) -> Claims:
    """In both half formats, for every length up to 300 and around each power of two up to 2^32,
    with one or three products in a cell, and with all, 40 or 5 cells that are not zero: the count
    covers the additions that a product meets in short sums that are then added in pairs. It exceeds
    that by no more than 1, and one for each rounding that a float32 sum could amount to."""
    lengths = [*range(301), *(2**n + each for n in range(9, 33) for each in (-1, 0, 1))]
    for fmt, cells, products, most in product((BFLOAT16, FLOAT16), lengths, (1, 3), (2**33, 40, 5)):
        terms = products * min(cells, most)
        additions = min(terms, products * run + _pairs(cells, run)) - 1
        spare = HalfArithmetic(fmt).counted_terms(terms, products, cells) - 1 - additions
        in_float32 = terms * FLOAT32.unit_roundoff / fmt.unit_roundoff
        is_right = in_float32 <= spare or additions + spare == terms - 1
        is_right &= 0 <= spare <= 1 + in_float32 * (1 + 2**-20)
        yield PROVED if is_right else refuted(f"{cells} cells in {fmt.name} have {spare} to spare")


def _in_runs_and_pairs(r: Callable[[Cells], Cells], cells: Array, run: int) -> Cells:
    """Along the last axis."""
    runs = cells.reshape(*cells.shape[:-1], -1, min(run, cells.shape[-1]))
    sums = runs[..., 0]
    for place in range(1, runs.shape[-1]):
        sums = r(sums + runs[..., place])
    while sums.shape[-1] > 1:
        sums = r(sums[..., ::2] + sums[..., 1::2])
    return sums[..., 0]


def _worst_cells(length: int, lost: float) -> Iterator[Array]:
    """The first cell is 1, and each of its additions is a tie that loses all of the other sum."""
    sparse, dense = np.zeros(length), np.zeros(length)
    for start in (2**n for n in range(length.bit_length() - 1) if 2**n >= RUN):
        sparse[start], dense[start : 2 * start] = lost, lost / start
    for cells in (sparse, dense):
        cells[:RUN], cells[0] = lost, 1
        yield cells


@by_enumeration("oracle", control="a sum may lose a bit", lost_bits=1)
def long_sums_are_sound_and_pinned(lost_bits: int = 0) -> Claims:
    """In bfloat16, for 16, 64 and 4,096 cells of which the first loses all that it meets, with and
    without zeros between them: runs of 16 that are added in pairs lie within the bound of a sum, of
    one in two parts, of one along an axis and of a matrix product. Each comes within a factor of 3.
    The same holds in float32, where they are added from end to end, and the zeros count nothing."""
    for fmt, length, *closest in (
        (BFLOAT16, 16, 0.919, 0.72, 0.919, 0.72),
        (BFLOAT16, 64, 0.909, 0.73, 0.857, 0.695),
        (BFLOAT16, 4096, 0.879, 0.743, 0.84, 0.715),
        (FLOAT32, 64, 0.944, 0.81, 0.984, 0.94),
    ):
        ar, shares = bound_for(fmt), iter(closest)
        added_in = replace(fmt, precision=fmt.precision - lost_bits)
        for cells in _worst_cells(length, added_in.unit_roundoff):
            if not fmt.is_half:
                cells = np.where(cells < 1, (cells > 0) * fmt.unit_roundoff, cells)
            found = _in_runs_and_pairs(rounder(added_in), cells, RUN if fmt.is_half else length)
            x, of_sum = ar.cells(cells), next(shares)
            rows = ar.cells(np.stack([cells, cells]))
            parts = [ar.cells(each) for each in np.split(cells, 2)]
            for known in (ar.sum([x]), ar.sum(parts), ar.sum_along(rows, 1)):
                yield pinned(f"a sum of {length}", known.range(), [found], of_sum)
            stack, ones, of_product = (
                np.tile(cells, (1, 2, 1)),
                np.ones((1, 2, length)),
                next(shares),
            )
            for a, b in ((stack, ones), (ones, stack)):
                known = ar.matrix_product(ar.cells(a), ar.cells(b.swapaxes(1, 2)))
                yield pinned(f"a row of {length}", known.range(), [found], of_product)
    ar, cells = bound_for(BFLOAT16), next(_worst_cells(4096, BFLOAT16.unit_roundoff))
    found = _in_runs_and_pairs(rounder(BFLOAT16), 2 * cells, RUN)
    doubled = ar.cells(cells) + ar.cells(cells)
    for parts, of_sums in (([doubled], 0.488), ([ar.zero, doubled], 0.476)):
        yield pinned("a sum of sums", ar.sum(parts).range(), [found], of_sums)


@by_enumeration("oracle", control="a short sum is said to have 15 cells", run=RUN - 1)
def zeros_add_nothing_to_a_long_sum(run: int = RUN) -> Claims:
    """For up to 40 cells, all but one of them zero: the general bound counts the zeros only in a
    sum of up to 16. In bfloat16 such a sum is exact, even beside a row that has no zeros."""
    for length in range(1, 41):
        cells = 3 * np.eye(1, length)
        ar = bound_for(FLOAT32)
        yield is_so(
            f"{length} cells", ar.sum([ar.cells(cells)]).terms == (1 if length > run else length)
        )
        ar = bound_for(BFLOAT16)
        sums = ar.sum_along(ar.cells(np.concatenate([cells, np.ones((1, length))])), 1)
        yield is_so("it is exact", sums.range().error[0] == 0)


@by_enumeration("oracle", control="an operand may be off by twice its error", slack=2)
def matrix_products_are_sound_and_pinned(slack: int = 1) -> Claims:
    """In a format with 5 bits, for all rows and columns of two cells in ±[1, 2) with 4 bits: their
    product lies within the bound, also where they are tiny, or known only within a range, or where
    it is multiplied again, or is multiplied out over a difference. One of each comes within a
    factor of 16. A cell without a bound spoils no cell that meets it with a zero."""
    ar, r, sizes = EnclosureArithmetic(SMALL), rounder(SMALL, flushes=True), numbers(4, [0])
    rows, columns = np.stack(every(sizes, sizes), 1), np.stack(every(sizes, signed(sizes)))

    def products(a: Array, b: Array) -> list[Cells]:
        return [r(r(a[:, :1] * b[:1]) + r(a[:, 1:] * b[1:])), r(a @ b)]

    a, b = (ar.within(Range(x, abs(x) / 4, np.False_)) for x in (rows, columns))
    ends = (1 - slack / 4, 1 + slack / 4)
    found = [each for s, t in product(ends, ends) for each in products(rows * s, columns * t)]
    yield pinned("inexact a @ b", ar.matrix_product(a, b).range(), found, 0.79)
    difference = ar.cells(2 * rows) - ar.cells(rows)
    found = [
        r(x - y)
        for s in ends
        for x, y in zip(products(2 * rows, columns * s), products(rows, columns * s), strict=True)
    ]
    yield pinned("2a @ b - a @ b", ar.matrix_product(difference, b).range(), found, 0.208)
    for scale, closest, closest_later in ((1, 0.31, 0.276), (2.0**-15, 0.151, 0.104)):
        known = ar.matrix_product(ar.cells(rows * scale), ar.cells(columns))
        found = products(rows * scale, columns)
        yield pinned("a @ b", known.range(), found, closest)
        yield is_so("its reach covers it", known.reach >= known.magnitude)
        regrouped = [*(r(5 * each) for each in found), *products(r(5 * scale * rows), columns)]
        yield pinned("5 * a @ b", (ar.cells(5) * known).range(), regrouped, closest_later)
    errors, plain = np.array([[np.inf, 0], [0, 0]]), ar.cells(np.array([[0.0, 3], [3, 0]]))
    lost = ar.within(Range(np.ones((2, 2)), errors, np.False_))
    clean = ar.matrix_product(ar.cells(lost.value), plain).inherited.ravel()
    for known, cell in ((ar.matrix_product(lost, plain), 1), (ar.matrix_product(plain, lost), 2)):
        is_lost = np.arange(4) == cell
        yield is_so("one cell is lost", known.inherited.ravel() == np.where(is_lost, np.inf, clean))
        yield is_so("it may overflow", known.range().may_overflow)
    both = ar.matrix_product(lost, lost).magnitude
    yield is_so("two lost cells do not cancel", np.isinf(both) == [[True, True], [True, False]])
