"""Lion: steepest descent in the maximum norm, along a slope that remembers the past."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, Piecewise

from spec.histories import Visit, Written, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    discounted_sum,
    exact,
    moving_average,
    regularized,
)


def steepest(direction: Expr, radius: Expr) -> Expr:
    """A linear model is lowest at the downhill end of [-radius, radius]. A flat one stays put."""
    return Piecewise((-radius, direction > 0), (radius, direction < 0), (0, True))


def trajectory(
    start: Real | Written,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(99, 100)),
    weight_decay: Real = 0,
    choices: Choices = PYTORCH,
) -> list[Point[Expr]]:
    choices = {"decay": "decoupled", **choices}

    def point(history: Sequence[Visit[Expr]]) -> Point[Expr]:
        now, slopes = history[-1], slopes_of(history, weight_decay, choices)
        # The past has faded by beta2, but it gives way to the newest slope by beta1.
        past = moving_average(slopes[:-1], betas[1])
        direction = discounted_sum([past, (1 - exact(betas[0])) * slopes[-1]], betas[0])
        change = steepest(direction, now.rate)
        param = regularized(now.param, change, now.rate, weight_decay, choices)
        return Point(param, {"exp_avg": moving_average(slopes, betas[1])})

    return unrolled(point, start, gradients, lr)
