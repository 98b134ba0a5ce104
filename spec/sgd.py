"""SGD: the step minimizes a linear model whose slope is a discounted sum of all past slopes."""

from collections.abc import Sequence

from sympy import Expr

from spec.principles import Point, Rates, Real, discounted_sum, each_step, exact, move, slope


def buffer(slopes: Sequence[Expr], momentum: Real, weight: Real) -> Expr:
    """The first slope counts in full, every later one by `weight`, and all fade with age."""
    first, *later = slopes
    return discounted_sum([first, *(exact(weight) * each for each in later)], momentum)


def look_ahead(past: Expr, newest: Expr, momentum: Real) -> Expr:
    """Nesterov's direction: the sum as it will be in a step, if the newest term comes again."""
    return discounted_sum([past, newest], momentum)


def trajectory(
    start: Real,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    momentum: Real = 0,
    dampening: Real = 0,
    weight_decay: Real = 0,
    nesterov: bool = False,
    maximize: bool = False,
) -> list[Point[Expr]]:
    param, slopes, points = exact(start), [], []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        slopes.append(slope(param, gradient, weight_decay, maximize))
        direction, state = slopes[-1], {}
        if momentum != 0:  # without momentum there is no sum, and so nothing to dampen
            direction = state["momentum_buffer"] = buffer(slopes, momentum, 1 - exact(dampening))
            if nesterov:
                direction = look_ahead(direction, slopes[-1], momentum)
        param += move(direction, rate)
        points.append(Point(param, state))
    return points
