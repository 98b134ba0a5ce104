"""Holds real evaluations against a bound: all must lie within it, and one must come close.

How close is stated with each claim, so the bound can be neither widened nor narrowed unnoticed.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from proofs.outcome import PROVED, Outcome, refuted
from steplaw.bound.enclosure import Range
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import Format

SMALL = Format("small", precision=5, exponent_bits=5)
EITHER_WAY: tuple[grid.Direction, ...] = (np.floor, np.ceil)


def numbers(precision: int, exponents: Iterable[int]) -> Array:
    """The positive ones with so many bits."""
    fractions = np.arange(2 ** (precision - 1), 2**precision) / 2 ** (precision - 1)
    return np.concatenate([np.ldexp(fractions, each) for each in exponents])


def signed(sizes: Array) -> Array:
    return np.union1d(-sizes, sizes)


def every(*values: Any) -> list[Array]:
    """Flat arrays that hold each combination once."""
    return [each.reshape(-1).astype(np.float64) for each in np.meshgrid(*values, indexing="ij")]


def rounder(
    fmt: Format, direction: grid.Direction = np.rint, flushes: bool = False
) -> Callable[[Cells], Cells]:
    def rounded(values: Cells) -> Cells:
        near = grid.rounded(values, fmt, direction)
        near = np.where(flushes & (abs(near) < fmt.smallest_normal), 0.0, near)
        return np.where(abs(near) > fmt.largest, np.copysign(np.inf, near), near)[()]

    return rounded


def is_so(what: str, is_true: Cells) -> Outcome:
    return PROVED if np.size(is_true) and np.all(is_true) else refuted(f"not everywhere: {what}")


def comes_to(what: str, found: float, stated: float) -> Outcome:
    """The figure is stated to three digits."""
    is_stated = math.isclose(found, stated, rel_tol=0.006)
    return PROVED if is_stated else refuted(f"{what} comes to {found:.3g}, and not to {stated}")


def pinned(
    what: str, known: Range, results: Iterable[Cells], closest: float, among: Cells = True
) -> Outcome:
    """`closest` is the greatest share of its bound that an error has, `among` those cells."""

    def share(result: Cells) -> Cells:
        error = abs(result - known.value)
        if_finite = np.where((error == 0) | (known.error == np.inf), 0.0, error / abs(known.error))
        return np.where(np.isfinite(result), if_finite, np.where(known.may_overflow, 0.0, np.inf))

    shares = reduce(np.maximum, map(share, results))
    if not (shares.max() <= 1 and np.all(known.error >= 0)):
        return refuted(f"{what}: an error is {shares.max():.3g} times its bound")
    if np.any(known.may_overflow & among):
        return refuted(f"{what}: inf and NaN are allowed where nothing overflows")
    return comes_to(f"{what}: the closest error", np.max(shares, where=among, initial=0), closest)


def over(
    inputs: Iterable[Any], claim: Callable[[Any], tuple[Range, list[Cells]]]
) -> tuple[Range, list[Cells]]:
    """Joins the ranges and the evaluations of code that takes one option at a time."""
    cases = [np.broadcast_arrays(*known, *results) for known, results in map(claim, inputs)]
    columns = [np.concatenate([np.ravel(x) for x in each]) for each in zip(*cases, strict=True)]
    return Range(*columns[:3]), columns[3:]
