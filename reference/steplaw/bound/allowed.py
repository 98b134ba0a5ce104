"""Is this value allowed? And how finely can that be told?

NumPy's warnings about inf and NaN are the caller's to silence.
"""

import math
from typing import NamedTuple

import numpy as np

from steplaw.bound.contract import ContractBound
from steplaw.bound.enclosure import Range
from steplaw.numbers.arrays import Array, Cells, dtype_of
from steplaw.numbers.formats import Format
from steplaw.numbers.grid import gap_at


class Allowed(NamedTuple):
    """For each cell: the finite values from `low` to `high`, and which others.

    `low` is above `high` where no finite value is allowed.
    """

    low: Cells
    high: Cells
    plus_inf: Cells
    minus_inf: Cells
    nan: Cells  # wherever an inf is allowed, NaN is too

    @classmethod
    def of(
        cls, known: Range, has_non_finite_input: Cells = False, finite_options: bool = True
    ) -> "Allowed":
        """A non-finite result binds a subject only where it comes of a non-finite input.

        An overflow does not: a wider evaluation has none. Under an infinite option, the sign of an
        inf may be that of a rounding error.
        """
        value, error, may_overflow = known
        is_bounded = np.isfinite(value + error)
        if is_bounded.all():
            return cls(value - error, value + error, may_overflow, may_overflow, may_overflow)
        is_finite = np.isfinite(value)
        required = has_non_finite_input & ~is_finite
        limit = np.where(required, -np.inf, np.inf)
        sign = np.where(required & finite_options, value, 0)
        nan = ~is_bounded | may_overflow
        return cls(
            np.where(is_finite, value - error, -limit),
            np.where(is_finite, value + error, limit),
            nan & ~(sign < 0),
            nan & ~(sign > 0),
            nan,
        )

    def refuses(self, seen: Array) -> Array:
        outside: Array = (seen < self.low) | (seen > self.high)
        is_finite = np.isfinite(seen)
        if is_finite.all():
            return outside
        is_admitted = np.where(
            np.isnan(seen), self.nan, np.where(seen > 0, self.plus_inf, self.minus_inf)
        )
        return np.where(is_finite, outside, ~is_admitted)

    def excludes(self, other: "Allowed") -> bool:
        """Whether the two have, in some cell, no value in common."""
        apart = np.maximum(self.low, other.low) > np.minimum(self.high, other.high)
        return bool((apart & ~(self.nan & other.nan)).any())

    def in_format(self, fmt: Format) -> "Allowed":
        """The same values of that format, between ends that it can hold."""
        low, high = _at_least(self.low, fmt), -_at_least(-self.high, fmt)
        return Allowed(*np.broadcast_arrays(low, high, self.plus_inf, self.minus_inf, self.nan))


def resolution_of(known: Range, start: Array, contract: ContractBound) -> float:
    """That of the cell in which it is finest."""
    shares = _before_a_store(known, start, contract)
    return max(float(np.fmin.reduce(shares, axis=None, initial=math.inf)), _finest(contract))


def resolutions_under(known: Range, start: Array, contract: ContractBound) -> Array:
    shares = np.fmin(_before_a_store(known, start, contract), math.inf)
    return np.asarray(np.maximum(shares, _finest(contract)))


def _before_a_store(known: Range, start: Array, contract: ContractBound) -> Cells:
    if contract.rounds_on_store:  # which may add a unit in the last place to the bound
        gap = gap_at(abs(known.value) + known.error, contract.fmt)
        known = known._replace(error=known.error + gap)
    return resolutions(known, start, contract.fmt)


def _finest(contract: ContractBound) -> float:
    return 2 * contract.ar.fmt.unit_roundoff  # the move itself is a rounded number


def resolutions(known: Range, start: Cells, fmt: Format) -> Cells:
    """For each cell, a share by which a move from `start` cannot be off without being refused.

    Off by that much, in either direction, it lies a whole unit in the last place outside the bound,
    and so outside however it is rounded. Below 1, not moving and moving backwards are refused too.
    """
    value, error, may_overflow = known
    last_place = 2 * fmt.unit_roundoff * (abs(value) + error) + fmt.smallest_normal
    return np.where(may_overflow, np.inf, (error + last_place) / abs(value - start))


def _at_least(bound: Array, fmt: Format) -> Array:
    """The least value of the format that is not below the bound; never -inf."""
    near = np.maximum(bound, -fmt.largest).astype(dtype_of(fmt))
    above = np.nextafter(near, np.array(np.inf, near.dtype))
    return np.where(near.astype(np.float64) < bound, above, near).astype(np.float64)
