"""Tests stochastic rounding for bias and for shared random bits.

Given all earlier roundings, each must go away from zero with the chance that its bound allows.
Every test bounds a martingale, so it holds whatever the subject's earlier draws have led to.
spec/precision.md has the derivations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steplaw.judging.roundings import Outcome, Rounding, enough_surprise
from steplaw.judging.symptoms import BIASED, SHARED_BITS, Kind, Symptom
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array
from steplaw.numbers.precision import STOCHASTIC

TILTS = (1 / 32, 1 / 8, 1 / 2, 2)  # each is tried with both signs
SMALLEST_MOVE = -12  # as a power of two of the gap; smaller ones are tested together


@dataclass(frozen=True)
class _Draws:
    """One entry for each cell of each rounding, in the order of steps, parameters and cells."""

    went_away: Array
    least: Array  # the chance of that
    most: Array
    counts: Array  # whether the bound lies between two neighbours, so that there is one draw
    operation: Array
    parameter: Array
    cell: Array
    signs: Array  # of the parameter and of its move, as one number
    size: Array  # of the move, as a power of two of the gap

    @property
    def track(self) -> Array:
        """A number for each cell of each parameter."""
        return np.asarray(self.parameter * (self.cell.max() + 1) + self.cell)

    def symptom(self, kind: Kind, at: int, words: str) -> Symptom:
        operation, parameter, cell = (x[at] for x in (self.operation, self.parameter, self.cell))
        return Symptom(kind, int(operation), int(parameter), int(cell), words=words)


@np.errstate(all="ignore")
def unbiased(roundings: Sequence[Rounding]) -> Outcome:
    draws = _draws(roundings)
    return Outcome(_could_fail(draws), _bias(draws)) if draws else Outcome(False)


@np.errstate(all="ignore")
def independent(roundings: Sequence[Rounding]) -> Outcome:
    """For equal cells whose chance is near one half."""
    if not (draws := _draws(roundings)):
        return Outcome(False)
    correlated, is_plain_to_see = _correlation(draws)
    symptom = correlated if is_plain_to_see else _bias(draws) or _twins(draws) or correlated
    return Outcome(_could_fail(draws), symptom)


def _draws(roundings: Sequence[Rounding]) -> _Draws | None:
    columns = [_of_one(each) for each in roundings if each.contract.update == STOCHASTIC]
    draws = _Draws(*map(np.concatenate, zip(*columns, strict=True))) if columns else None
    return draws if draws and draws.counts.any() else None


def _of_one(rounding: Rounding) -> tuple[Array, ...]:
    fmt, (value, error, may_overflow) = rounding.contract.fmt, rounding.due
    toward, gap = grid.rounded(abs(value), fmt, np.floor), grid.gap_at(value, fmt)
    least, most = ((abs(value) + sign * error - toward) / gap for sign in (-1, 1))
    counts = (least >= 0) & (most <= 1) & (most > 0) & ~may_overflow
    move = np.where(counts, (value - rounding.before) / gap, 1)
    return (
        counts & (abs(rounding.after) > toward),
        np.where(counts, least, 0),
        np.where(counts, most, 0),
        counts,
        np.full(value.size, rounding.operation),
        np.full(value.size, rounding.parameter),
        np.arange(value.size),
        2 * (value > 0) + (move > 0),
        np.clip(np.frexp(move)[1], SMALLEST_MOVE, 1) - SMALLEST_MOVE,
    )


def _could_fail(draws: _Draws) -> bool:
    """Whether a subject that always took the likelier neighbour would be found out."""
    return bool(np.minimum(draws.least, 1 - draws.most).sum() > enough_surprise(draws.cell.size))


def _bias(draws: _Draws) -> Symptom | None:
    """In each set of draws that a fault might single out."""
    steps = draws.operation * (draws.parameter.max() + 1) + draws.parameter
    outward = np.isin(draws.signs, (0, 3)).astype(int)
    partitions = [draws.signs, outward, 2 * draws.size + outward, draws.size, steps, draws.track]
    enough = enough_surprise(2 * len(TILTS) * sum(int(each.max()) + 1 for each in partitions))
    tilted = [
        tilt * draws.went_away - np.log1p(chance * math.expm1(tilt))
        for size in TILTS
        for tilt, chance in ((size, draws.most), (-size, draws.least))
    ]
    for sets in partitions:
        surprise = np.max([np.bincount(sets, each) for each in tilted], axis=0)
        if surprise.max() > enough:
            chosen = np.flatnonzero((sets == surprise.argmax()) & draws.counts)
            due = (draws.least[chosen] + draws.most[chosen]).sum() / 2
            seen = f"{draws.went_away[chosen].sum()} of {chosen.size} roundings like this one"
            words = f"{seen} went away from zero, where about {due:.0f} should"
            return draws.symptom(BIASED, chosen[-1], words)
    return None


def _correlation(draws: _Draws) -> tuple[Symptom | None, bool]:
    """Between each draw and the one a fixed distance before it, at every distance.

    A bias fails this too. So it also tells whether the draws are alike beyond their bias.
    """
    residuals = draws.went_away - (draws.least + draws.most) / 2
    earlier = np.where(draws.counts, 2.0 * draws.went_away - 1, 0)
    sums = abs(_lagged_sums(residuals, earlier))
    uncertain = (draws.most - draws.least).sum() / 2
    chance_alone = math.sqrt(residuals.size * enough_surprise(2 * residuals.size) / 2)
    if not sums.size or sums.max() <= uncertain + chance_alone:
        return None, False
    totals, counts = np.bincount(draws.parameter, earlier), np.bincount(draws.parameter)
    centred = earlier - (totals / np.maximum(counts, 1))[draws.parameter]
    likeness = abs(_lagged_sums(centred, centred))
    at = int(likeness.argmax()) + 1
    words = f"its roundings follow those {_distance(draws, 0, at)}"
    return draws.symptom(SHARED_BITS, at, words), bool(likeness.max() > 2 * chance_alone)


def _lagged_sums(later: Array, earlier: Array) -> Array:
    """Entry n is the sum of later[i] * earlier[i - n - 1]."""
    length = 2 << later.size.bit_length()
    spectrum = np.fft.rfft(later, length) * np.fft.rfft(earlier, length).conj()
    return np.fft.irfft(spectrum, length)[1 : later.size]


def _twins(draws: _Draws) -> Symptom | None:
    """Two cells that go the same way at every step, wherever they lie."""
    tracks = draws.track
    chance = np.where(draws.went_away, draws.most, 1 - draws.least)
    surprise = np.bincount(tracks, -np.log(chance))
    histories = np.zeros((tracks.max() + 1, draws.operation.max() + 1), bool)
    histories[tracks, draws.operation] = draws.went_away
    first_with: dict[bytes, int] = {}
    for track in np.flatnonzero(surprise > enough_surprise(surprise.size**2)).tolist():
        if (twin := first_with.setdefault(histories[track].tobytes(), track)) != track:
            first, second = (int(np.flatnonzero(tracks == each)[-1]) for each in (twin, track))
            words = f"at every step it rounds like the cell {_distance(draws, first, second)}"
            return draws.symptom(SHARED_BITS, second, words)
    return None


def _distance(draws: _Draws, first: int, second: int) -> str:
    steps, parameters, cells = (
        int(each[second] - each[first]) for each in (draws.operation, draws.parameter, draws.cell)
    )
    apart = {"step": steps, "parameter": parameters, "cell": cells}
    words = [f"{n} {unit}{'' if n == 1 else 's'}" for unit, n in apart.items() if n]
    return f"{' and '.join(words)} before"
