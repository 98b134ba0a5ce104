"""Caffe2's Storm: STORM's step size over a plain moving average, kept apart for each row."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from sympy import Add, Expr

from spec.principles import Point, Real, Vector, exact, faded_sum, move, squares, vector
from spec.storm import step_size

Sample = tuple[Expr, Expr]  # a weight, and the gradient that it weighs


def average(samples: Sequence[Sample]) -> Expr:
    """Each sample takes its weight from all that came before it, and the start is 0."""
    return faded_sum([alpha * g for alpha, g in samples], [1 - alpha for alpha, _ in samples])


def sparse_trajectory(
    start: Sequence[Real],
    gradients: Sequence[Sequence[tuple[int, Real]]],
    *,
    lr: Real,
    momentum: Real = 10,
    beta: Real = Fraction(1, 10),
    grad_sq_init: Real = Fraction(1, 100),
) -> list[Point[Vector]]:
    """Each step lists `(cell, gradient)` pairs; a row of a matrix lists each of its cells."""
    param, points = list(vector(start)), []
    seen: list[Expr] = []
    samples: defaultdict[int, list[Sample]] = defaultdict(list)
    for listed in gradients:
        seen += [exact(gradient) for _, gradient in listed]
        grad_sq_sum = Add(exact(grad_sq_init), *squares(seen))
        rate = step_size(-exact(lr), beta, grad_sq_sum)  # a negative lr descends
        for cell, gradient in listed:
            samples[cell].append((exact(momentum) * rate**2, exact(gradient)))
            param[cell] += move(average(samples[cell]), rate)
        moment = tuple(average(samples[cell]) for cell in range(len(param)))
        points.append(Point(tuple(param), {"moment": moment, "grad_sq_sum": grad_sq_sum}))
    return points


def trajectory(
    start: Sequence[Real],
    gradients: Sequence[Sequence[Real]],
    *,
    lr: Real,
    momentum: Real = 10,
    beta: Real = Fraction(1, 10),
    grad_sq_init: Real = Fraction(1, 100),
) -> list[Point[Vector]]:
    """The dense operator: every cell has a sample at every step."""
    param, points = vector(start), []
    history = [vector(gradient) for gradient in gradients]
    weights: list[Expr] = []
    for t in range(1, len(history) + 1):
        grad_sq_sum = Add(exact(grad_sq_init), *(g**2 for step in history[:t] for g in step))
        rate = step_size(-exact(lr), beta, grad_sq_sum)
        weights.append(exact(momentum) * rate**2)
        cells = zip(*history[:t], strict=True)
        moment = tuple(average(list(zip(weights, cell, strict=True))) for cell in cells)
        param = tuple(p + move(m, rate) for p, m in zip(param, moment, strict=True))
        points.append(Point(param, {"moment": moment, "grad_sq_sum": grad_sq_sum}))
    return points
