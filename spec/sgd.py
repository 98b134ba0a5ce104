"""SGD: the step minimizes a linear model whose slope is a discounted sum of all past slopes."""

from collections.abc import Sequence
from typing import Any

from sympy import Expr, S

from spec.common import regularized, slope_at
from spec.histories import History, Step, Sum, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    discounted_sum,
    exact,
    is_on,
    move,
)


def buffer(slopes: Sequence[Expr], momentum: Real, weight: Real) -> Expr:
    """`momentum_sum`, written out for options that do not change."""
    first, *later = slopes
    return discounted_sum([first, *(exact(weight) * each for each in later)], momentum)


def look_ahead(past: Expr, newest: Expr, momentum: Real) -> Expr:
    """Nesterov's direction: the sum as it will be in a step, if the newest term comes again."""
    return discounted_sum([past, newest], momentum)


def momentum_at(now: Step) -> Expr:
    return now.options.momentum


def has_momentum(now: Step) -> bool:
    """Without it there is no sum, and so nothing to dampen."""
    return is_on(momentum_at(now))


def rates(now: Step) -> tuple[Expr, Expr]:
    """The rate at which a slope enters the momentum, and that at which the momentum is followed."""
    is_inside = has_momentum(now) and now.choices.get("lr") == "in-buffer"
    return (now.options.lr, S.One) if is_inside else (S.One, now.options.lr)


def sample(now: Step) -> Expr:
    return rates(now)[0] * slope_at(now)


def weight(now: Step) -> Expr:
    averages = now.choices.get("momentum") == "averages"
    return (1 - now.options.dampening) * (1 - momentum_at(now) if averages else 1)


def weighted_sample(now: Step) -> Expr:
    """The first counts in full, unless it is dampened as if a step with no slope came before."""
    if now.before.has_begun(momentum_sum) or now.choices.get("first-step") == "dampened":
        return weight(now) * sample(now)
    return sample(now)


momentum_sum = Sum("momentum_buffer", weighted_sample, momentum_at, where=has_momentum)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, momentum_sum)


def direction(now: Step) -> Expr:
    if not has_momentum(now):
        return sample(now)
    if not now.options.nesterov:
        return momentum_sum(now)
    share = weight(now) if now.choices.get("nesterov") == "weighted" else 1
    return look_ahead(momentum_sum(now), share * sample(now), momentum_at(now))


def point(now: Step) -> Point:
    return Point(regularized(now, move(direction(now), rates(now)[1])), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    momentum: Real = 0,
    dampening: Real = 0,
    weight_decay: Real = 0,
    nesterov: bool = False,
    maximize: bool = False,
    choices: Choices = PYTORCH,
) -> list[Point]:
    return unrolled(
        point,
        start,
        gradients,
        choices,
        lr=lr,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
        maximize=maximize,
    )
