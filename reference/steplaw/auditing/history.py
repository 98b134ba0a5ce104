"""Error against bound over a run, kept in bounded memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steplaw.auditing.transition import Transition
from steplaw.auditing.verdict import Comparison, compare
from steplaw.bound.step import PARAM

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAMPLED_CELLS = 128
MOST_STEPS_KEPT = 1024


class Measurement(NamedTuple):
    """The cell that used the largest share of its bound in one step. Above 1, it is wrong."""

    step: int
    error: float
    bound: float
    share: float


@dataclass
class Extreme:
    """The worst cell seen so far, and how many of a parameter's had no bound to be judged by."""

    error: float = 0.0
    bound: float = 0.0
    share: float = 0.0
    unbounded: int = 0

    @np.errstate(all="ignore")
    def include(self, comparison: Comparison) -> None:
        error, bound = comparison.error, comparison.bound
        if comparison.quantity == PARAM:
            self.unbounded += comparison.unbounded
        shares = np.where(error > 0, error / bound, 0.0)
        if shares[at := shares.argmax()] > self.share:
            self.error, self.bound, self.share = (
                float(error[at]),
                float(bound[at]),
                float(shares[at]),
            )

    def merged(self, other: Extreme) -> Extreme:
        worse = other if other.share > self.share else self
        return replace(worse, unbounded=self.unbounded + other.unbounded)


def sample_of(transition: Transition) -> Transition:
    """A copy of a few cells, which holds on to no others."""
    return transition.take(np.arange(0, transition.size, -(-transition.size // SAMPLED_CELLS)))


class History:
    """A sound step may need no bound at all, so a few of its cells are kept to be bounded later."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[int, Extreme, Transition | None]] = {}
        self._added, self._stride = 0, 1
        self._first_wrong: int | None = None

    def add(self, step: int, extreme: Extreme, samples: list[Transition]) -> None:
        if extreme.share > 1 and self._first_wrong is None:
            self._first_wrong = self._added
        if self._keeps(self._added):
            sample = samples[len(self._kept) % len(samples)] if samples else None
            self._kept[self._added] = step, extreme, sample
        self._added += 1
        if len(self._kept) > MOST_STEPS_KEPT:
            self._stride *= 2
            self._kept = {n: entry for n, entry in self._kept.items() if self._keeps(n)}

    def measurements(self) -> list[Measurement]:
        measured = []
        for step, extreme, sample in self._kept.values():
            worst = replace(extreme)
            if sample:
                for comparison in compare(sample, np.arange(sample.size)):
                    worst.include(comparison)
            measured.append(Measurement(step, worst.error, worst.bound, worst.share))
        return measured

    def _keeps(self, number: int) -> bool:
        return number % self._stride == 0 or number == self._first_wrong


def plot(measurements: list[Measurement], wrong_step: int | None) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    sizes, shares = figure.subplots(2, sharex=True)
    steps = [each.step for each in measurements]
    for axes, name in ((sizes, "bound"), (sizes, "error"), (shares, "share")):
        # A logarithmic axis has no place for an exact result, or for a NaN's infinite error.
        values = [getattr(each, name) for each in measurements]
        axes.plot(steps, [v if 0 < v < math.inf else math.nan for v in values], ".-", label=name)
    shares.axhline(1, color="black", linewidth=1)
    if wrong_step is not None:
        for axes in (sizes, shares):
            axes.axvline(wrong_step, color="red", linestyle=":", label="first wrong step")
    sizes.set(yscale="log", ylabel="in the worst cell")
    shares.set(yscale="log", ylabel="error / bound", xlabel="step")
    sizes.legend()
    return figure
