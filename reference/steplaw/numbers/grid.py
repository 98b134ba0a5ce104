"""Rounds float64 arrays to the values of a narrower format, in any direction.

The grid goes on past the format's largest number, so that the caller can see an overflow.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from steplaw.numbers.formats import Format

Direction: TypeAlias = Callable[[Any], Any]  # rounds to whole numbers, as `np.floor` does


def gap_at(values: Any, fmt: Format) -> Any:
    """From each value's neighbour on the side of zero to the next: a unit in the last place."""
    exponent = np.frexp(np.maximum(abs(values), fmt.smallest_normal))[1]
    return np.ldexp(1.0, exponent - fmt.precision)


def rounded(values: Any, fmt: Format, direction: Direction = np.rint) -> Any:
    gap = gap_at(values, fmt)
    return np.copysign(direction(values / gap) * gap, values)


def nearest_with_ties_down(units: Any) -> Any:
    return np.ceil(units - 0.5)


def nearest_with_ties_up(units: Any) -> Any:
    return np.floor(units + 0.5)


def rank_of(values: Any, fmt: Format) -> Any:
    """Numbers the values of the format in their order, with 0 for zero."""
    gap = gap_at(values, fmt)
    binades = np.log2(gap) - np.log2(fmt.smallest_subnormal)
    return np.sign(values) * (abs(values) / gap + binades * 2 ** (fmt.precision - 1))
