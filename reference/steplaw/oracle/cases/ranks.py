"""Gives a case the shapes that a rule takes, and that show what it does with them."""

import math
from dataclasses import replace

from steplaw.numbers.arrays import Array
from steplaw.oracle.case import Case, Gradient, Step
from steplaw.oracle.rule import CheckedRule


def reshaped_for(rule: CheckedRule, case: Case, prefers_matrices: bool) -> Case:
    """Cases are made mostly of vectors, on which a sum along an axis says little."""
    if rule.ranks is None and not (rule.needs.shapes and prefers_matrices):
        return case
    shapes = [shape_for(rule, param.values.shape, prefers_matrices) for param in case.params]

    def reshaped(grad: Gradient | None, shape: tuple[int, ...]) -> Gradient | None:
        if grad is None or grad.values.shape == shape:
            return grad
        previous: Array | None = None if grad.previous is None else grad.previous.reshape(shape)
        layout = "contiguous" if grad.layout == "broadcast" else grad.layout
        return replace(grad, values=grad.values.reshape(shape), previous=previous, layout=layout)

    pairs = zip(case.params, shapes, strict=True)
    return replace(
        case,
        params=tuple(replace(param, values=param.values.reshape(shape)) for param, shape in pairs),
        operations=tuple(
            replace(op, grads=tuple(map(reshaped, op.grads, shapes)))
            if isinstance(op, Step)
            else op
            for op in case.operations
        ),
    )


def shape_for(
    rule: CheckedRule, shape: tuple[int, ...], prefers_matrices: bool = True
) -> tuple[int, ...]:
    rank = 2 if prefers_matrices and rule.needs.shapes and len(shape) == 1 else len(shape)
    rank = min(rule.ranks or [rank], key=lambda allowed: abs(allowed - rank))
    if rank == len(shape):
        return shape
    sides, left = [], math.prod(shape)
    for remaining in range(rank, 1, -1):
        divisors = (n for n in range(1, int(left ** (1 / remaining)) + 1) if left % n == 0)
        sides.append(max(divisors, default=1))
        left //= sides[-1]
    return (*sides, left)
