"""Linear regression, one row at a time, with no owners: a placement must not change the result.

The source fixes only the prediction. The loss and both accumulator rules are steplaw's choice.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

from sympy import Add, Expr, diff, sqrt, symbols

from spec.principles import Point, Real, Vector, discounted_sum, exact, move, squares, vector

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


def trajectory(
    start: Sequence[Real],
    rows: Sequence[Row],
    *,
    lr: Real,
    momentum: Real = 0,
    eps: Real = Fraction(1, 10**10),
    accumulator: str = "momentum",
) -> list[Point[Vector]]:
    """One update for each row. `accumulator` is "momentum" or "adagrad"."""

    def scaled_gradients(slopes: Sequence[Expr]) -> tuple[Expr, Expr]:
        velocity = discounted_sum([move(each, exact(lr)) for each in slopes], momentum)
        return -velocity, velocity

    def squared_gradients(slopes: Sequence[Expr]) -> tuple[Expr, Expr]:
        total = Add(*squares(slopes))
        return total, move(slopes[-1], exact(lr), sqrt(total) + exact(eps))

    accumulate = {"momentum": scaled_gradients, "adagrad": squared_gradients}[accumulator]
    weights, history, points = vector(start), [], []
    for inputs, target in rows:
        history.append(gradient(weights, inputs, target))
        accumulators, moves = zip(*map(accumulate, zip(*history, strict=True)), strict=True)
        weights = tuple(w + each for w, each in zip(weights, moves, strict=True))
        points.append(Point(weights, {"accumulator": accumulators}))
    return points
