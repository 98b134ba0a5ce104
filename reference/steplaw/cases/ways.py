"""The ways in which a parameter moves, each alone, and scaled to a share of its last place."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steplaw.cases.builder import Builder, Switches, labelled
from steplaw.cases.case import Step, Values
from steplaw.cases.rehearsal import decay_of, exact_run
from steplaw.numbers.arrays import Array

SMALL_RATE = 2.0**-8  # a parameter whose last place is far larger still fits in float16
DECAY_IN_ROUNDOFFS = 1 / 8  # so that a narrow `1 - lr * weight_decay` is 1
MIDDLE = 1.5  # of a binade, so that a run of small moves stays within it


@dataclass(frozen=True)
class Way:
    label: str
    options: Values
    period: int | None = 1  # of the steps that have a gradient; at the others it is zero
    about: Switches = ()

    def steps(self, b: Builder, grads: list[Array], count: int) -> list[Step]:
        given, zeros = b.step(grads), b.step(map(np.zeros_like, grads))
        return [given if self.period and n % self.period == 0 else zeros for n in range(count)]


def gradient_way(b: Builder) -> Way:
    return Way(labelled((), "gradient"), _slowed(b, b.dyadic_options(())))


def decay_ways(b: Builder) -> Iterator[Way]:
    for name in _decays(b):
        options = _slowed(b, b.dyadic_options((name,)))
        yield Way(labelled((name,), "decay"), options, period=None, about=(name,))


def momentum_ways(b: Builder) -> Iterator[Way]:
    """Between gradients, the state alone moves the parameter."""
    decays = _decays(b)
    for on in dict.fromkeys(tuple(n for n in each if n not in decays) for each in b.richest):
        if b.rule.cell_state and on in b.combinations:
            yield Way(labelled(on, "momentum"), _slowed(b, b.realistic_options(on)), period=12)


def all_ways_at_once(b: Builder) -> Way:
    return Way(labelled(b.richest[0], "together"), _slowed(b, b.dyadic_options(b.richest[0])))


def every_way(b: Builder) -> list[Way]:
    return [gradient_way(b), *decay_ways(b), *momentum_ways(b), all_ways_at_once(b)]


def graded_cells(b: Builder, shares: object) -> tuple[Array, Array]:
    """Parameters in which a move of the small rate is each share of a gap, and their gradients.

    Each share comes with both signs of both.
    """
    sizes = MIDDLE * SMALL_RATE / (2 * b.fmt.unit_roundoff * np.asarray(shares))
    params = np.outer(sizes, [1, 1, -1, -1]).reshape(-1)
    return b.cast(params), b.cast(np.resize([1, -1], params.size))


def at_one_share(b: Builder, share: float, steps: int, gap: float = 0) -> tuple[Way, float]:
    """A way, and a parameter, which a gradient of -1 moves by about that share of a gap."""
    way, rate = gradient_way(b), b.rule.rate.name
    one = np.ones((1,) * min(b.rule.ranks or [1]))
    places = exact_run(b.rule, way.options, 0 * one, way.steps(b, [-one], min(steps, 8)))
    move = float(np.median(abs(np.diff(places[:, 0], prepend=0)))) or SMALL_RATE
    gap = gap or 2.0 ** round(np.log2(SMALL_RATE / share))
    options = {**way.options, rate: way.options[rate] * share * gap / move}
    return Way(way.label, options), MIDDLE * gap / (2 * b.fmt.unit_roundoff)


def _decays(b: Builder) -> list[str]:
    alone = (on for on in b.combinations if len(on) == 1 and not b.rule.option(*on).is_flag)
    return [name for (name,) in alone if decay_of(b.rule, b.dyadic_options((name,))) > 0]


def _slowed(b: Builder, options: Values) -> Values:
    rate = b.rule.rate
    slowed = {**options, rate.name: SMALL_RATE * rate.dyadic[0]}
    for name in (each for each in _decays(b) if options[each]):
        # From a small value, since a decay that joins a normalized gradient is not linear.
        trial = {**b.dyadic_options(()), rate.name: slowed[rate.name], name: 2.0**-10}
        due = DECAY_IN_ROUNDOFFS * b.fmt.unit_roundoff
        slowed[name] = 2.0 ** round(np.log2(trial[name] * due / decay_of(b.rule, trial)))
    return slowed
