"""SGD: the step minimizes a linear model whose slope is a discounted sum of all past slopes."""

from collections.abc import Sequence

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
    move,
    regularized,
    slope,
)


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
    choices: Choices = PYTORCH,
) -> list[Point[Expr]]:
    param, terms, points = exact(start), [], []
    weight = 1 - exact(dampening)
    if choices.get("momentum") == "averages":
        weight *= 1 - exact(momentum)
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        inner, outer = (rate, S.One) if choices.get("lr") == "in-buffer" else (S.One, rate)
        terms.append(inner * slope(param, gradient, in_slope(weight_decay, choices), maximize))
        direction, state = terms[-1], {}
        if momentum != 0:  # without momentum there is no sum, and so nothing to dampen
            # To dampen the first step too is to have taken a step with no slope before it.
            past = [S.Zero, *terms] if choices.get("first-step") == "dampened" else terms
            direction = state["momentum_buffer"] = buffer(past, momentum, weight)
            if nesterov:
                again = weight * terms[-1] if choices.get("nesterov") == "weighted" else terms[-1]
                direction = look_ahead(direction, again, momentum)
        param = regularized(param, move(direction, outer), rate, weight_decay, choices)
        points.append(Point(param, state))
    return points
