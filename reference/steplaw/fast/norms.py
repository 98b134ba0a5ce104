"""Sums in the order of the reference, and the inverse cube root that both STORMs take of one."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from steplaw.fast.blocks import Sweeper
from steplaw.fast.compiled.passes import squares_adder
from steplaw.fast.cutting import block_cells, block_indices
from steplaw.fast.kernels import Kernels
from steplaw.fast.rounding import narrowed
from steplaw.numbers.arrays import Array, Dtype

_SUMS_ABREAST = 16


def accumulator_for(dtype: Dtype) -> Dtype:
    """A running sum in a half format would soon stop growing."""
    return dtype if dtype.itemsize > 2 else np.dtype(np.float32)


def sum_of_squares(sweeper: Sweeper, *tensors: Array) -> Array:
    """Left to right in row-major order. `np.sum` adds in pairs, which gives other bits."""
    return sums_of_squares(sweeper, tensors).reshape(())


def sums_of_squares(sweeper: Sweeper, *lists: Sequence[Array]) -> Array:
    """One such sum for each list, in one pass. The lists have tensors of the same shapes."""
    dtype = lists[0][0].dtype
    totals = np.zeros(len(lists), accumulator_for(dtype))
    work = sum(x.size for x in lists[0]) * len(lists)
    compiled = squares_adder(sweeper.mode, work, dtype, totals)
    add = compiled or partial(_add_squares, sweeper.kernels(dtype), totals)
    for abreast in zip(*lists, strict=True):
        tensors = [np.atleast_1d(each) for each in abreast]
        if tensors[0].size:
            for at in block_indices(tensors[0]):
                add([each[at] for each in tensors])
    return totals.astype(dtype)


def _add_squares(k: Kernels, totals: Array, blocks: Sequence[Array]) -> None:
    """NumPy may not reorder a subtraction, so this runs in order."""
    for n, block in enumerate(blocks):
        k.fit(block.shape)
        squares = np.multiply(block, block, out=k.spare[0]).astype(totals.dtype, copy=False)
        totals[n] = -np.subtract.reduce(squares.reshape(-1), initial=-totals[n])


def sum_along(x: Array, axis: int) -> Array:
    """Left to right from +0, by the same means. The axis is kept, with length 1."""
    wide = x.astype(accumulator_for(x.dtype), copy=False)
    total = np.zeros((), wide.dtype) - np.subtract.reduce(wide, axis, initial=0, keepdims=True)
    return np.asarray(total).astype(x.dtype, copy=False)


def matrix_product(a: Array, b: Array) -> Array:
    """Each product is rounded, and added in order. BLAS promises neither."""
    # NumPy's inner loop follows memory, and must be long: across many sums, or else along one.
    b = np.asarray(b, order="C" if b.shape[1] >= _SUMS_ABREAST else "F")
    result, rows = np.empty((len(a), b.shape[1]), a.dtype), max(1, block_cells(b) // b.size)
    for start in range(0, len(a), rows):
        band = slice(start, start + rows)
        result[band] = sum_along(a[band, :, None] * b, 1)[:, 0]
    return result


def inverse_cbrt(x: float, dtype: Dtype) -> Array:
    """C's `pow(x, -1.0/3.0)`, then a cast. NumPy's vectorized `power` rounds otherwise."""
    if x == 0:
        return narrowed(math.inf, dtype)
    return narrowed(math.nan if -math.inf < x < 0 else math.pow(x, -1.0 / 3.0), dtype)
