"""Asks the oracle's judge about one step of some cells. Nothing here knows PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from steplaw.auditing.clearing import suspects
from steplaw.auditing.transition import Transition, bounds_of
from steplaw.bound import step
from steplaw.bound.allowed import resolutions_under
from steplaw.bound.ranges import flat
from steplaw.bound.step import BLOCK, PARAM
from steplaw.numbers.arrays import Array

LOOKED_AT, BOUNDED = 2048, 16  # cells of a parameter, for its resolution


class Comparison(NamedTuple):
    """One quantity in some cells."""

    quantity: str
    cells: Array
    expected: Array
    got: Array
    error: Array
    bound: Array
    wrong: Array

    @property
    def unbounded(self) -> int:
        """The cells in which any value would have passed."""
        return int(np.sum(~self.wrong & ~np.isfinite(self.expected + self.bound)))


def judge(transition: Transition) -> Iterator[Comparison]:
    """Bounds only the cells that the fast path does not clear, in ascending order."""
    waiting = np.empty(0, np.intp)  # a few cells cost nearly as much as a whole block of them
    for cells in suspects(transition):
        waiting = np.concatenate([waiting, cells])
        while waiting.size >= BLOCK:
            yield from compare(transition, waiting[:BLOCK])
            waiting = waiting[BLOCK:]
    if waiting.size:
        yield from compare(transition, waiting)


def compare_small_state(t: Transition) -> list[Comparison]:
    if not t.small_after or t.grad is None:
        return []
    t = t if t.shape is not None else t.take(slice(1))
    return _compared(t, t.small_after, None)[1:]


def compare(transition: Transition, cells: Array) -> list[Comparison]:
    """The parameter and the state in these cells. State that is missing reads as NaN."""
    t = transition.take(cells)
    missing = dict.fromkeys(t.setting.rule.cell_state, np.full(t.size, np.nan))
    return _compared(t, {**missing, **t.after}, cells)


@np.errstate(all="ignore")
def _compared(t: Transition, state: Mapping[str, Array], cells: Array | None) -> list[Comparison]:
    comparisons, is_alive = [], np.isfinite(t.after[PARAM])
    for name, (value, bound, _), got, wrong in step.compare(bounds_of(t), t.after[PARAM], state):
        is_judged = np.isfinite(got - value) & (name == PARAM or cells is None or is_alive)
        error = np.where(is_judged, abs(got - value), np.where(wrong, np.inf, 0.0))
        bound = np.where(wrong & ~np.isfinite(value), 0.0, bound)
        numbers = np.arange(got.size) if cells is None else cells
        comparisons.append(
            Comparison(name, numbers, np.broadcast_to(value, got.shape), got, error, bound, wrong)
        )
    return comparisons


@np.errstate(all="ignore")
def resolutions(transition: Transition, spans: Sequence[slice]) -> list[float]:
    """For each span: from a few cells that have moved far for their size, and some others."""
    samples = [np.arange(x.start, x.stop, -(-(x.stop - x.start) // LOOKED_AT)) for x in spans]
    t = transition.take(np.concatenate(samples))
    before = flat(t.before[PARAM])
    stillness = np.nan_to_num(abs(before) / abs(flat(t.after[PARAM]) - before), nan=np.inf)
    starts, picked = np.cumsum([0, *map(len, samples)]), []
    for start, end in pairwise(starts):
        farthest = np.argsort(stillness[start:end])[:BOUNDED]
        picked.append(start + np.union1d(farthest, np.arange(min(BOUNDED, end - start))))
    t = t.take(np.concatenate(picked))
    shares = resolutions_under(bounds_of(t).param, flat(t.before[PARAM]), t.contract)
    return list(np.minimum.reduceat(shares, np.cumsum([0, *map(len, picked[:-1])])).tolist())
