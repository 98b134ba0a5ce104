"""Lays tensors out in memory, between guard cells that nothing may write.

Stored cases files hold these layouts and guards, so add to them but change none.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from steplaw.cases.case import LaidOut
from steplaw.numbers.arrays import Array

GUARD_CELLS = 64
ALIGNMENT = 64  # bytes
# Ordinary numbers, so that a step which runs over them changes them.
PARAMETER_GUARD, GRADIENT_GUARD, STATE_GUARD = 3.0, 5.0, 7.0


@dataclass(frozen=True, eq=False)
class Placed:
    buffer: Array
    offset: int  # of the first cell; this and the strides count cells, not bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self) -> Array:
        size, start = self.buffer.itemsize, self.buffer[self.offset :]
        if self.strides == _strides(self.shape, "contiguous"):
            return start[: math.prod(self.shape)].reshape(self.shape)
        strides = [stride * size for stride in self.strides]
        # as_strided cannot describe bfloat16, so it is given integers of the same width.
        words = np.lib.stride_tricks.as_strided(start.view(f"u{size}"), self.shape, strides)
        return words.view(self.buffer.dtype)

    def copy(self) -> "Placed":
        buffer = _aligned(self.buffer.size, self.buffer.dtype)
        buffer[...] = self.buffer
        return Placed(buffer, self.offset, self.shape, self.strides)

    def guards_differ(self, other: "Placed") -> bool:
        probe = Placed(self.buffer.copy(), self.offset, self.shape, self.strides)
        probe.view()[...] = other.view()
        return probe.buffer.tobytes() != other.buffer.tobytes()

    def has_spoiled_guards(self) -> bool:
        """Of a tensor from `place_like`."""
        guards = self.buffer[:GUARD_CELLS].tobytes(), self.buffer[-GUARD_CELLS:].tobytes()
        return any(each != _state_guards(self.buffer.dtype) for each in guards)


def place_like(model: Array, values: Array | float, dtype: np.dtype[Any]) -> Placed:
    """Without gaps, and with its axes in the model's order, as `zeros_like` lays state out."""
    slowest_first = sorted(range(model.ndim), key=lambda axis: -abs(model.strides[axis]))
    buffer = _aligned(model.size + 2 * GUARD_CELLS, dtype)
    buffer[...] = STATE_GUARD
    placed = Placed(buffer, GUARD_CELLS, model.shape, _packed(model.shape, slowest_first))
    placed.view()[...] = values
    return placed


@cache
def _state_guards(dtype: np.dtype[Any]) -> bytes:
    return np.full(GUARD_CELLS, STATE_GUARD, dtype).tobytes()


def place(tensor: LaidOut, guard: float) -> Placed:
    shape, size = tensor.values.shape, tensor.values.size
    strides = _strides(shape, tensor.layout if size else "contiguous")
    extents = [stride * (n - 1) for stride, n in zip(strides, shape, strict=True) if size]
    offset = GUARD_CELLS + (tensor.layout == "misaligned") - sum(e for e in extents if e < 0)
    # Room for a kernel that ignores the strides, so that it spoils guards and not the heap.
    end = offset + max(size, 1 + sum(e for e in extents if e > 0)) + GUARD_CELLS
    placed = Placed(_aligned(end, tensor.values.dtype), offset, shape, strides)
    placed.buffer[...] = guard
    placed.view()[...] = tensor.values
    return placed


def _aligned(cells: int, dtype: np.dtype[Any]) -> Array:
    """A kernel may peel its loop by address, and then round otherwise after a move."""
    raw = np.empty(cells * dtype.itemsize + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + cells * dtype.itemsize].view(dtype)


@lru_cache(1024)
def _strides(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    axes = list(range(len(shape)))
    if not shape:
        return ()
    match layout:
        case "strided":
            return tuple(2 * stride for stride in _packed(shape, axes))
        case "padded":
            return _packed((*shape[:-1], shape[-1] + 3), axes)
        case "transposed":
            return _packed(shape, axes[::-1])
        case "channels-last":
            return _packed(shape, [0, *axes[2:], *axes[1:2]])
        case "reversed":
            return tuple(-stride for stride in _packed(shape, axes))
        case "broadcast":  # a gradient whose rows are all the same memory
            return (0, *_packed(shape, axes)[1:])
        case _:
            return _packed(shape, axes)


def _packed(shape: tuple[int, ...], slowest_first: list[int]) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(slowest_first):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return tuple(strides)
