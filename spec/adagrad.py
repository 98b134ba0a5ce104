"""AdaGrad: the metric of a cell is the length of the vector of all its past slopes."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Add, Expr

from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    each_step,
    exact,
    in_slope,
    metric_of,
    move,
    regularized,
    slope,
    squares,
)


def trajectory(
    start: Real,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    lr_decay: Real = 0,
    weight_decay: Real = 0,
    initial_accumulator_value: Real = 0,
    eps: Real = Fraction(1, 10**10),
    maximize: bool = False,
    choices: Choices = PYTORCH,
) -> list[Point[Expr]]:
    param, points = exact(start), []
    slopes: list[Expr] = []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        stiffening = 1 + len(slopes) * exact(lr_decay)  # each past step makes moving dearer
        slopes.append(slope(param, gradient, in_slope(weight_decay, choices), maximize))
        total = Add(exact(initial_accumulator_value), *squares(slopes))
        change = move(slopes[-1], rate / stiffening, metric_of(total, eps, choices))
        param = regularized(param, change, rate, weight_decay, choices)
        points.append(Point(param, {"sum": total}))
    return points
