"""From whatever a user names to a subject that the engine can run."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from steplaw.errors import CheckError
from steplaw.oracle.loading import loaded, name_of
from steplaw.oracle.rule import CheckedRule
from steplaw.oracle.running.subject import Subject
from steplaw.subjects.devices.placement import ON_THE_HOST, Placement
from steplaw.subjects.libraries import adapted
from steplaw.subjects.workers.messages import Target
from steplaw.subjects.workers.pool import DebuggerWantedError, Workers, WorkerSubject
from steplaw.subjects.workers.starting import can_use_workers

PROGRAM_TIMEOUT, PYTHON_TIMEOUT = 10.0, 30.0  # seconds of silence; a Python step may compile first
MOST_JOBS = 64

T = TypeVar("T")
Opener = Callable[
    [CheckedRule], Subject
]  # raises `WrongRuleError` if the subject does not suit the rule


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
        from steplaw.subjects.program import ProgramSubject

        if placement.arrays:
            raise CheckError("a program is sent text and makes its own arrays: leave out --arrays")
        command, seconds = list(map(os.fspath, target)), timeout or PROGRAM_TIMEOUT
        with ExitStack() as opened:
            enter = opened.enter_context
            return work(lambda rule: enter(ProgramSubject(rule, command, keywords, seconds)))
    if jobs and can_use_workers():
        workers = Workers(
            Target(name, target, keywords, placement), jobs, timeout or PYTHON_TIMEOUT
        )
        with suppress(DebuggerWantedError), workers:
            return work(lambda rule: WorkerSubject(rule, workers))
    with loaded(target) as value:
        return work(lambda rule: adapted(rule, name, value, keywords, placement))
