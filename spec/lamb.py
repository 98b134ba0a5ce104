"""LAMB: Adam's direction, in a metric that makes the move a fixed share of the tensor's length."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import And, Expr, Piecewise, Rational, S, sqrt

from spec.histories import Visit, count_of, unrolled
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
    slope,
    smallest,
    squares,
    total_weight,
)
from spec.tensors import Tensor, cellwise, of_each_cell, squared_length, tensor


def trust(param: Tensor, direction: Tensor, is_clamped: bool) -> Expr:
    """The factor that makes the direction as long as the parameter, if both have a length."""
    wanted, present = squared_length(param), squared_length(direction)
    if wanted == 0 or present == 0:
        return S.One
    factor = sqrt(wanted) / sqrt(present)
    if is_clamped:
        factor = smallest(largest(factor, Rational(1, 100)), S(10))
    return Piecewise((factor, And(wanted > 0, present > 0)), (1, True))


def trajectory(
    start: Any,
    gradients: Sequence[Any],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**6),
    weight_decay: Real = 0,
    choices: Choices = PYTORCH,
    clock: Sequence[int] = (),
) -> list[Point[Tensor]]:
    in_direction = 0 if choices.get("decay") == "decoupled" else weight_decay
    is_trusted = choices.get("trust") != "with-decay" or weight_decay != 0
    correction = choices.get("correction", "both")

    def mean(cell: Sequence[Visit[Expr]]) -> Expr:
        return moving_average([visit.gradient for visit in cell], betas[0])

    def square(cell: Sequence[Visit[Expr]]) -> Expr:
        return moving_average(squares([visit.gradient for visit in cell]), betas[1])

    def point(history: Sequence[Visit[Tensor]]) -> Point[Tensor]:
        now, t = history[-1], count_of(history, choices, clock)
        weights = [total_weight(beta, t) for beta in betas]
        rate = now.rate * sqrt(weights[1]) / weights[0] if correction == "in-rate" else now.rate
        first, second = weights if correction == "both" else (S.One, S.One)

        def regularized_slope(cell: Sequence[Visit[Expr]]) -> Expr:
            adam = mean(cell) / first / (sqrt(square(cell) / second) + exact(eps))
            return slope(cell[-1].param, adam, in_direction)

        direction = of_each_cell(regularized_slope, history)
        param = cellwise(
            lambda p: regularized(p, S.Zero, now.rate, weight_decay, choices), now.param
        )
        if is_trusted:
            rate *= trust(param, direction, choices.get("trust") == "clamped")
        state = {
            "exp_avg": of_each_cell(mean, history),
            "exp_avg_sq": of_each_cell(square, history),
        }
        return Point(cellwise(lambda p, d: p + move(d, rate), param, direction), state)

    return unrolled(point, start, gradients, lr, tensor)
