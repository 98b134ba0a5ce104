"""Finds a store that shifts a parameter further than any legal way of storing would.

Rounding to nearest loses a small move, a master copy sums them, and stochastic rounding shifts by
one place with a chance of at most move / gap. So a cell's shift, in places, is at most 2 more than
a count of rare events. spec/precision.md has the bound on that count.
"""

from collections.abc import Sequence

import numpy as np

from steplaw.judging.roundings import Outcome, Rounding, by_parameter, enough_surprise
from steplaw.judging.symptoms import DRIFTS, Symptom
from steplaw.numbers.arrays import Array
from steplaw.numbers.grid import rank_of

SPARE_PLACES = 2  # a wider number that is hidden may be shown as either neighbour
TILTS = (2.0, 4.0)


@np.errstate(all="ignore")
def drift(roundings: Sequence[Rounding]) -> Outcome:
    runs, could_fail = by_parameter(roundings), False
    enough = enough_surprise(len(TILTS) * sum(run[0].before.size for run in runs))
    for run in runs:
        fmt, start, end = run[0].contract.fmt, run[0].before, run[-1].after
        chances = sum(map(_move_in_gaps, run))
        places = abs(rank_of(end, fmt) - rank_of(start, fmt))
        could_fail |= bool((_surprise(len(run), chances) > enough).any())
        if (wrong := (_surprise(places, chances) > enough) & np.isfinite(end)).any():
            cell = int(np.argmax(np.where(wrong, places / chances, 0)))
            due = sum(each.move_size[cell] for each in run)
            words = (
                f"moves of {due:.2g} in all have shifted it from {start[cell]:g} to {end[cell]:g}, "
                f"{_direction(start[wrong], end[wrong])}"
            )
            return Outcome(
                True, Symptom(DRIFTS, run[-1].operation, run[0].parameter, cell, words=words)
            )
    return Outcome(could_fail)


def _move_in_gaps(rounding: Rounding) -> Array:
    """In the smallest that it may pass, which near zero are next to nothing."""
    least = np.maximum(abs(rounding.before) - rounding.move_size, 0)
    return np.asarray(rounding.move_size / (rounding.contract.fmt.unit_roundoff * least))


def _surprise(places: Array | int, chances: Array | float) -> Array:
    tilted = [tilt * (places - SPARE_PLACES) - np.expm1(tilt) * chances for tilt in TILTS]
    return np.asarray(np.max(tilted, axis=0))


def _direction(start: Array, end: Array) -> str:
    directions = {
        "always toward zero": abs(end) < abs(start),
        "always away from zero": abs(end) > abs(start),
        "always down": end < start,
        "always up": end > start,
    }
    return next((words for words, holds in directions.items() if holds.all()), "in both directions")
