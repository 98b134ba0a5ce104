"""Adamax: the metric is the maximum norm of the past slopes, each discounted by its age."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, S

from spec.histories import Visit, Written, count_of, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    largest,
    move,
    moving_average,
    regularized,
    total_weight,
)


def discounted_maximum(sizes: Sequence[Expr], discount: Real) -> Expr:
    """Over an endless past, in which all earlier sizes are 0."""
    return largest(S.Zero, *(exact(discount) ** age * x for age, x in enumerate(reversed(sizes))))


def trajectory(
    start: Real | Written,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Sequence[int] = (),
) -> list[Point[Expr]]:
    # eps lengthens each sample, and fades with it, or it lengthens the metric.
    inner, outer = (0, exact(eps)) if choices.get("eps") == "outside" else (exact(eps), 0)

    def point(history: Sequence[Visit[Expr]]) -> Point[Expr]:
        now, slopes = history[-1], slopes_of(history, weight_decay, choices, maximize)
        mean, weight = moving_average(slopes, betas[0]), S.One
        if choices.get("correction") != "none":
            weight = total_weight(betas[0], count_of(history, choices, clock))
        norm = discounted_maximum([abs(each) + inner for each in slopes], betas[1])
        change = move(mean / weight, now.rate, norm + outer)
        param = regularized(now.param, change, now.rate, weight_decay, choices)
        return Point(param, {"exp_avg": mean, "exp_inf": norm})

    return unrolled(point, start, gradients, lr)
