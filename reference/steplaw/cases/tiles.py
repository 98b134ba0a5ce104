"""Pads a case for a kernel that takes only whole tiles."""

import math
from dataclasses import replace

import numpy as np

from steplaw.cases.case import Case, Gradient
from steplaw.numbers.arrays import Array


def tiled(case: Case, tile: int) -> Case:
    """Each tensor repeats along its last axis until it has a multiple of `tile` cells."""
    if tile == 1 or case.huge_size:
        return case
    lengths = [_padded_length(param.values.shape, tile) for param in case.params]

    def padded(grad: Gradient | None, length: int) -> Gradient | None:
        if grad is None or (grad.rows is not None and grad.rows.shape == grad.values.shape):
            return grad  # the rows of a vector are single cells
        previous, onto = (
            x if x is None else _repeated(x, length) for x in (grad.previous, grad.onto)
        )
        return replace(grad, values=_repeated(grad.values, length), previous=previous, onto=onto)

    pairs = zip(case.params, lengths, strict=True)
    params = tuple(replace(p, values=_repeated(p.values, length)) for p, length in pairs)
    case = case.with_gradients(lambda step: map(padded, step.grads, lengths))
    return replace(case, params=params, tile=tile)


def _padded_length(shape: tuple[int, ...], tile: int) -> int:
    *outer, length = shape or (1,)
    unit = tile // math.gcd(tile, math.prod(outer))
    return -(-length // unit) * unit


def _repeated(values: Array, length: int) -> Array:
    return np.take(np.atleast_1d(values), np.arange(length), axis=-1, mode="wrap")
