"""Gives a case the shapes that a rule takes, and that show what it does with them."""

import math
from dataclasses import replace

from steplaw.cases.case import Case, Gradient
from steplaw.rules.rule import Rule


def reshaped_for(rule: Rule, case: Case, prefers_matrices: bool) -> Case:
    """Cases are made mostly of vectors, on which a sum along an axis says little."""
    if rule.ranks is None and not (rule.uses.shapes and prefers_matrices):
        return case
    shapes = [shape_for(rule, param.values.shape, prefers_matrices) for param in case.params]

    def packed(grad: Gradient | None, shape: tuple[int, ...]) -> Gradient | None:
        if grad is not None and grad.layout == "broadcast" and grad.values.shape != shape:
            return replace(grad, layout="contiguous")
        return grad

    case = case.with_gradients(lambda step: map(packed, step.grads, shapes))
    return case.with_tensors(lambda index, values: values.reshape(shapes[index]))


def shape_for(rule: Rule, shape: tuple[int, ...], prefers_matrices: bool = True) -> tuple[int, ...]:
    rank = 2 if prefers_matrices and rule.uses.shapes and len(shape) == 1 else len(shape)
    fitting = [each for each in rule.ranks or () if each or math.prod(shape) == 1]
    rank = min(fitting or [rank], key=lambda allowed: abs(allowed - rank))
    if rank in (0, len(shape)):
        return shape[:rank]
    sides, left = [], math.prod(shape)
    for remaining in range(rank, 1, -1):
        divisors = (n for n in range(1, int(left ** (1 / remaining)) + 1) if left % n == 0)
        sides.append(max(divisors, default=1))
        left //= sides[-1]
    return (*sides, left)
