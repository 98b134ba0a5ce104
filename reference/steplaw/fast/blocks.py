"""Runs a step over tensors of any size and strides: compiled, or in NumPy a block at a time."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from steplaw.fast.compiled import library
from steplaw.fast.compiled.passes import Pass
from steplaw.fast.compiled.tracing import Tracer
from steplaw.fast.cutting import Index, block_cells, block_indices, cells_per_thread
from steplaw.fast.kernels import Kernels
from steplaw.fast.threads import share, thread_count
from steplaw.numbers.arrays import Array, Dtype
from steplaw.numbers.profiles import Profile

Step: TypeAlias = Callable[..., object]  # called as `step(kernels, p, *grads, **state)`

SMALL_CELLS = 1 << 12  # above this, copying in and out costs more than the calls that it saves
FEWEST_JOINED = 3
_WORK_OF_A_TENSOR = 1 << 10  # in cells: what NumPy's calls cost for each, however small it is


class Sweeper:
    """Owns the scratch memory of each thread, so that it is reused from step to step."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.mode = library.chosen_mode()
        self._of_caller = threading.local()  # a user's threads may step other parameters at once

    def kernels(self, dtype: Dtype, thread: int = 0) -> Kernels:
        """For the caller, or for a thread that works for it."""
        known: dict[object, Kernels] = vars(self._of_caller).setdefault("kernels", {})
        if (kernels := known.get((dtype, thread))) is None:
            kernels = known[dtype, thread] = Kernels(dtype, self.profile)
        return kernels

    def run(
        self, step: Step, param: Array, grads: Sequence[Array], state: Mapping[str, Array]
    ) -> None:
        """Steps these arrays of one shape.

        A gradient that may overlap the parameter is copied first, so the step sees its old values.
        """
        if compiled := self._compiled(step, param.dtype, len(grads), state, param.size):
            arrays = [[each] for each in (param, *grads, *state.values())]
            compiled.over(arrays, lambda _: self._in_blocks(compiled, param, grads, state))
        else:
            self._in_blocks(step, param, grads, state)

    def run_many(
        self, step: Step, params: list[Array], grads: list[Array], state: Mapping[str, list[Array]]
    ) -> None:
        """The same for tensors of one format, with the result of taking them in order."""

        def alone(step: Step, n: int) -> None:
            self._in_blocks(step, params[n], [grads[n]], {name: state[name][n] for name in state})

        sizes = [param.size for param in params]
        work = sum(sizes) + _WORK_OF_A_TENSOR * len(sizes)
        if compiled := self._compiled(step, params[0].dtype, 1, state, work):
            compiled.over([params, grads, *state.values()], lambda n: alone(compiled, n))
            return
        small = [n for n, size in enumerate(sizes) if size <= SMALL_CELLS]
        if len(small) < FEWEST_JOINED or not are_apart(params, grads):
            small = []
        count = max(1, block_cells(params[0]) // max((sizes[n] for n in small), default=1))
        for start in range(0, len(small), count):
            self._joined(step, small[start : start + count], params, grads, state)
        for n, size in enumerate(sizes):
            if size > SMALL_CELLS or not small:
                alone(step, n)

    def _compiled(
        self, step: Step, dtype: Dtype, grads: int, state: Iterable[str], work: int
    ) -> Pass | None:
        """Each step is traced anew, since its numbers and its branches may have changed."""
        if not library.may_pay(self.mode, work):
            return None
        known: dict[object, Tracer] = vars(self._of_caller).setdefault("tracers", {})
        if (tracer := known.get(dtype)) is None:
            tracer = known[dtype] = Tracer(dtype, self.profile)
        return Pass.of(self.mode, work, dtype, *tracer.trace(step, grads, state))

    def _joined(
        self,
        step: Step,
        chosen: list[int],
        params: list[Array],
        grads: list[Array],
        state: Mapping[str, list[Array]],
    ) -> None:
        """Steps small tensors as one, since a NumPy call costs as much as a few thousand cells."""
        p, g, *kept = (
            np.concatenate([arrays[n].ravel() for n in chosen])
            for arrays in (params, grads, *state.values())
        )
        self._in_blocks(step, p, [g], dict(zip(state, kept, strict=True)))
        written = list(zip((params, *state.values()), (p, *kept), strict=True))
        for n, end in zip(chosen, accumulate(params[n].size for n in chosen), strict=True):
            part, shape = slice(end - params[n].size, end), params[n].shape
            for arrays, cells in written:
                arrays[n][...] = cells[part].reshape(shape)

    @np.errstate(all="ignore")
    def _in_blocks(
        self, step: Step, param: Array, grads: Sequence[Array], state: Mapping[str, Array]
    ) -> None:
        grads = [grad.copy() if np.may_share_memory(grad, param) else grad for grad in grads]
        if param.ndim and 0 < param.size <= block_cells(param):
            kernels = self.kernels(param.dtype)
            kernels.fit(param.shape)
            step(kernels, param, *grads, **state)
        elif param.size:
            self._in_many_blocks(step, param, grads, state)

    def _in_many_blocks(
        self, step: Step, param: Array, grads: Sequence[Array], state: Mapping[str, Array]
    ) -> None:
        memory_order = sorted(range(param.ndim), key=lambda axis: -abs(param.strides[axis]))
        p, *gs = (np.atleast_1d(each.transpose(memory_order)) for each in (param, *grads))
        named = {name: np.atleast_1d(each.transpose(memory_order)) for name, each in state.items()}
        threads = min(thread_count(), p.size // cells_per_thread(p.itemsize))
        scratch = [self.kernels(p.dtype, n) for n in range(max(1, threads))]

        @np.errstate(all="ignore")  # each thread has a setting of its own
        def work(thread: int, indices: Iterator[Index]) -> None:
            kernels = scratch[thread]
            for at in indices:
                block = p[at]
                kernels.fit(block.shape)
                step(kernels, block, *[g[at] for g in gs], **{n: named[n][at] for n in named})

        share(work, block_indices(p), len(scratch))


def are_apart(params: list[Array], grads: list[Array]) -> bool:
    """Whether no parameter can share memory with another, or with a gradient."""
    distinct = set(map(id, params))
    return (
        len(distinct) == len(params)
        and distinct.isdisjoint(map(id, grads))
        and all([each.flags.owndata for each in params + grads])  # noqa: C419, a list is quicker
    )
