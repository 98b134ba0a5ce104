"""Runs a step over tensors of any size and strides, a cache-sized block at a time."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from steplaw.fast.kernels import Kernels
from steplaw.fast.threads import share, thread_count
from steplaw.numbers.arrays import Array
from steplaw.numbers.profiles import Profile

Index: TypeAlias = tuple[int | slice, ...]

BLOCK_CELLS = 1 << 16
BLOCKS_PER_THREAD = 8  # fewer would not repay starting the thread


class Sweeper:
    """Owns the scratch memory of each thread, so that it is reused from step to step."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._of_caller = threading.local()  # a user's threads may step other parameters at once

    def __reduce__(self) -> tuple[Any, ...]:
        return Sweeper, (self.profile,)  # a copy or a pickle needs none of the scratch

    def kernels(self, dtype: np.dtype[Any], thread: int = 0) -> Kernels:
        """For the caller, or for a thread that works for it."""
        known: dict[object, Kernels] = vars(self._of_caller).setdefault("kernels", {})
        if (kernels := known.get((dtype, thread))) is None:
            kernels = known[dtype, thread] = Kernels(dtype, self.profile)
        return kernels

    @np.errstate(all="ignore")
    def run(
        self,
        step: Callable[..., object],
        param: Array,
        grads: Sequence[Array],
        state: Mapping[str, Array],
    ) -> None:
        """Calls `step(kernels, p, *grads, **state)` on each block of these arrays of one shape.

        A gradient that may overlap the parameter is copied first, so the step sees its old values.
        """
        grads = [grad.copy() if np.may_share_memory(grad, param) else grad for grad in grads]
        if param.ndim and 0 < param.size <= block_cells(param):
            kernels = self.kernels(param.dtype)
            kernels.fit(param.shape)
            step(kernels, param, *grads, **state)
        elif param.size:
            self._run_blocks(step, param, grads, state)

    def _run_blocks(
        self,
        step: Callable[..., object],
        param: Array,
        grads: Sequence[Array],
        state: Mapping[str, Array],
    ) -> None:
        memory_order = sorted(range(param.ndim), key=lambda axis: -abs(param.strides[axis]))
        p, *gs = (np.atleast_1d(each.transpose(memory_order)) for each in (param, *grads))
        named = {name: np.atleast_1d(each.transpose(memory_order)) for name, each in state.items()}
        repaid = p.size // (block_cells(p) * BLOCKS_PER_THREAD)
        scratch = [self.kernels(p.dtype, n) for n in range(max(1, min(thread_count(), repaid)))]

        @np.errstate(all="ignore")  # each thread has a setting of its own
        def work(thread: int, indices: Iterator[Index]) -> None:
            kernels = scratch[thread]
            for at in indices:
                block = p[at]
                kernels.fit(block.shape)
                step(kernels, block, *[g[at] for g in gs], **{n: named[n][at] for n in named})

        share(work, block_indices(p), len(scratch))


def block_cells(array: Array) -> int:
    """float64 gets half as many: the same bytes of cache, and of temporaries in its fma."""
    return BLOCK_CELLS if array.itemsize < 8 else (BLOCK_CELLS + 1) // 2


def block_indices(array: Array) -> Iterator[Index]:
    """Cuts an array that has cells and dimensions into blocks, in row-major order."""
    shape, cells = array.shape, block_cells(array)
    axis = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= cells)
    length = cells // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], length):
            yield *outer, slice(start, start + length)
