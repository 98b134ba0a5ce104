"""Ranges of values, cell by cell, and what rounding makes of them."""

from collections.abc import Sequence

import numpy as np

from steplaw.bound.enclosure import Range
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import FLOAT64, Format


def flat(values: object) -> Array:
    return np.asarray(values).astype(np.float64).reshape(-1)


def exactly(values: object) -> Range:
    cells = flat(values)
    return Range(cells, np.zeros(cells.size), np.zeros(cells.size, bool))


def spread(known: Range, shape: tuple[int, ...]) -> Range:
    """Flat, with a value for each cell of a tensor of that shape."""
    whole = [x if getattr(x, "shape", ()) == shape else np.full(shape, x) for x in known]
    return Range(*whole) if len(shape) == 1 else Range(*(np.reshape(x, -1) for x in whole))


def cut(known: Range, cells: slice | Array) -> Range:
    return Range(known.value[cells], known.error[cells], known.may_overflow[cells])


def replaced(known: Range, cells: slice | Array, new: Range) -> Range:
    copy = Range(*map(np.array, known))
    for target, values in zip(copy, new, strict=True):
        target[cells] = values
    return copy


def joined(parts: Sequence[Range]) -> Range:
    return Range(*map(np.concatenate, zip(*parts, strict=True)))


def select(mask: Cells, chosen: Range, otherwise: Range) -> Range:
    return Range(*(np.where(mask, a, b) for a, b in zip(chosen, otherwise, strict=True)))


def between(low: Cells, high: Cells, may_overflow: Cells = False) -> Range:
    middle = (low + high) / 2
    half = high - middle
    is_exact = (half == middle - low) & (middle + half == high) & (middle - half <= low)
    spare = np.where(is_exact, 0.0, 2 * FLOAT64.unit_roundoff * (abs(low) + abs(high)))
    return Range(middle, abs(half) + spare, may_overflow)


def rounded(known: Range, fmt: Format, down: grid.Direction, up: grid.Direction) -> Range:
    """Rounding is monotone, so only the two ends need it. A range without ends stays as it is."""
    value, error, may_overflow = known
    low = grid.rounded(np.where(error == 0, value, value - error), fmt, down)
    high = grid.rounded(np.where(error == 0, value, value + error), fmt, up)
    may_overflow = may_overflow | (np.maximum(-low, high) > fmt.largest)
    return select(np.isfinite(high - low), between(low, high, may_overflow), known)


def nearest(known: Range, fmt: Format) -> Range:
    """A tie may go either way."""
    return rounded(known, fmt, grid.nearest_with_ties_down, grid.nearest_with_ties_up)


def neighbours(known: Range, fmt: Format) -> Range:
    return rounded(known, fmt, np.floor, np.ceil)
