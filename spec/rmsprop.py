"""RMSprop: the metric is the spread of recent slopes, about zero or about their mean."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, S, sqrt

from spec.principles import (
    Point,
    Rates,
    Real,
    discounted_sum,
    each_step,
    exact,
    move,
    moving_average,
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
) -> list[Point[Expr]]:
    param, slopes, scaled, points = exact(start), [], [], []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        slopes.append(slope(param, gradient, weight_decay, maximize))
        centre, state = S.Zero, {"square_avg": spread(slopes, S.Zero, alpha)}
        if centered:
            centre = state["grad_avg"] = moving_average(slopes, alpha)
        # Each slope enters the momentum in the metric of its own step.
        scaled.append(slopes[-1] / (sqrt(spread(slopes, centre, alpha)) + exact(eps)))
        direction = discounted_sum(scaled, momentum)
        if momentum != 0:
            state["momentum_buffer"] = direction
        param += move(direction, rate)
        points.append(Point(param, state))
    return points
