"""A process group that cannot outlive this process."""

import os
import signal
import subprocess
from contextlib import suppress

PATIENCE = 0.05  # seconds between looks at whether a process still runs
GRACE = 1  # seconds in which a process that is asked to end may clean up

# It leads the group, and ends the group if this process dies without the chance to.
_WATCHDOG = ("/bin/sh", "-c", f"trap '' TERM; read _; kill 0; sleep {GRACE}; kill -s KILL 0")
_SIGNALS = {int(each): each.name for each in signal.Signals}


class ProcessGroup:
    def __init__(self) -> None:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            _WATCHDOG, stdin=pipe, stdout=nowhere, stderr=nowhere, process_group=0
        )
        self.id = self._watchdog.pid

    def ask_to_end(self) -> None:
        self._send(signal.SIGTERM)

    def kill(self) -> None:
        if self._watchdog.returncode is None:
            self._send(signal.SIGKILL)
            self._watchdog.communicate()

    def programs(self) -> list[str]:
        """The names of those that run in it, where there is a `ps` to ask."""
        listing = subprocess.getoutput("ps -A -o pgid= -o comm=", errors="replace")
        rows = (line.split(maxsplit=1) for line in listing.splitlines())
        return [os.path.basename(row[-1]) for row in rows if row[:1] == [str(self.id)]]

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS, when all are dead
            os.killpg(self.id, number)

    def leave_to_parent(self) -> None:
        """For a forked process, whose copy of the pipe would keep the watchdog waiting."""
        assert self._watchdog.stdin
        self._watchdog.stdin.close()


def ending(status: int) -> str:
    """Completes "the process ..."."""
    if status < 0:
        return f"dies of {_SIGNALS.get(-status, f'signal {-status}')}"
    name = _SIGNALS.get(status - 128)  # as a shell reports it
    return f"exits with status {status}" + (f" ({name})" if name else "")
