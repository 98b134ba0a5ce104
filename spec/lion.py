"""Lion: steepest descent in the maximum norm, along a slope that remembers the past."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, Piecewise

from spec.common import beta1, beta2, regularized, slope_at
from spec.histories import Average, History, Step, remembered, unrolled, with_defaults
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    discounted_sum,
)


def steepest(direction: Expr, radius: Expr) -> Expr:
    """A linear model is lowest at the downhill end of [-radius, radius]. A flat one stays put."""
    return Piecewise((-radius, direction > 0), (radius, direction < 0), (0, True))


mean = Average("exp_avg", slope_at, beta2)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, mean)


def point(now: Step) -> Point:
    # The past has faded by beta2, but it gives way to the newest slope by beta1.
    direction = discounted_sum([mean(now.before), (1 - beta1(now)) * slope_at(now)], beta1(now))
    return Point(regularized(now, steepest(direction, now.options.lr)), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(99, 100)),
    weight_decay: Real = 0,
    choices: Choices = PYTORCH,
) -> list[Point]:
    choices = with_defaults(choices, decay="decoupled")
    return unrolled(point, start, gradients, choices, lr=lr, betas=betas, weight_decay=weight_decay)
