"""Muon: steepest descent in the spectral norm, as far as an odd polynomial reaches it.

The exact direction has the momentum's singular vectors, and 1 for each singular value. An odd
matrix polynomial keeps the vectors, and takes the values towards 1.
"""

from ast import literal_eval
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from sympy import Expr, Rational, S, sqrt

from spec.common import regularized, slope_at
from spec.histories import Clock, History, Step, Sum, remembered, unrolled, with_defaults
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    Tensor,
    exact,
    largest,
    move,
    total_weight,
)
from spec.sgd import look_ahead, momentum_at
from spec.tensors import Cells, cellwise, tensor

COEFFICIENTS = Fraction("3.4445"), Fraction("-4.775"), Fraction("2.0315")


def odd_polynomial(x: Tensor, coefficients: Sequence[Real]) -> Tensor:
    """The sum of each coefficient times X (X'X)^k, whether X is wide or tall."""
    powers = [x]
    while len(powers) < len(coefficients):
        powers.append(powers[-1] @ (x.T @ x))
    return tensor(sum(power * exact(c) for power, c in zip(powers, coefficients, strict=True)))


def shape_factor(rows: Any, columns: Any, kind: str) -> Expr:
    """Each gives the cells of a semi-orthogonal matrix some root mean square."""
    wanted = {"tall": 1 / sqrt(S(columns)), "wide": 1 / sqrt(S(rows)), "rms": Rational(1, 5)}
    present = sqrt(S(min(rows, columns)) / S(rows * columns))
    return S.One if kind == "none" else wanted[kind] / present


def sample(now: Step) -> Tensor:
    return slope_at(now) * (1 if now.choices.get("momentum") == "sum" else 1 - momentum_at(now))


momentum_sum = Sum("momentum_buffer", sample, momentum_at)


def state(history: History) -> dict[str, Tensor]:
    return remembered(history, momentum_sum)


def weight(now: Step, ahead: int = 0) -> Expr:
    if now.choices.get("correction") != "momentum":
        return S.One
    return total_weight(momentum_at(now), now.count + ahead)


def direction(now: Step) -> Tensor:
    if not now.options.nesterov:
        return momentum_sum(now) / weight(now)
    past = momentum_sum(now) / weight(now, ahead=1)  # the past is used as of the next step
    return cellwise(look_ahead, past, sample(now) / weight(now), momentum_at(now))


def polynomials(now: Step) -> Sequence[Sequence[Real]]:
    """The coefficients of each in turn."""
    table = now.choices.get("coefficients", "options")
    if table == "options":
        return [now.options.ns_coefficients] * now.options.ns_steps
    return list(literal_eval(table))


def descent(now: Step, x: Tensor, cells: Cells) -> Tensor:
    """The move of one matrix, which has these cells."""
    o = now.options
    norm = sqrt(cells.squared_length(x))  # no singular value exceeds it
    x = x / (norm + o.eps if now.choices.get("eps") == "added" else largest(norm, o.eps))
    for coefficients in polynomials(now):
        x = odd_polynomial(x, coefficients)
    kind = "rms" if o.adjust_lr_fn == "match_rms_adamw" else now.choices.get("scale", "tall")
    rows, columns = cells.shape
    return cellwise(move, x, o.lr * shape_factor(rows, columns, kind))


def point(now: Step) -> Point:
    x, shape = direction(now), now.cells.shape
    if len(shape) == 2:
        return Point(regularized(now, descent(now, x, now.cells)), state(now))
    moves = np.empty(shape, object)
    if now.choices["tensors"] == "stacked":
        for layer in np.ndindex(shape[:-2]):
            moves[layer] = descent(now, x[layer], Cells(shape[-2:]))
    else:  # each index along the first axis is one output of a linear map
        outputs = np.array([each.ravel() for each in x])
        moves = descent(now, outputs, Cells(outputs.shape)).reshape(shape)
    return Point(regularized(now, moves), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Any],
    *,
    lr: Rates,
    weight_decay: Real = Fraction(1, 10),
    momentum: Real = Fraction(95, 100),
    nesterov: bool = True,
    ns_coefficients: Sequence[Real] = COEFFICIENTS,
    eps: Real = Fraction(1, 10**7),
    ns_steps: int = 5,
    adjust_lr_fn: str | None = None,
    choices: Choices = PYTORCH,
    clock: Clock | None = None,
) -> list[Point]:
    """The format of the iteration is no matter over the reals."""
    choices = with_defaults(choices, decay="decoupled")
    return unrolled(
        point,
        start,
        gradients,
        choices,
        clock,
        lr=lr,
        weight_decay=weight_decay,
        momentum=momentum,
        nesterov=nesterov,
        ns_coefficients=ns_coefficients,
        eps=eps,
        ns_steps=ns_steps,
        adjust_lr_fn=adjust_lr_fn,
    )
