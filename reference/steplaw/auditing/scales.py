"""Some optimizers keep a moving average at another scale, and take the very same steps."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from steplaw.auditing.transition import Transition
from steplaw.auditing.verdict import compare
from steplaw.bound.step import PARAM
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.options import Options
from steplaw.rules.rule import Rule
from steplaw.rules.step import State, Stepped

SAMPLED_CELLS = 256  # a whole number of any code's blocks


class Scale(NamedTuple):
    """The rule's state, divided by 1 - rate^t if it is bias-corrected, or else by 1 - rate."""

    state: str
    rate: str
    is_corrected: bool

    def divisor(self, ar: Arithmetic[N], o: Options, t: int) -> N:
        wide = ar.of_schedules  # it is one number for a whole tensor
        rate = wide.decay_rate(wide.option(getattr(o, self.rate)))
        return ar.converted(wide.one - (wide.power(rate, t) if self.is_corrected else rate))

    def __str__(self) -> str:
        return f"{self.state} is kept divided by 1 - {self.rate}{'^t' if self.is_corrected else ''}"


Scales: TypeAlias = tuple[Scale, ...]


@cache
def rescaled(rule: Rule, scales: Scales) -> Rule:
    """The same rule, on state at these scales."""

    def step(ar: Arithmetic[N], o: Options, p: N, g: N, state: State[N], t: int) -> Stepped[N]:
        read = {
            s.state: state[s.state] * s.divisor(ar, o, t - 1) for s in scales if s.state in state
        }
        stepped = rule.step(ar, o, p, g, {**state, **read}, t)
        new = stepped.state
        kept = {s.state: new[s.state] / s.divisor(ar, o, t) for s in scales if s.state in new}
        return replace(stepped, state={**new, **kept})

    return rule.altered(step) if scales else rule


def at_scales(t: Transition, rule: Rule, scales: Scales) -> Transition:
    if t.grad is None:
        return t
    return replace(t, setting=replace(t.setting, rule=rescaled(rule, scales), fast=None))


def fitted(t: Transition, cell: int, rule: Rule, scales: Scales) -> Scales:
    """Those under which the state is right in most cells near this one, if any are better."""
    start = cell - cell % SAMPLED_CELLS
    cells = np.arange(start, min(start + SAMPLED_CELLS, t.size))

    def wrong_cells(scales: Scales, name: str) -> tuple[int, int]:
        comparisons = compare(at_scales(t, rule, scales), cells)
        wrong = {c.quantity: int(np.sum(c.wrong)) for c in comparisons}
        unjudged = any(c.unbounded for c in comparisons if c.quantity == name)
        return cells.size if unjudged else wrong.get(name, 0), wrong[PARAM]

    rates = [option.name for option in rule.options if option.decay_rate]
    for name in rule.cell_state:
        others = tuple(each for each in scales if each.state != name)
        new = [Scale(name, rate, is_corrected) for rate in rates for is_corrected in (True, False)]
        candidates = [scales, *((*others, each) for each in new)]
        scores = [wrong_cells(each, name) for each in candidates]
        if 2 * min(scores)[0] < cells.size:
            scales = candidates[scores.index(min(scores))]
    return scales
