"""Starts a host process, and ends it with all that it has started."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import ClassVar

from steplaw.loading import is_file
from steplaw.protocol.group import ProcessGroup
from steplaw.subjects.workers import host, runtimes
from steplaw.subjects.workers.messages import Target

_BOOT = (
    "import sys; descriptor, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    f"import {host.__name__} as host; host.main(int(descriptor))"
)
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd", "debugpy")


def can_use_workers() -> bool:
    """A debugger cannot follow the subject into another process."""
    tracer = sys.gettrace()
    is_traced = getattr(tracer, "__module__", None) or type(tracer).__module__
    debugger = sys.modules.get("pydevd")
    is_debugged = is_traced.startswith(_DEBUGGERS) or (debugger and debugger.get_global_debugger())
    return os.name == "posix" and not is_debugged


def pickled_for_new_interpreter(target: Target) -> bytes | None:
    """None if this process should be forked, which needs nothing to be pickled."""
    if isinstance(target.subject, str):
        source = target.subject.rpartition(":")[0]
        is_here = not is_file(source) and source in sys.modules
    else:
        is_here = True
    # A new interpreter must import NumPy again, and is worth that only where forking has a cost.
    is_plain = sys.platform == "linux" and not runtimes.compiles_lazily()
    # Merely asking whether there is a GPU makes it unusable in a forked process.
    may_fork = runtimes.survives_fork() and not target.placement.is_gpu
    if is_plain or (is_here and may_fork):
        return None
    import cloudpickle

    with suppress(Exception):  # anything may hold a lock, a file or a pointer
        pickled: bytes = cloudpickle.dumps((target, runtimes.settings_here()))
        return pickled
    return None


class HostProcess:
    _running: ClassVar[set["HostProcess"]] = set()

    def __init__(self, target: Target, pickled: bytes | None) -> None:
        self._group = ProcessGroup()
        # Each worker takes its share of the cores, and leaves one to the judge.
        self._threads = {"OMP_NUM_THREADS": str((os.cpu_count() or 1) // (target.jobs + 1) or 1)}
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
        self._group.kill()
        self.connection.close()
        if not self.has_ended():
            os.kill(self._pid, signal.SIGKILL)  # it may have left the group
        while not self.has_ended():
            time.sleep(0.001)
        assert self._status is not None
        return self._status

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
            env={**self._threads, **os.environ},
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
            os.environ.update({**self._threads, **os.environ})
            runtimes.after_fork()
            host.main(descriptor, target)
        return pid
