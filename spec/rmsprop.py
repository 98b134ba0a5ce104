"""RMSprop: the metric is the spread of recent slopes, about zero or about their mean."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, S

from spec.common import regularized, slope_at, squared_slope
from spec.histories import Average, Clock, History, Step, Sum, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    metric_of,
    move,
    moving_average,
    squares,
)
from spec.sgd import has_momentum, momentum_at, rates


def spread(samples: Sequence[Expr], centre: Expr, discount: Real) -> Expr:
    """The weighted mean of the squared distance from `centre`, the zeros before step 1 included."""
    zeros = exact(discount) ** len(samples) * centre**2
    return zeros + moving_average(squares([sample - centre for sample in samples]), discount)


def alpha_at(now: Step) -> Expr:
    return now.options.alpha


def prior(now: Step) -> Expr:
    """To start at one is to take the samples before step 1 for ±1, and not for 0."""
    return S.One if now.choices.get("starts") == "at-one" else S.Zero


def is_centered(now: Step) -> bool:
    return bool(now.options.centered)


mean_square = Average("square_avg", squared_slope, alpha_at, start=prior)
mean = Average("grad_avg", slope_at, alpha_at, where=is_centered)


def scaled_slope(now: Step) -> Expr:
    """Each slope enters the momentum in the metric of its own step, and perhaps at its rate."""
    centre = mean(now) if is_centered(now) else S.Zero
    variance = mean_square(now) - centre**2  # the spread about the centre
    return rates(now)[0] * slope_at(now) / metric_of(variance, now.options.eps, now.choices)


momentum_sum = Sum("momentum_buffer", scaled_slope, momentum_at, where=has_momentum)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, mean_square, mean, momentum_sum)


def point(now: Step) -> Point:
    direction = momentum_sum(now) if has_momentum(now) else scaled_slope(now)
    return Point(regularized(now, move(direction, rates(now)[1])), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    alpha: Real = Fraction(99, 100),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    momentum: Real = 0,
    centered: bool = False,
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
        alpha=alpha,
        eps=eps,
        weight_decay=weight_decay,
        momentum=momentum,
        centered=centered,
        maximize=maximize,
    )
