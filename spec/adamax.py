"""Adamax: the metric is the maximum norm of the past slopes, each discounted by its age."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, S

from spec.common import (
    beta1,
    beta2,
    mean,
    regularized,
    slope_at,
)
from spec.histories import Clock, History, Maximum, Step, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    move,
    total_weight,
)


def lengthenings(now: Step) -> tuple[Expr, Expr]:
    """eps lengthens each sample, and fades with it, or it lengthens the metric."""
    eps = now.options.eps
    return (S.Zero, eps) if now.choices.get("eps") == "outside" else (eps, S.Zero)


def size(now: Step) -> Expr:
    return abs(slope_at(now)) + lengthenings(now)[0]


norm = Maximum("exp_inf", size, beta2)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, mean, norm)


def point(now: Step) -> Point:
    weight = S.One
    if now.choices.get("correction") != "none":
        weight = total_weight(beta1(now), now.count)
    change = move(mean(now) / weight, now.options.lr, norm(now) + lengthenings(now)[1])
    return Point(regularized(now, change), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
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
        betas=betas,
        eps=eps,
        weight_decay=weight_decay,
        maximize=maximize,
    )
