"""Adam and AdamW: the slope is a weighted mean, and the metric a weighted root mean square."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from sympy import Expr, Max, S, sqrt

from spec.principles import (
    Point,
    Rates,
    Real,
    each_step,
    exact,
    move,
    moving_average,
    slope,
    squares,
)


def total_weight(discount: Real, steps: int) -> Expr:
    """What the real samples weigh together. Dividing by it is the bias correction."""
    return moving_average([S.One] * steps, discount)


def trajectory(
    start: Real,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    amsgrad: bool = False,
    maximize: bool = False,
    decoupled: bool = False,
) -> list[Point[Expr]]:
    param, slopes, mean_squares, points = exact(start), [], [], []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        slopes.append(slope(param, gradient, 0 if decoupled else weight_decay, maximize))
        mean = moving_average(slopes, betas[0])
        mean_squares.append(mean_square := moving_average(squares(slopes), betas[1]))
        state = {"exp_avg": mean, "exp_avg_sq": mean_square}
        if amsgrad:
            mean_square = state["max_exp_avg_sq"] = Max(*mean_squares)
        metric = sqrt(mean_square / total_weight(betas[1], len(slopes))) + exact(eps)
        if decoupled:  # the regularizer takes a plain step of its own, outside the metric
            param += move(slope(param, 0, weight_decay), rate)
        param += move(mean / total_weight(betas[0], len(slopes)), rate, metric)
        points.append(Point(param, state))
    return points


adamw_trajectory = partial(trajectory, weight_decay=Fraction(1, 100), decoupled=True)
