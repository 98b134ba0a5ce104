"""The lines of a file that may have been through a terminal, an editor or another system."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from steplaw.protocol.words import LONGEST_LINE, ProtocolError


class EndError(ProtocolError):
    pass


class LineFile:
    """A `Peer` that has said all it will say."""

    def __init__(self, path: Path, text: io.TextIOWrapper) -> None:
        self.path, self._text = path, text
        self._number, self.is_at_end = 0, False

    @property
    def place(self) -> str:
        return f"{self.path}, line {self._number}" if self._number else str(self.path)

    def send(self, text: str, cells: int, steps: int = 1) -> None:
        return

    def line(self) -> str:
        line = self._text.readline(LONGEST_LINE)
        self._number += bool(line)
        if len(line) == LONGEST_LINE:
            raise ProtocolError(f"has a line of more than {LONGEST_LINE} characters")
        self.is_at_end = not line.endswith("\n")
        if not line:
            raise EndError("ends")
        return line

    def __iter__(self) -> Iterator[str]:
        """The remaining lines that are not blank, stripped."""
        while not self.is_at_end:
            try:
                yield from filter(None, [self.line().strip()])
            except EndError:
                return


@contextmanager
def open_lines(path: Path) -> Iterator[LineFile]:
    with open(path, "rb") as raw:
        is_wide = raw.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell
        with io.TextIOWrapper(raw, "utf-16" if is_wide else "utf-8-sig", "replace") as text:
            yield LineFile(path, text)
