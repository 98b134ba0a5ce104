"""Shares the blocks of a large tensor among threads. NumPy releases the GIL inside each kernel."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import TypeVar

T = TypeVar("T")

_MOST_FOR_NUMPY = 4  # each thread takes the GIL between kernels, and has scratch of its own

_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Sets how many threads share a large tensor. None means one for each core.

    NumPy's kernels then take at most four.
    """
    global _chosen
    if count is not None and (not isinstance(count, int) or count < 1):
        raise ValueError(f"the number of threads must be 1 or more, or None, not {count!r}")
    _chosen = count


def thread_count(compiled: bool = False) -> int:
    if _chosen is not None:
        return _chosen
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (cores or 1) if compiled else min(cores or 1, _MOST_FOR_NUMPY)


def share(work: Callable[[int, Iterator[T]], None], items: Iterator[T], threads: int) -> None:
    """Runs `work(thread number, its items)` on each thread. A free thread takes the next item."""
    lock = Lock()

    def take() -> T | None:
        with lock:
            return next(items, None)

    if threads == 1:
        work(0, items)
        return
    # No thread outlives the call, so there is no pool for a fork to break.
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work, number, iter(take, None)) for number in range(1, threads)]
        work(0, iter(take, None))
    for other in others:
        other.result()
