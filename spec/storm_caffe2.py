"""Caffe2's Storm: STORM's step size over a plain moving average, kept apart for each row."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from sympy import Add, Expr, Mul, S

from spec.histories import Average, History, Step, Sum, remembered, unrolled
from spec.principles import (
    Point,
    Real,
    Tensor,
    exact,
    faded_sum,
    move,
)
from spec.storm import step_size
from spec.tensors import cellwise, tensor, with_tuples

Sample = tuple[Expr, Expr]  # a weight, and the gradient that it weighs


def average(samples: Sequence[Sample]) -> Expr:
    """Each sample takes its weight from all that came before it, and the start is 0."""
    return faded_sum([alpha * g for alpha, g in samples], [1 - alpha for alpha, _ in samples])


def initial_sum(now: Step) -> Expr:
    return now.options.grad_sq_init


def rate_and_weight(now: Step, grad_sq_sum: Expr) -> tuple[Expr, Expr]:
    rate = step_size(-now.options.lr, now.options.beta, grad_sq_sum)  # a negative lr descends
    return rate, now.options.momentum * rate**2


# The dense operator: every cell has a sample at every step.


def gradient_at(now: Step) -> Tensor:
    return now.gradient


def squared_length(now: Step) -> Expr:
    return now.cells.squared_length(now.gradient)


def kept(now: Step) -> Expr:
    return 1 - rate_and_weight(now, sum_of_squares(now))[1]


sum_of_squares = Sum("grad_sq_sum", squared_length, start=initial_sum)
moment = Average("moment", gradient_at, kept)


def state(history: History) -> dict[str, Tensor]:
    return remembered(history, moment, sum_of_squares)


def point(now: Step) -> Point:
    rate, _ = rate_and_weight(now, sum_of_squares(now))
    return Point(now.param + cellwise(move, moment(now), rate), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Sequence[Real]],
    *,
    lr: Real,
    momentum: Real = 10,
    beta: Real = Fraction(1, 10),
    grad_sq_init: Real = Fraction(1, 100),
) -> list[Point]:
    return list(
        map(
            with_tuples,
            unrolled(
                point,
                start,
                gradients,
                lr=lr,
                momentum=momentum,
                beta=beta,
                grad_sq_init=grad_sq_init,
            ),
        )
    )


# The sparse operator: a cell has a sample each time that it is listed, and moves after each.


def listed_squares(now: Step) -> Expr:
    return Add(*(exact(gradient) ** 2 for _, gradient in now.gradient))


sparse_sum_of_squares = Sum("grad_sq_sum", listed_squares, start=initial_sum)


def samples_of_cells(now: Step) -> list[list[Sample]]:
    _, weight = rate_and_weight(now, sparse_sum_of_squares(now))
    cells = range(len(now.param))
    return [[(weight, exact(g)) for listed, g in now.gradient if listed == cell] for cell in cells]


def listed_averages(now: Step) -> Tensor:
    return tensor([average(samples) for samples in samples_of_cells(now)])


def kept_of_cells(now: Step) -> Tensor:
    return tensor([Mul(*(1 - weight for weight, _ in each)) for each in samples_of_cells(now)])


sparse_moment = Sum("moment", listed_averages, kept_of_cells)


def sparse_state(history: History) -> dict[str, Tensor]:
    return remembered(history, sparse_moment, sparse_sum_of_squares)


def sparse_point(now: Step) -> Point:
    rate, _ = rate_and_weight(now, sparse_sum_of_squares(now))
    pasts = np.broadcast_to(sparse_moment(now.before), len(now.param))
    moves = []
    for past, samples in zip(pasts, samples_of_cells(now), strict=True):
        moments = [average([(S.One, past), *samples[: n + 1]]) for n in range(len(samples))]
        moves.append(Add(*(move(each, rate) for each in moments)))
    return Point(now.param + tensor(moves), sparse_state(now))


def sparse_trajectory(
    start: Any,
    gradients: Sequence[Sequence[tuple[int, Real]]],
    *,
    lr: Real,
    momentum: Real = 10,
    beta: Real = Fraction(1, 10),
    grad_sq_init: Real = Fraction(1, 100),
) -> list[Point]:
    """Each step lists `(cell, gradient)` pairs; a row of a matrix lists each of its cells."""
    return list(
        map(
            with_tuples,
            unrolled(
                sparse_point,
                start,
                gradients,
                read=list,
                lr=lr,
                momentum=momentum,
                beta=beta,
                grad_sq_init=grad_sq_init,
            ),
        )
    )
