"""Judges the move of a dense matrix as a whole, for a rule with matrix products."""

import math
from typing import NamedTuple

import numpy as np

from steplaw.auditing.transition import Transition
from steplaw.bound.first_order import (
    NoAllowanceError,
    Tape,
    Traced,
    TracingArithmetic,
    deviations_at,
)
from steplaw.bound.step import PARAM
from steplaw.numbers.arrays import Array
from steplaw.numbers.grid import gap_at
from steplaw.rules.options import lift

FALSE_ALARM = 1e-9  # the chance of one in a whole audit of an optimizer
SHORTEST_REHEARSED_SIDE = 16  # in a smaller matrix, one rehearsal may be far from typical


class Projection(NamedTuple):
    """All are shares of the rule's exact move."""

    along: float  # the move's projection on it, which should be 1
    allowed_along: float
    distance: float  # between the two moves
    allowed_distance: float

    @property
    def resolution(self) -> float:
        return 2 * self.allowed_along  # rounding may hide as much as it may add

    @property
    def wrong(self) -> str | None:
        if not abs(self.along - 1) <= self.allowed_along:
            seen = f"its move goes {self.along:.3g} times as far as the rule's"
            return f"{seen}, where rounding explains 1 ± {self.allowed_along:.2g}"
        if self.distance > self.allowed_distance:
            seen = f"its move differs from the rule's by {self.distance:.3g} times that one's norm"
            return f"{seen}, where rounding explains {self.allowed_distance:.2g}"
        return None


@np.errstate(all="ignore")
def projection_of(t: Transition, number: int) -> Projection | None:
    """`number` counts these tests from 1, so that their chances add up to `FALSE_ALARM`."""
    chance = FALSE_ALARM * 3 / (math.pi * number) ** 2
    before, got = (_shaped(t, each[PARAM]) for each in (t.before, t.after))
    try:
        result = _stepped(t, tape := Tape())
        move = result.value - before
        allowed = tape.allowance(result, move).at_chance(chance)
        rehearsal = _stepped(t, Tape(np.random.default_rng(number))).value - result.value
    except NoAllowanceError:
        return None
    of_store = gap_at(result.value, t.contract.fmt) * (1 + t.may_hide_parameter)
    allowed, length = allowed + np.vdot(of_store, abs(move)), np.linalg.norm(move)
    if not np.isfinite(allowed / length):
        return None
    apart = deviations_at(chance) * np.linalg.norm(rehearsal) + np.linalg.norm(of_store)
    is_rehearsed = (
        min(len(move), move.size // len(move), *move.shape[-2:]) >= SHORTEST_REHEARSED_SIDE
    )
    return Projection(
        along=float(np.vdot(got - before, move) / length**2),
        allowed_along=float(allowed / length**2),
        distance=float(np.linalg.norm(got - result.value) / length),
        allowed_distance=float((apart + allowed / length) / length) if is_rehearsed else math.inf,
    )


def _shaped(t: Transition, cells: Array) -> Array:
    return np.asarray(cells, np.float64).reshape(t.shape or -1)


def _stepped(t: Transition, tape: Tape) -> Traced:
    assert t.grad is not None
    rule, ar = t.setting.rule, TracingArithmetic(t.contract.ar.fmt, tape)
    values = rule.resolved(t.setting.values, t.contract.fmt)
    state = {name: Traced(ar, _shaped(t, x)) for name, x in t.before.items() if name != PARAM}
    state |= {name: Traced(ar, x) for name, x in t.small_before.items()}
    p = Traced(ar, _shaped(t, t.before[PARAM]), is_parameter=True)
    g = Traced(ar, _shaped(t, t.grad) / t.grad_scale)
    options = lift(rule.options_type, values, ar.scalar, rule.chosen)
    result: Traced = rule.step(ar, options, p, g, state, t.steps + 1).param
    return result
