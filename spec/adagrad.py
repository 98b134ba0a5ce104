"""AdaGrad: the metric of a cell is the length of the vector of all its past slopes."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, S

from spec.common import regularized, slope_at, squared_slope
from spec.histories import Clock, History, Step, Sum, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    metric_of,
    move,
)


def initial_value(now: Step) -> Expr:
    return now.options.initial_accumulator_value


sum_of_squares = Sum("sum", squared_slope, start=initial_value)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, sum_of_squares)


def point(now: Step) -> Point:
    o = now.options
    stiffening = 1 + S(now.before.count) * o.lr_decay  # each past step makes moving dearer
    metric = metric_of(sum_of_squares(now), o.eps, now.choices)
    return Point(regularized(now, move(slope_at(now), o.lr / stiffening, metric)), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    lr_decay: Real = 0,
    weight_decay: Real = 0,
    initial_accumulator_value: Real = 0,
    eps: Real = Fraction(1, 10**10),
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
        lr_decay=lr_decay,
        weight_decay=weight_decay,
        initial_accumulator_value=initial_accumulator_value,
        eps=eps,
        maximize=maximize,
    )
