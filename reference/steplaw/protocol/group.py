"""A process group that cannot outlive this process."""

import os
import signal
import subprocess
from contextlib import suppress

PATIENCE = 0.05  # seconds between looks at whether a process still runs

# It leads the group, and ends the group if this process dies without the chance to.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")
_SIGNALS = {int(each): each.name for each in signal.Signals}


class ProcessGroup:
    def __init__(self) -> None:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            _WATCHDOG, stdin=pipe, stdout=nowhere, stderr=nowhere, process_group=0
        )
        self.id = self._watchdog.pid

    def kill(self) -> None:
        if self._watchdog.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # macOS, when all are dead
                os.killpg(self.id, signal.SIGKILL)
            self._watchdog.communicate()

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
