"""A running program: bounded in time and in what it may print, and ended with all it started."""

import os
import re
import selectors
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from steplaw.protocol.group import PATIENCE, ProcessGroup, ending
from steplaw.protocol.words import LONGEST_LINE, ProtocolError

SPARE_BYTES, BYTES_PER_CELL = 1 << 20, 200  # that one answer may take
STDERR_KEPT, STDERR_SHOWN = 1 << 13, 150
CHUNK = 1 << 16
STEPS_PER_TIMEOUT = 4096  # of a long wait, in which a GPU launches a kernel for each


class SilenceError(ProtocolError):
    pass


class FloodError(ProtocolError):
    pass


class Child:
    """Raises `OSError` if the command cannot be started."""

    def __init__(self, command: Sequence[str], timeout: float) -> None:
        self._timeout = timeout
        self._unsent, self._unread, self._stderr = memoryview(b""), bytearray(), b""
        pipe = subprocess.PIPE
        with ExitStack() as stack:
            self._group = ProcessGroup()
            stack.callback(self._group.kill)
            self._process = process = stack.enter_context(
                subprocess.Popen(command, 0, None, pipe, pipe, pipe, process_group=self._group.id)
            )
            stack.callback(self._kill)
            assert process.stdin and process.stdout and process.stderr
            self._stdin, self._stdout = process.stdin, process.stdout
            os.set_blocking(self._stdin.fileno(), False)
            self._selector = stack.enter_context(selectors.PollSelector())
            for stream in (process.stdout, process.stderr):
                self._selector.register(stream, selectors.EVENT_READ)
            self.kill = stack.pop_all().close

    def send(self, text: str, cells: int, steps: int = 1) -> None:
        """Starts the clock for the answer. What the pipe cannot take now goes while reading."""
        self._allowed = self._timeout * (1 + steps // STEPS_PER_TIMEOUT)
        self._deadline = time.monotonic() + self._allowed
        self._allowance = SPARE_BYTES + BYTES_PER_CELL * cells
        self._unsent = memoryview(bytes(self._unsent) + text.encode())
        self._write()

    def line(self) -> str:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if searched > LONGEST_LINE or self._allowance < 0:
                start = self._unread[:40].decode(errors="replace")
                raise FloodError("floods its output" + f' ("{start}...")' * (searched > 40))
            self._wait()
        text = self._unread[:end].decode(errors="replace")
        del self._unread[: end + 1]
        return text

    def take_stderr(self) -> str:
        """The end of what it has written there since the last call."""
        text, self._stderr = self._stderr.decode(errors="replace").strip(), b""
        summary = re.search("^SUMMARY: .*", text, re.MULTILINE)  # a sanitizer ends with a legend
        if summary:
            return summary[0]
        return text if len(text) <= STDERR_SHOWN else f"...{text[-STDERR_SHOWN:]}"

    def close(self) -> None:
        """Gives it a moment to finish by itself, as a coverage tool needs."""
        try:
            self._stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(min(self._timeout, 1))
        finally:
            self.kill()

    def _kill(self) -> None:
        self._group.kill()
        self._process.kill()  # it may have left the group

    def _wait(self) -> None:
        # Its children may hold the pipes open, so their end does not tell of its own.
        status = self._process.poll()
        is_open = self._stdout in self._selector.get_map()
        events = self._selector.select(0 if status is not None else PATIENCE if is_open else 0.001)
        for key, _ in events:
            if key.fileobj is self._stdin:
                self._write()
            elif not (chunk := os.read(key.fd, CHUNK)):
                self._selector.unregister(key.fileobj)
            elif key.fileobj is self._stdout:
                self._unread += chunk
                self._allowance -= len(chunk)
            else:
                self._stderr = (self._stderr + chunk)[-STDERR_KEPT:]
        is_late = time.monotonic() > self._deadline
        if status is not None and (is_late or not events):
            raise ProtocolError(ending(status))
        if is_late:
            raise SilenceError(f"does not answer within {self._allowed:g} s")

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # reading will tell what has become of it
            self._unsent = memoryview(b"")
        is_watched = self._stdin.fileno() in self._selector.get_map()
        if self._unsent and not is_watched:
            self._selector.register(self._stdin, selectors.EVENT_WRITE)
        elif is_watched and not self._unsent:
            self._selector.unregister(self._stdin)
