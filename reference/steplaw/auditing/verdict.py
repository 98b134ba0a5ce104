"""Asks the oracle's judge about one step of some cells. Nothing here knows PyTorch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steplaw.auditing.clearing import suspects
from steplaw.auditing.transition import PARAM, Setting, Transition, ranges_of
from steplaw.numbers.arrays import Array
from steplaw.oracle.judging.allowed import Allowed, Answer, resolution_of
from steplaw.oracle.judging.model import BLOCK
from steplaw.oracle.judging.ranges import flat

__all__ = ["PARAM", "Setting", "Transition"]


class Comparison(NamedTuple):
    """One quantity in some cells."""

    quantity: str
    cells: Array
    expected: Array
    got: Array
    error: Array
    bound: Array
    answers: Array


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


@np.errstate(all="ignore")
def compare_small_state(t: Transition) -> list[Comparison]:
    """Beside a parameter that is lost, any state will do."""
    if not t.small_after or t.grad is None:
        return []
    t = t if t.shape is not None else t.take(slice(1))
    if not np.isfinite(t.after[PARAM]).all():
        return []
    ranges, comparisons = ranges_of(t), []
    for name, seen in t.small_after.items():
        if (known := ranges.get(name)) and known.value.size == (got := seen.reshape(-1)).size:
            answers, error = Allowed.of(known).answers(got), np.nan_to_num(abs(got - known.value))
            cells = np.arange(got.size)
            comparisons.append(
                Comparison(name, cells, known.value, got, error, known.error, answers)
            )
    return comparisons


@np.errstate(all="ignore")
def compare(transition: Transition, cells: Array) -> list[Comparison]:
    """The error and the bound of each quantity in these cells."""
    t = transition.take(cells)
    # State that has overflowed is no poison: dividing by it may give 0 or NaN, both legally.
    inputs = list(t.before.values()) if t.grad is None else [t.before[PARAM], t.grad]
    poisoned = ~np.all([np.isfinite(each) for each in inputs], axis=0)
    finite_options = bool(np.isfinite(list(t.setting.values.values())).all())
    poisoned |= not finite_options
    dead = ~np.isfinite(t.after[PARAM])
    comparisons = []
    ranges = {n: x for n, x in ranges_of(t).items() if n not in t.setting.rule.small_state}
    ranges[PARAM] = t.storing.visible(ranges[PARAM])
    for name, known in ranges.items():
        got = t.after[name].astype(np.float64) if name in t.after else np.full(t.size, np.nan)
        answers = Allowed.of(known, poisoned, finite_options).answers(got)
        if name != PARAM:
            answers[dead] = Answer.ALLOWED  # beside a parameter that is lost, any state will do
        value, is_wrong = np.broadcast_to(known.value, t.size), answers == Answer.NOT_ALLOWED
        is_finite = np.isfinite(got) & np.isfinite(value) & ((name == PARAM) | ~dead)
        error = np.where(is_finite, abs(got - value), np.where(is_wrong, np.inf, 0.0))
        bound = np.where(is_wrong & ~np.isfinite(value), 0.0, known.error)
        comparisons.append(Comparison(name, cells, value, got, error, bound, answers))
    return comparisons


@np.errstate(all="ignore")
def resolution(transition: Transition) -> float:
    """That of the first cells which have one. A cell that has rightly stood still has none."""
    for _, block in transition.blocks():
        cells = np.flatnonzero(block.before[PARAM] != block.after[PARAM])
        if cells.size:
            moved = block.take(cells[:: -(-cells.size // BLOCK)])
            finest = resolution_of(
                ranges_of(moved)[PARAM], flat(moved.before[PARAM]), moved.storing
            )
            if finest < 1:
                return finest
    return math.inf
