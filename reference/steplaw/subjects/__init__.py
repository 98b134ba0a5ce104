"""From whatever a user names to a subject that the engine can run."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from steplaw.errors import CheckError
from steplaw.loading import loaded, name_of
from steplaw.running.subject import Opener
from steplaw.subjects.devices.placement import ON_THE_HOST, Placement
from steplaw.subjects.libraries import adapted
from steplaw.subjects.workers.messages import Target
from steplaw.subjects.workers.pool import NoWorkerError, Workers, WorkerSubject
from steplaw.subjects.workers.starting import can_use_workers

PROGRAM_TIMEOUT = 10.0  # seconds of silence
MOST_JOBS = 64

T = TypeVar("T")


def with_subject(
    work: Callable[[Opener], T],
    target: Any,
    keywords: Mapping[str, object],
    timeout: float | None = None,
    jobs: int = 1,
    placement: Placement = ON_THE_HOST,
) -> T:
    """Does the work on a class, "file.py:Class", "package.module:Class", or a command as a list.

    Nothing that it starts outlives the call.
    """
    if timeout is not None and not 0 < timeout < math.inf:
        raise CheckError(f"the timeout must be a number of seconds above zero, not {timeout}")
    if not isinstance(jobs, int) or not 0 <= jobs <= MOST_JOBS:
        raise CheckError(f"--jobs takes a number from 0 to {MOST_JOBS}, not {jobs}")
    name = name_of(target)
    if type(target) in (list, tuple):
        from steplaw.subjects.program import Program, ProgramSubject

        if placement.arrays or placement.mapped:
            flag = "--arrays" if placement.arrays else "--map"
            raise CheckError(f"a program is sent text and makes its own arrays: leave out {flag}")
        with Program(list(map(os.fspath, target)), timeout or PROGRAM_TIMEOUT) as program:
            return work(lambda rule, **more: ProgramSubject(rule, program, {**keywords, **more}))
    if jobs and can_use_workers():
        workers = Workers(Target(name, target, keywords, placement, jobs), timeout)
        with suppress(NoWorkerError), workers:
            return work(lambda rule, **more: WorkerSubject(rule, more, workers))
    with loaded(target) as value:
        return work(
            lambda rule, **more: adapted(rule, name, value, {**keywords, **more}, placement)
        )
