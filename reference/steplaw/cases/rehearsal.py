"""Runs the rule itself on a few cells, for cases whose numbers depend on how it moves."""

from collections.abc import Iterable

import numpy as np

from steplaw.cases.case import Case, Gradient, LaidOut, Step, Values
from steplaw.cases.following import positions
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule


@np.errstate(all="ignore")
def exact_run(rule: Rule, options: Values, start: Array, steps: Iterable[Step]) -> Array:
    """Where one parameter is after each step, in float64."""
    case = Case(options, (LaidOut(start.astype(np.float64)),), tuple(steps))
    return np.array([position.params[0].cells.value for position in positions(rule, case)])


def decay_of(rule: Rule, options: Values) -> float:
    """How far a parameter of 1 moves in a first step whose gradient is zero."""
    one = np.ones((1,) * min(rule.ranks or [1]))
    zero = Gradient(0 * one, previous=0 * one if rule.takes_two_gradients else None)
    return float(abs(exact_run(rule, options, one, [Step((zero,))]).item() - 1))
