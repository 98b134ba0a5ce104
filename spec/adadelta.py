"""Adadelta: Newton's metric is a slope over a move, and each is taken at its recent size."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, S, sqrt

from spec.common import regularized, slope_at, squared_slope
from spec.histories import Average, Clock, History, Step, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    move,
)


def rho_at(now: Step) -> Expr:
    return now.options.rho


def unit_move(now: Step) -> Expr:
    """At a rate of 1: lr never enters the metric."""
    slopes = sqrt(mean_square(now) + now.options.eps)
    moves = sqrt(mean_squared_move(now.before) + now.options.eps)
    return move(slope_at(now), S.One, slopes / moves)


def squared_move(now: Step) -> Expr:
    return unit_move(now) ** 2


mean_square = Average("square_avg", squared_slope, rho_at)
mean_squared_move = Average("acc_delta", squared_move, rho_at)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, mean_square, mean_squared_move)


def point(now: Step) -> Point:
    return Point(regularized(now, now.options.lr * unit_move(now)), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    rho: Real = Fraction(9, 10),
    eps: Real = Fraction(1, 10**6),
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
        rho=rho,
        eps=eps,
        weight_decay=weight_decay,
        maximize=maximize,
    )
