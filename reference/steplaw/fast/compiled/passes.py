"""Calls compiled loops on NumPy's arrays. No loop gets an address that was not checked here."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from steplaw.fast.compiled import library, loops
from steplaw.fast.compiled.layouts import table_loop
from steplaw.fast.compiled.library import Function, Mode
from steplaw.fast.compiled.tracing import Program
from steplaw.fast.cutting import cells_per_thread
from steplaw.fast.threads import share, thread_count
from steplaw.numbers.arrays import Array, Dtype, format_of


@dataclass(frozen=True)
class Pass:
    """One step, with its numbers, as a compiled loop."""

    loop: Function
    tabulate: Function
    program: Program
    numbers: bytes
    dtype: Dtype

    @classmethod
    def of(
        cls, mode: Mode, work: int, dtype: Dtype, program: Program, numbers: list[float]
    ) -> "Pass | None":
        loop = library.function(mode, work, loops.step_loop, program)
        if loop is None:
            return None
        written = tuple(array for array, _ in program.stores)
        tabulate = library.function(
            "always", 0, table_loop, dtype.itemsize, program.arrays, written
        )
        return tabulate and cls(loop, tabulate, program, _packed("d", numbers), dtype)

    def over(self, arrays: Sequence[Sequence[Array]], irregular: Callable[[int], None]) -> None:
        """Steps tensors in order. `arrays` has their parameters, then their gradients, and so on.

        Calls `irregular(i)` for tensor i unless its arrays are dense, alike and off its parameter.
        """
        objects = tuple(chain.from_iterable(arrays))
        items = id(objects) + tuple.__basicsize__  # where CPython keeps their addresses
        table = np.empty((1 + len(arrays), len(arrays[0])), np.int64)
        self.tabulate(items, table.shape[1], self.dtype.num, table.ctypes.data)
        sizes, start = table[0].tolist(), 0
        for end in [n for n, size in enumerate(sizes) if not size]:
            self._over_dense(table[:, start:end], sum(sizes[start:end]))
            irregular(end)
            start = end + 1
        self._over_dense(table[:, start:], sum(sizes[start:]))

    def __call__(self, kernels: object, *blocks: Array, **state: Array) -> None:
        """Stands in for the step on one block. Blocks with strides go through a dense copy."""
        blocks += tuple(state.values())
        dense = _dense(blocks, self.dtype)
        if not all(blocks[array].flags.writeable for array, _ in self.program.stores):
            raise ValueError("a parameter or its state is read-only")
        size = dense[0].size
        self.loop(_packed("q", [size, *(x.ctypes.data for x in dense)]), 1, 0, size, self.numbers)
        for array, _ in self.program.stores:
            if dense[array] is not blocks[array]:
                blocks[array][...] = dense[array]

    def _over_dense(self, table: Array, total: int) -> None:
        if not total:
            return
        words, tensors = table.tobytes(), table.shape[1]
        at_a_time = cells_per_thread(self.dtype.itemsize)
        threads = min(thread_count(compiled=True), total // at_a_time)
        if threads < 2 or (tensors > 1 and _any_overlap(table, self.dtype.itemsize)):
            self.loop(words, tensors, 0, total, self.numbers)
            return

        def work(thread: int, starts: Iterator[int]) -> None:
            for start in starts:
                self.loop(words, tensors, start, start + at_a_time, self.numbers)

        share(work, iter(range(0, total, at_a_time)), threads)


def squares_adder(
    mode: Mode, work: int, dtype: Dtype, totals: Array
) -> Callable[[Sequence[Array]], None] | None:
    """A function that takes one block for each total, and adds its squares in row-major order."""
    if not library.may_pay(mode, work):
        return None
    loop = library.function(mode, work, loops.squares_loop, format_of(dtype), totals.size)
    if loop is None:
        return None

    def add(blocks: Sequence[Array]) -> None:
        dense = _dense(blocks, dtype)
        loop(_packed("q", [x.ctypes.data for x in dense]), dense[0].size, totals.ctypes.data)

    return add


def _any_overlap(table: Array, itemsize: int) -> bool:
    """If none do, the sorted starts and the sorted ends take turns."""
    starts, ends = np.sort(table[1:], None), np.sort(table[1:] + table[0] * itemsize, None)
    return bool((starts[1:] < ends[:-1]).any())


def _dense(blocks: Sequence[Array], dtype: Dtype) -> list[Array]:
    if len({block.shape for block in blocks}) > 1:
        raise ValueError("a parameter no longer has the shape of its state")
    return [np.asarray(block, dtype, order="C") for block in blocks]


def _packed(code: str, values: Sequence[float]) -> bytes:
    return struct.pack(f"{len(values)}{code}", *values)
