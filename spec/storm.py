"""STORM (Cutkosky and Orabona 2019): a moving average of gradients, carried to the present point.

Cells are coupled through one step size, so the start and each gradient are vectors.
"""

from collections.abc import Sequence

from sympy import Add, Expr, Rational, S

from spec.principles import Point, Real, Vector, exact, faded_sum, move, squares, vector


def step_size(scale: Real, offset: Real, grad_sq_sum: Expr) -> Expr:
    return exact(scale) * (exact(offset) + grad_sq_sum) ** Rational(-1, 3)


def news(weight: Expr, present: Expr, previous: Expr) -> Expr:
    """What a sample adds: its own share, and how far the gradient moved under the share kept."""
    return weight * present + (1 - weight) * (present - previous)


def trajectory(
    start: Sequence[Real],
    gradients: Sequence[tuple[Sequence[Real], Sequence[Real]]],
    *,
    k: Real,
    w: Real,
    c: Real,
) -> list[Point[Vector]]:
    """Each step has one sample's gradients at the present and at the previous parameters."""
    param, points = vector(start), []
    seen: list[Expr] = []
    kept: list[Expr] = []
    history: list[Vector] = []
    weight = S.One  # the first sample is all that is known
    for present, previous in ((vector(g), vector(h)) for g, h in gradients):
        seen += present
        kept.append(1 - weight)
        history.append(tuple(news(weight, *pair) for pair in zip(present, previous, strict=True)))
        estimate = tuple(faded_sum(cell, kept) for cell in zip(*history, strict=True))
        grad_sq_sum = Add(*squares(seen))
        rate = step_size(k, w, grad_sq_sum)
        param = tuple(p + move(d, rate) for p, d in zip(param, estimate, strict=True))
        points.append(Point(param, {"estimate": estimate, "grad_sq_sum": grad_sq_sum}))
        weight = exact(c) * rate**2
    return points
