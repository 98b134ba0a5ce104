"""What both STORMs take their step size from: a sum of squares, and its inverse cube root."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from steplaw.fast.blocks import block_indices
from steplaw.fast.kernels import Kernels
from steplaw.fast.rounding import narrowed
from steplaw.numbers.arrays import Array


def sum_of_squares(k: Kernels, grads: Iterable[Array]) -> Array:
    """Left to right in row-major order. `np.sum` adds in pairs, which gives other bits."""
    total = np.zeros((), k.dtype)
    for grad in map(np.atleast_1d, grads):
        for at in block_indices(grad) if grad.size else ():
            block = grad[at]
            k.fit(block.shape)
            squares = np.multiply(block, block, out=k.spare[0]).reshape(-1)
            if k.dtype.itemsize > 2:  # NumPy may not reorder a subtraction, so this runs in order
                total[...] = -np.subtract.reduce(squares, initial=-total)
            else:  # four times as slow, but a reduction would keep float16's total in float32
                squares[0] += total
                total[...] = np.add.accumulate(squares, out=k.spare[1].reshape(-1))[-1]
    return total


def inverse_cbrt(x: float, dtype: np.dtype[Any]) -> Array:
    """C's `pow(x, -1.0/3.0)`, then a cast. NumPy's vectorized `power` rounds otherwise."""
    if x == 0:
        return narrowed(math.inf, dtype)
    return narrowed(math.nan if -math.inf < x < 0 else math.pow(x, -1.0 / 3.0), dtype)
