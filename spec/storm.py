"""STORM (Cutkosky and Orabona 2019): a moving average of gradients, carried to the present point.

Cells are coupled through one step size, so the start and each gradient are vectors.
"""

from collections.abc import Sequence
from typing import Any

from sympy import Expr, Rational, S

from spec.histories import History, Step, Sum, remembered, unrolled
from spec.principles import (
    Point,
    Real,
    Tensor,
    exact,
    move,
)
from spec.tensors import cellwise, with_tuples


def step_size(scale: Real, offset: Real, grad_sq_sum: Expr) -> Expr:
    return exact(scale) * (exact(offset) + grad_sq_sum) ** Rational(-1, 3)


def news(weight: Expr, present: Expr, previous: Expr) -> Expr:
    """What a sample adds: its own share, and how far the gradient moved under the share kept."""
    return weight * present + (1 - weight) * (present - previous)


def squared_length(now: Step) -> Expr:
    present, _ = now.gradient
    return now.cells.squared_length(present)


sum_of_squares = Sum("grad_sq_sum", squared_length)


def weight(now: Step) -> Expr:
    if not now.before.has_begun(estimate):
        return S.One  # the first sample is all that is known
    o = now.options
    return o.c * step_size(o.k, o.w, sum_of_squares(now.before)) ** 2


def kept(now: Step) -> Expr:
    return 1 - weight(now)


def news_at(now: Step) -> Tensor:
    return cellwise(news, weight(now), *now.gradient)


estimate = Sum("estimate", news_at, kept)


def state(history: History) -> dict[str, Tensor]:
    return remembered(history, estimate, sum_of_squares)


def point(now: Step) -> Point:
    rate = step_size(now.options.k, now.options.w, sum_of_squares(now))
    return Point(now.param + cellwise(move, estimate(now), rate), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[tuple[Sequence[Real], Sequence[Real]]],
    *,
    k: Real,
    w: Real,
    c: Real,
) -> list[Point]:
    """Each step has one sample's gradients at the present and at the previous parameters."""
    return list(map(with_tuples, unrolled(point, start, gradients, k=k, w=w, c=c)))
