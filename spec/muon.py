"""Muon: steepest descent in the spectral norm, as far as an odd polynomial reaches it.

The exact direction has the momentum's singular vectors, and 1 for each singular value. An odd
matrix polynomial keeps the vectors, and takes the values towards 1.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, Rational, S, sqrt

from spec.histories import Visit, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    discounted_sum,
    exact,
    largest,
    move,
    regularized,
    total_weight,
)
from spec.sgd import look_ahead
from spec.tensors import Tensor, cellwise, of_each_cell, squared_length, tensor

COEFFICIENTS = Fraction("3.4445"), Fraction("-4.775"), Fraction("2.0315")


def odd_polynomial(x: Tensor, coefficients: Sequence[Real]) -> Tensor:
    """The sum of each coefficient times X (X'X)^k, whether X is wide or tall."""
    powers = [x]
    while len(powers) < len(coefficients):
        powers.append(powers[-1] @ (x.T @ x))
    return tensor(sum(power * exact(c) for power, c in zip(powers, coefficients, strict=True)))


def shape_factor(rows: int, columns: int, kind: str) -> Expr:
    """Each gives the cells of a semi-orthogonal matrix some root mean square."""
    wanted = {"tall": 1 / sqrt(columns), "wide": 1 / sqrt(rows), "rms": Rational(1, 5)}
    present = sqrt(Rational(min(rows, columns), rows * columns))
    return S.One if kind == "none" else wanted[kind] / present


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
) -> list[Point[Tensor]]:
    """The format of the iteration is no matter over the reals."""
    choices = {"decay": "decoupled", "scale": "tall", **choices}
    kind = "rms" if adjust_lr_fn == "match_rms_adamw" else choices["scale"]
    share = S.One if choices.get("momentum") == "sum" else 1 - exact(momentum)

    def terms(cell: Sequence[Visit[Expr]]) -> list[Expr]:
        return [share * each for each in slopes_of(cell, weight_decay, choices)]

    def buffer(cell: Sequence[Visit[Expr]]) -> Expr:
        return discounted_sum(terms(cell), momentum)

    def weight(steps: int) -> Expr:
        return total_weight(momentum, steps) if choices.get("correction") == "momentum" else S.One

    def direction(cell: Sequence[Visit[Expr]]) -> Expr:
        if not nesterov:
            return buffer(cell) / weight(len(cell))
        past = buffer(cell) / weight(len(cell) + 1)  # the past is used as of the next step
        return look_ahead(past, terms(cell)[-1] / weight(len(cell)), momentum)

    def point(history: Sequence[Visit[Tensor]]) -> Point[Tensor]:
        now, x = history[-1], of_each_cell(direction, history)
        # No singular value exceeds the Frobenius norm.
        norm = sqrt(squared_length(x))
        x = x / (norm + exact(eps) if choices.get("eps") == "added" else largest(norm, exact(eps)))
        for _ in range(ns_steps):
            x = odd_polynomial(x, ns_coefficients)
        rate = now.rate * shape_factor(x.shape[0], x.shape[1], kind)

        def moved(p: Expr, direction: Expr) -> Expr:
            return regularized(p, move(direction, rate), now.rate, weight_decay, choices)

        state = {"momentum_buffer": of_each_cell(buffer, history)}
        return Point(cellwise(moved, now.param, x), state)

    return unrolled(point, start, gradients, lr, tensor)
