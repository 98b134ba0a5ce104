"""The operations that can be recorded, each with the adjoints of its operands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.upstreams.bendtorch.nodes import Kind
from steplaw.upstreams.common import Shape, broadcast_shape


@dataclass(frozen=True)
class Operation:
    arity: int
    forward: Callable[..., object]
    adjoints: Callable[..., tuple[Any, ...]]  # of the result's adjoint, then the operands
    accepts: Callable[..., bool] = lambda *shapes: True


def _broadcasts(a: Shape, b: Shape) -> bool:
    return broadcast_shape(a, b) is not None


def _mse_adjoints(d: Array, a: Array, b: Array) -> tuple[Array, Array]:
    slope = 2 * (a - b) * d / a.size
    return slope, -slope


OPERATIONS = {
    Kind.ADD: Operation(2, np.add, lambda d, a, b: (d, d), _broadcasts),
    Kind.SUB: Operation(2, np.subtract, lambda d, a, b: (d, -d), _broadcasts),
    Kind.MUL: Operation(2, np.multiply, lambda d, a, b: (d * b, d * a), _broadcasts),
    Kind.SUM: Operation(1, np.sum, lambda d, a: (np.broadcast_to(d, a.shape),)),
    Kind.RELU: Operation(1, lambda a: np.maximum(a, 0), lambda d, a: (np.where(a > 0, d, 0),)),
    Kind.MATMUL: Operation(
        2,
        np.matmul,
        lambda d, a, b: (d @ b.T, a.T @ d),
        lambda a, b: len(a) == len(b) == 2 and a[1] == b[0],
    ),
    Kind.MATMUL_NT: Operation(
        2,
        lambda a, b: a @ b.T,
        lambda d, a, b: (d @ b, d.T @ a),
        lambda a, b: len(a) == len(b) == 2 and a[1] == b[1],
    ),
    Kind.MSE_LOSS: Operation(
        2,
        lambda a, b: np.mean(np.square(a - b)),
        _mse_adjoints,
        lambda a, b: a == b and 0 not in a,
    ),
}


def summed_to(shape: Shape, adjoint: Array) -> Array:
    """Undoes a broadcast: a cell that was used many times gets the sum of its adjoints."""
    padded = (1,) * (np.ndim(adjoint) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return np.asarray(np.sum(adjoint, axis=axes)).reshape(shape)
