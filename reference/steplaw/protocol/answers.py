"""Takes a program, or the record of one, through a case, and reads its answers as a trace."""

import re
from collections.abc import Collection
from typing import Any, Protocol

import numpy as np

from steplaw.cases.case import Stop, Trace
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import FORMATS
from steplaw.protocol.requests import Script
from steplaw.protocol.words import CASES_HEAD, Line, ProtocolError, Source, next_line
from steplaw.report.describe import MOST_CHARACTERS

MOST_COUNTERS = 1024  # a counter may be shown once for each owner
_LINE_COUNT = re.compile("lines=([0-9]{1,18})")
_STOPS = ("refused", "unsupported", "crashed")


class Peer(Source, Protocol):
    def send(self, text: str, cells: int, steps: int = 1) -> None:
        """`cells` is how many the answer may have to show, and `steps` how many it takes."""


class OtherCaseError(ProtocolError):
    """The answers are well formed, but not to this case."""


class Conversation:
    """If `run` raises `ProtocolError`, `trace` holds the operations that were answered in full."""

    def __init__(self, script: Script, peer: Peer, state_names: Collection[str]) -> None:
        self._script, self._peer, self._state_names = script, peer, state_names
        self.trace = Trace([])

    def run(self, tag: str) -> Trace:
        script, trace = self._script, self.trace
        for number, request in enumerate(script.requests()):
            opening = "" if number else script.opening(tag)
            cells = sum(each.size for each in script.buffers)
            self._peer.send(opening + request.text, cells, request.steps)
            if opening:
                self._read_beginning(tag)
            state = self._read_answer()
            if trace.stop:
                break
            if request.ends_operation:
                trace.frames.append(script.memory.frame(state if request.steps else []))
        try:
            self._peer.send("end\n", 0)
            if (line := next_line(self._peer)).verb != "ended":
                raise line.error('"ended"')
        except ProtocolError:
            if not trace.stop:  # as when freeing memory finds that the last step has spoiled it
                trace.frames.pop()
            raise
        return trace

    def _read_beginning(self, tag: str) -> None:
        line = next_line(self._peer)
        if line.verb in (CASES_HEAD, "case"):
            raise ProtocolError("echoes its input instead of answering it")
        if line.verb != "begin":
            raise line.error('"begin" and the tag of the case')
        if line.rest().lower() != tag:
            raise OtherCaseError(f"answers another case: {line} does not have the tag {tag}")

    def _read_answer(self) -> list[dict[str, Array]]:
        params = self._script.case.params
        pieces: list[dict[str, bytearray]] = [{} for _ in params]
        lines = 0
        while (line := next_line(self._peer)).verb != "ok":
            lines += 1
            if line.verb == "cells":
                read_cells(line, self._script.buffers)
            elif line.verb == "state":
                self._read_state(line, pieces)
            elif line.verb in _STOPS:
                kind: Any = line.verb
                self.trace.stop = Stop(kind, line.rest()[: 8 * MOST_CHARACTERS] or kind)
                break
            else:
                raise line.error("cells, state, ok or an outcome")
        said = _LINE_COUNT.fullmatch(line.rest())
        if line.verb == "ok" and said and int(said[1]) != lines:
            raise ProtocolError(f"says that it has printed {said[1]} lines, but {lines} came")
        shown = [{name: np.frombuffer(raw) for name, raw in each.items()} for each in pieces]
        return shown if any(shown) else []

    def _read_state(self, line: Line, pieces: list[dict[str, bytearray]]) -> None:
        index = line.integer("a parameter", most=len(pieces) - 1)
        name, fmt = line.word("a name"), FORMATS[line.word("a format", FORMATS)]
        size = self._script.case.params[index].values.size
        room = max(size, MOST_COUNTERS) - len(pieces[index].get(name, b"")) // 8
        cells = line.cells(dtype_of(fmt), line.integer("a count", most=room))
        if name in self._state_names:
            with np.errstate(invalid="ignore"):  # a signalling NaN
                pieces[index].setdefault(name, bytearray()).extend(cells.astype(float).tobytes())


def read_cells(line: Line, buffers: list[Array]) -> None:
    buffer = buffers[line.integer("a buffer", most=len(buffers) - 1)]
    first = line.integer("a first cell", most=buffer.size)
    count = line.integer("a count", most=buffer.size - first)
    buffer[first : first + count] = line.cells(buffer.dtype, count)
