"""RMSprop: the metric is the spread of recent slopes, about zero or about their mean."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, S

from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    discounted_sum,
    each_step,
    exact,
    in_slope,
    metric_of,
    move,
    moving_average,
    regularized,
    slope,
    squares,
)


def spread(samples: Sequence[Expr], centre: Expr, discount: Real) -> Expr:
    """The weighted mean of the squared distance from `centre`, the zeros before step 1 included."""
    zeros = exact(discount) ** len(samples) * centre**2
    return zeros + moving_average(squares([sample - centre for sample in samples]), discount)


def trajectory(
    start: Real,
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
) -> list[Point[Expr]]:
    param, slopes, scaled, points = exact(start), [], [], []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        slopes.append(slope(param, gradient, in_slope(weight_decay, choices), maximize))
        # To start at one is to take the samples before step 1 for ±1, and not for 0.
        prior = exact(alpha) ** len(slopes) if choices.get("starts") == "at-one" else S.Zero
        centre, state = S.Zero, {"square_avg": prior + spread(slopes, S.Zero, alpha)}
        if centered:
            centre = state["grad_avg"] = moving_average(slopes, alpha)
        # Each slope enters the momentum in the metric of its own step, and perhaps at its rate.
        inner, outer = (rate, S.One) if choices.get("lr") == "in-buffer" else (S.One, rate)
        metric = metric_of(prior + spread(slopes, centre, alpha), eps, choices)
        scaled.append(inner * slopes[-1] / metric)
        direction = discounted_sum(scaled, momentum)
        if momentum != 0:
            state["momentum_buffer"] = direction
        param = regularized(param, move(direction, outer), rate, weight_decay, choices)
        points.append(Point(param, state))
    return points
