"""Ranges of values, cell by cell, and what rounding makes of them."""

from typing import Any

import numpy as np

from steplaw.numbers import grid
from steplaw.numbers.arrays import Array
from steplaw.numbers.enclosure import Cells, Range
from steplaw.numbers.formats import FLOAT64, Format


def flat(values: object) -> Array:
    return np.asarray(values).astype(np.float64).reshape(-1)


def exactly(values: Any) -> Range:
    cells = flat(values)
    return Range(cells, np.zeros(cells.size), np.zeros(cells.size, bool))


def select(mask: Cells, chosen: Range, otherwise: Range) -> Range:
    return Range(*(np.where(mask, a, b) for a, b in zip(chosen, otherwise, strict=True)))


def between(low: Cells, high: Cells, may_overflow: Cells = False) -> Range:
    middle = (low + high) / 2
    is_exact = (high - middle == middle - low) & (middle + (high - middle) == high)
    spare = np.where(is_exact, 0.0, 2 * FLOAT64.unit_roundoff * (abs(low) + abs(high)))
    return Range(middle, abs(high - middle) + spare, may_overflow)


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
