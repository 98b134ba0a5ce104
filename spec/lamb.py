"""LAMB: Adam's direction, in a metric that makes the move a fixed share of the tensor's length."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import And, Expr, Piecewise, Rational, S, sqrt

from spec.common import (
    decay_kind,
    mean,
    mean_square,
    regularized,
)
from spec.histories import Clock, History, Step, remembered, unrolled, with_defaults
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    Tensor,
    largest,
    move,
    slope,
    smallest,
    total_weight,
)
from spec.tensors import cellwise


def trust(now: Step, param: Tensor, direction: Tensor) -> Expr:
    """The factor that makes the direction as long as the parameter, if both have a length."""
    wanted, present = now.cells.squared_length(param), now.cells.squared_length(direction)
    if present.is_zero:  # SymPy cannot order a quotient by zero
        return S.One
    factor = sqrt(wanted) / sqrt(present)
    if now.choices.get("trust") == "clamped":
        factor = smallest(largest(factor, Rational(1, 100)), S(10))
    return Piecewise((factor, And(wanted > 0, present > 0)), (1, True))


def state(history: History) -> dict[str, Tensor]:
    return remembered(history, mean, mean_square)


def point(now: Step) -> Point:
    o, correction = now.options, now.choices.get("correction", "both")
    weights = [total_weight(beta, now.count) for beta in o.betas]
    rate = o.lr * sqrt(weights[1]) / weights[0] if correction == "in-rate" else o.lr
    first, second = weights if correction == "both" else (S.One, S.One)
    adam = mean(now) / first / (cellwise(sqrt, mean_square(now) / second) + o.eps)
    in_direction = o.weight_decay if decay_kind(now) == "in-update" else 0
    direction = cellwise(slope, now.param, adam, in_direction)
    param = regularized(now, S.Zero)
    if now.choices.get("trust") != "with-decay" or decay_kind(now):
        rate *= trust(now, param, direction)
    return Point(param + cellwise(move, direction, rate), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Any],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**6),
    weight_decay: Real = 0,
    choices: Choices = PYTORCH,
    clock: Clock | None = None,
) -> list[Point]:
    choices = with_defaults(choices, decay="in-update")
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
    )
