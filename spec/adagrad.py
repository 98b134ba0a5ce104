"""AdaGrad: the metric of a cell is the length of the vector of all its past slopes."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Add, Expr, sqrt

from spec.principles import Point, Rates, Real, each_step, exact, move, slope, squares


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
) -> list[Point[Expr]]:
    param, points = exact(start), []
    slopes: list[Expr] = []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        stiffening = 1 + len(slopes) * exact(lr_decay)  # each past step makes moving dearer
        slopes.append(slope(param, gradient, weight_decay, maximize))
        total = Add(exact(initial_accumulator_value), *squares(slopes))
        param += move(slopes[-1], rate / stiffening, sqrt(total) + exact(eps))
        points.append(Point(param, {"sum": total}))
    return points
