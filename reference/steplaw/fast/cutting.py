"""Cuts tensors into blocks that fit in the cache."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from steplaw.numbers.arrays import Array

Index: TypeAlias = tuple[int | slice, ...]

BLOCK_CELLS = 1 << 16
BLOCKS_PER_THREAD = 8  # fewer would not repay starting the thread


def cells_per_thread(itemsize: int) -> int:
    return _block_cells(itemsize) * BLOCKS_PER_THREAD


def block_cells(array: Array) -> int:
    return _block_cells(array.itemsize)


def _block_cells(itemsize: int) -> int:
    """float64 gets half as many: the same bytes of cache, and of temporaries in its fma."""
    return BLOCK_CELLS if itemsize < 8 else (BLOCK_CELLS + 1) // 2


def block_indices(array: Array) -> Iterator[Index]:
    """Cuts an array that has cells and dimensions into blocks, in row-major order."""
    shape, cells = array.shape, block_cells(array)
    axis = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= cells)
    length = cells // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], length):
            yield *outer, slice(start, start + length)
