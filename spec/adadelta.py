"""Adadelta: Newton's metric is a slope over a move, and each is taken at its recent size."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, S, sqrt

from spec.histories import Visit, Written, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    move,
    moving_average,
    regularized,
    squares,
)


def trajectory(
    start: Real | Written,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    rho: Real = Fraction(9, 10),
    eps: Real = Fraction(1, 10**6),
    weight_decay: Real = 0,
    maximize: bool = False,
    choices: Choices = PYTORCH,
) -> list[Point[Expr]]:
    def mean_square(samples: Sequence[Expr]) -> Expr:
        return moving_average(squares(samples), rho)

    def size(samples: Sequence[Expr]) -> Expr:
        return sqrt(mean_square(samples) + exact(eps))

    def point(history: Sequence[Visit[Expr]]) -> Point[Expr]:
        now, slopes = history[-1], slopes_of(history, weight_decay, choices, maximize)
        moves: list[Expr] = []  # at a rate of 1: lr never enters the metric
        for t, newest in enumerate(slopes, 1):
            moves.append(move(newest, S.One, size(slopes[:t]) / size(moves)))
        param = regularized(now.param, now.rate * moves[-1], now.rate, weight_decay, choices)
        return Point(param, {"square_avg": mean_square(slopes), "acc_delta": mean_square(moves)})

    return unrolled(point, start, gradients, lr)
