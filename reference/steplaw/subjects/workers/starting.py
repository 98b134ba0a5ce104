"""Starts a host process, and ends it with all that it has started."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from types import ModuleType
from typing import ClassVar

from steplaw.loading import loaded
from steplaw.protocol.group import GRACE, ProcessGroup
from steplaw.subjects.workers import host, runtimes
from steplaw.subjects.workers.messages import Target

_BOOT = (
    "import sys; descriptor, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    f"import {host.__name__} as host; host.main(int(descriptor))"
)
_BUILD_TOOLS = frozenset(
    {
        "ninja",
        "make",
        "nvcc",
        "ptxas",
        "hipcc",
        "cc",
        "c++",
        "gcc",
        "g++",
        "clang",
        "clang++",
        "rustc",
    }
)
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd", "debugpy")


def can_use_workers() -> bool:
    """A debugger cannot follow the subject into another process."""
    tracer = sys.gettrace()
    is_traced = getattr(tracer, "__module__", None) or type(tracer).__module__
    debugger = sys.modules.get("pydevd")
    is_debugged = is_traced.startswith(_DEBUGGERS) or (debugger and debugger.get_global_debugger())
    return os.name == "posix" and not is_debugged


def ways_to_start(target: Target) -> Iterator[bytes | None]:
    """None to fork this process, or else the target in pickles for a new interpreter to try."""
    if runtimes.survives_fork():
        yield None
        return
    subject = target.subject
    if isinstance(subject, str) and subject.rpartition(":")[0] in sys.modules:
        with loaded(subject) as subject:
            target = replace(target, subject=subject)
    yield from _pickled(target)
    # A new interpreter cannot import every module by its name, as with pytest's test modules.
    if (home := sys.modules.get(getattr(subject, "__module__", ""))) is not None:
        yield from _pickled(target, by_value=home)


def _pickled(target: Target, by_value: ModuleType | None = None) -> list[bytes]:
    import cloudpickle

    with suppress(Exception), ExitStack() as stack:  # anything may hold a lock, a file or a pointer
        if by_value:
            cloudpickle.register_pickle_by_value(by_value)
            stack.callback(cloudpickle.unregister_pickle_by_value, by_value)
        return [cloudpickle.dumps((target, runtimes.settings_here()))]
    return []


class HostProcess:
    _running: ClassVar[set["HostProcess"]] = set()

    def __init__(self, target: Target, pickled: bytes | None) -> None:
        self._group = ProcessGroup()
        self._environment = runtimes.environment(target.jobs)
        ours, theirs = socket.socketpair()
        # Room for a whole batch of answers, so that a worker goes on while others are read.
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
        self.connection = Connection(ours.detach())
        self._poller = select.poll()
        self._poller.register(self.connection, select.POLLIN)
        self._running.add(self)
        self._spawned: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        with theirs:
            if pickled is None:
                self._pid = self._fork(theirs.fileno(), target)
            else:
                self._pid = self._spawn(theirs.fileno())
        if pickled is not None:
            with suppress(ConnectionError):  # reading will tell what has become of it
                self.connection.send_bytes(pickled)

    def end(self) -> int:
        """Gives the status with which it ended."""
        self._running.discard(self)
        if not self.has_ended():
            self._group.ask_to_end()
            deadline = time.monotonic() + GRACE
            while not self.has_ended() and time.monotonic() < deadline:
                time.sleep(0.001)
        self._group.kill()
        self.connection.close()
        if not self.has_ended():
            os.kill(self._pid, signal.SIGKILL)  # it may have left the group
        while not self.has_ended():
            time.sleep(0.001)
        assert self._status is not None
        return self._status

    def is_building(self) -> bool:
        return not _BUILD_TOOLS.isdisjoint(self._group.programs())

    def has_spoken(self, within: float) -> bool:
        return bool(self._poller.poll(1000 * within))

    def has_ended(self) -> bool:
        """Its children may hold the socket open, so the socket does not tell."""
        if self._spawned:
            self._status = self._spawned.poll()
        elif self._status is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status is not None

    def _spawn(self, descriptor: int) -> int:
        command = [sys.executable, "-c", _BOOT, str(descriptor), *map(str, sys.path)]
        self._spawned = subprocess.Popen(
            command,
            pass_fds=[descriptor],
            process_group=self._group.id,
            env=self._environment,
        )
        return self._spawned.pid

    def _fork(self, descriptor: int, target: Target) -> int:
        sys.stdout.flush()
        sys.stderr.flush()
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        with suppress(OSError):  # whichever of the two comes first has done it
            os.setpgid(pid, self._group.id)
        if pid == 0:
            for each in self._running:  # held open here, these would outlast the oracle
                each._group.leave_to_parent()
                each.connection.close()
            os.environ.update(self._environment)
            host.main(descriptor, target)
        return pid
