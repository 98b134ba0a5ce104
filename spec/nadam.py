"""NAdam: Adam's metric, and the mean slope as it will be a step later, under a rising momentum."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, Rational, S, sqrt

from spec.common import (
    beta1,
    beta2,
    mean,
    mean_square,
    regularized,
    slope_at,
)
from spec.histories import (
    Average,
    Clock,
    History,
    Step,
    one,
    remembered,
    unrolled,
)
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    move,
    total_weight,
)
from spec.sgd import look_ahead


def schedule(limit: Real, momentum_decay: Real, step: Any) -> Expr:
    """It starts from half its limit, and the gap shrinks by 4% in 1 / momentum_decay steps."""
    gap, kept = exact(limit) / 2, Rational(96, 100)
    return exact(limit) - gap * kept ** (S(step) * exact(momentum_decay))


def rises(history: History) -> bool:
    return history.choices.get("schedule", "rising") == "rising"


def momentum(now: Step, ahead: int = 0) -> Expr:
    if not rises(now):
        return beta1(now)
    return schedule(beta1(now), now.options.momentum_decay, now.count + ahead)


# What the real samples of an average weigh together, if its momentum changes at each step.
rising_weight = Average("weight", one, momentum, is_shared=True)


def state(history: History) -> dict[str, Expr]:
    means = remembered(history, mean, mean_square)
    if rises(history) and history.has_begun(rising_weight):
        return {**means, "mu_product": 1 - rising_weight(history)}  # the zeros weigh the rest
    return means


def point(now: Step) -> Point:
    """The mean itself fades by beta1, whatever the schedule."""
    weight = rising_weight(now) if rises(now) else total_weight(beta1(now), now.count)
    next_momentum = momentum(now, ahead=1)
    next_weight = look_ahead(weight, 1 - next_momentum, next_momentum)
    past = mean(now) / (weight if now.choices.get("schedule") == "one-correction" else next_weight)
    newest = (1 - momentum(now)) * slope_at(now) / weight
    metric = sqrt(mean_square(now) / total_weight(beta2(now), now.count)) + now.options.eps
    change = move(look_ahead(past, newest, next_momentum), now.options.lr, metric)
    return Point(regularized(now, change), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    momentum_decay: Real = Fraction(4, 1000),
    decoupled_weight_decay: bool = False,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Clock | None = None,
) -> list[Point]:
    return unrolled(
        point,
        start,
        gradients,
        choices,
        clock,
        lr=lr,
        betas=betas,
        eps=eps,
        weight_decay=weight_decay,
        momentum_decay=momentum_decay,
        decoupled_weight_decay=decoupled_weight_decay,
        maximize=maximize,
    )
