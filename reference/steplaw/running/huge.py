"""Lays out a tensor of billions of cells, of which a case holds and a trace records only a few."""

import mmap
from pathlib import Path

import numpy as np

from steplaw.cases.case import Case, Frame, Step
from steplaw.cases.huge import marked_cells
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array

_BLOCK = 1 << 20


def require_memory(case: Case, states: int) -> None:
    """For the parameter, its state and one temporary. Gradients are mostly untouched pages."""
    needed = (2 + states) * case.huge_size * case.params[0].values.itemsize
    if needed > (free := free_memory()):
        sizes = f"{needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB are free"
        raise CheckError(f"--huge needs {sizes}; a narrower --dtype needs less")


def free_memory() -> int:
    """In bytes, within a container's limit."""
    try:
        table = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    except OSError as error:
        raise CheckError("--huge runs only on Linux, where free memory can be read") from error
    free = 1024 * int(table["MemAvailable:"])
    limit, usage = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory.stat")
    if limit.exists() and limit.read_text().strip().isdigit():
        used = dict(line.split() for line in usage.read_text().splitlines())
        free = min(free, int(limit.read_text()) - int(used["anon"]))
    return free


class HugeWorkspace:
    """Stands in for a `Workspace`, without guards or copies."""

    def __init__(self, case: Case) -> None:
        self._size, self._marked = case.huge_size, marked_cells(case.huge_size)
        self._params = [self._spread(param.values) for param in case.params]

    def views(self) -> list[Array]:
        return self._params

    def lent_views(self, step: Step) -> tuple[list[Array | None], list[Array | None]]:
        given = [(g.values, g.previous) if g else (None, None) for g in step.grads]
        present, previous = (
            [None if each is None else self._spread(each) for each in role]
            for role in zip(*given, strict=True)
        )
        return present, previous

    def frame(self, state: list[dict[str, Array]]) -> Frame:
        return Frame([self._gathered(param) for param in self._params])

    def _spread(self, values: Array) -> Array:
        """Pages that are only read take no memory."""
        pages = mmap.mmap(-1, self._size * values.itemsize, flags=mmap.MAP_PRIVATE)
        whole = np.frombuffer(pages, np.uint8).view(values.dtype)
        whole[self._marked] = values[: self._marked.size]
        return whole

    def _gathered(self, whole: Array) -> Array:
        marked = whole[self._marked]
        whole[self._marked] = 0
        blocks = (whole[start : start + _BLOCK] for start in range(0, self._size, _BLOCK))
        changed = (block for block in blocks if block.view(f"u{block.itemsize}").any())
        ends = np.array([(0, 0), *((block.min(), block.max()) for block in changed)], float)
        whole[self._marked] = marked
        return np.concatenate([marked, np.array([ends.min(), ends.max()]).astype(whole.dtype)])
