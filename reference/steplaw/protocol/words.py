"""Lines of words: whole numbers in decimal, and floats as the hex digits of their bits."""

import re
from collections.abc import Collection
from typing import Protocol

import numpy as np

from steplaw.numbers.arrays import Array, Dtype
from steplaw.report.describe import as_text

VERSION = 1
PROGRAM_HEAD, CASES_HEAD = "steplaw-program", "steplaw-cases"
LONGEST_LINE = 1 << 25  # bytes; the largest tensor fits on one, in float64

_WORD = re.compile(r"\s*(\S*)", re.ASCII)
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_CELLS = {
    size: re.compile(rf"(?:\s+[0-9a-fA-F]{{{2 * size}}})*+\s*", re.ASCII) for size in (2, 4, 8)
}


class ProtocolError(Exception):
    """The other side has not said what it should have. The message completes "the program ..."."""


class Source(Protocol):
    def line(self) -> str:
        """Raises `ProtocolError` if there is none."""


def hex_words(cells: Array) -> str:
    size = cells.itemsize
    return cells.view(f"u{size}").astype(f">u{size}").tobytes().hex(" ", size)


class Line:
    """Reads the words after the first from left to right."""

    def __init__(self, text: str) -> None:
        self.text, self._at = text, 0
        self.verb = self._next()

    def error(self, expected: str) -> ProtocolError:
        return ProtocolError(f"breaks the protocol: expected {expected} in {self}")

    def __str__(self) -> str:
        return f'"{as_text(self.text, 60)}"'

    def word(self, what: str, choices: Collection[str] = ()) -> str:
        word = self._next()
        if not word or (choices and word not in choices):
            raise self.error(what)
        return word

    def integer(self, what: str, least: int = 0, most: int = 1 << 62) -> int:
        word = self._next()
        if not _INTEGER.fullmatch(word):
            raise self.error(what)
        if not least <= int(word) <= most:
            raise self.error(f"{what} from {least} to {most}")
        return int(word)

    def integers(self, what: str, count: int, least: int = 0) -> list[int]:
        return [self.integer(what, least) for _ in range(count)]

    def cells(self, dtype: Dtype, count: int) -> Array:
        """The rest of the line."""
        size = dtype.itemsize
        is_hex = _CELLS[size].fullmatch(self.text, self._at)
        if not is_hex or len(raw := bytes.fromhex(self.text[self._at :])) != count * size:
            raise self.error(f"{count} cells of {2 * size} hex digits each")
        return np.frombuffer(raw, f">u{size}").astype(f"u{size}").view(dtype)

    def rest(self) -> str:
        return self.text[self._at :].strip()

    def _next(self) -> str:
        match = _WORD.match(self.text, self._at)
        assert match is not None
        self._at = match.end()
        return match[1]


def next_line(source: Source) -> Line:
    """Passes over blank lines and comments."""
    while True:
        line = Line(source.line())
        if line.verb and not line.verb.startswith("#"):
            return line
