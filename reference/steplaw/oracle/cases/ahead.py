"""Makes cases in a second process while the first ones run. The cases are the same either way."""

import gc
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NoReturn

from steplaw.oracle.case import Case

Maker = Callable[[], Iterable[Case]]


@contextmanager
def made_ahead(make: Maker) -> Iterator[Maker]:
    if sys.platform != "linux":  # elsewhere forking is unsafe, or impossible
        yield make
        return
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        _make_and_exit(make, writing)
    os.close(writing)

    @cache
    def made() -> list[Case]:
        try:
            cases: list[Case] = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):  # whatever went wrong there will show here
            cases = list(make())
        return cases

    try:
        with open(reading, "rb") as pipe:
            yield made
    finally:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _make_and_exit(make: Maker, writing: int) -> NoReturn:
    try:
        gc.freeze()  # an old file object must not close a number that is used anew
        # Held open here, a worker's pipes would keep it alive after the oracle has gone.
        os.closerange(3, writing)
        os.closerange(writing + 1, os.sysconf("SC_OPEN_MAX"))
        with open(writing, "wb", closefd=False) as pipe:
            pipe.write(pickle.dumps(list(make())))
    finally:
        os._exit(0)
