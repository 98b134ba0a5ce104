"""Linear regression, one row at a time, with no owners: a placement must not change the result.

The source fixes only the prediction. The loss and both accumulator rules are steplaw's choice.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any

from sympy import Add, Expr, diff, sqrt, symbols

from spec.histories import History, Step, Sum, unrolled
from spec.principles import (
    Point,
    Real,
    Tensor,
    Vector,
    exact,
    move,
    vector,
)
from spec.sgd import momentum_at
from spec.tensors import cellwise, tensor, with_tuples

Row = tuple[Sequence[Real], Real]  # inputs, and the target


def prediction(weights: Sequence[Real], inputs: Sequence[Real]) -> Expr:
    return Add(*(w * x for w, x in zip(vector(weights), vector(inputs), strict=True)))


def loss(weights: Sequence[Real], inputs: Sequence[Real], target: Real) -> Expr:
    return (prediction(weights, inputs) - exact(target)) ** 2 / 2


@cache
def _differentiated(width: int) -> tuple[Vector, Vector]:
    """Unknowns for the weights, inputs and target, and the loss's gradient in terms of them."""
    weights, inputs, target = symbols(f"w:{width}"), symbols(f"x:{width}"), symbols("y")
    general = loss(weights, inputs, target)
    return (*weights, *inputs, target), tuple(diff(general, weight) for weight in weights)


def gradient(weights: Sequence[Real], inputs: Sequence[Real], target: Real) -> Vector:
    unknowns, slopes = _differentiated(len(weights))
    here = dict(zip(unknowns, vector([*weights, *inputs, target]), strict=True))
    return tuple(slope.xreplace(here) for slope in slopes)


def slopes(now: Step) -> Tensor:
    inputs, target = now.gradient
    return tensor(gradient(now.param, inputs, target))


def squared_slopes(now: Step) -> Tensor:
    return slopes(now) ** 2


def plain_move(now: Step) -> Tensor:
    return cellwise(move, slopes(now), now.options.lr)


velocity = Sum("velocity", plain_move, momentum_at)
sum_of_squares = Sum("sum", squared_slopes)


def state(history: History) -> dict[str, Tensor]:
    if history.choices["accumulator"] == "adagrad":
        return {"accumulator": sum_of_squares(history)}
    return {"accumulator": -velocity(history)}


def point(now: Step) -> Point:
    if now.choices["accumulator"] == "adagrad":
        metric = cellwise(sqrt, sum_of_squares(now)) + now.options.eps
        return Point(now.param + cellwise(move, slopes(now), now.options.lr, metric), state(now))
    return Point(now.param + velocity(now), state(now))


def trajectory(
    start: Any,
    rows: Sequence[Row],
    *,
    lr: Real,
    momentum: Real = 0,
    eps: Real = Fraction(1, 10**10),
    accumulator: str = "momentum",
) -> list[Point]:
    """One update for each row. `accumulator` is "momentum" or "adagrad"."""
    choices = {"accumulator": accumulator}
    points = unrolled(point, start, rows, choices, read=tuple, lr=lr, momentum=momentum, eps=eps)
    return list(map(with_tuples, points))
