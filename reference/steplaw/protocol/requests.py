"""A case as the lines that a program is sent."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from steplaw.cases.case import AddGroup, Case, Configure, Idle, LaidOut, Resume, Save, Step, Values
from steplaw.numbers.arrays import Array, format_of
from steplaw.protocol.words import CASES_HEAD, VERSION, hex_words
from steplaw.running.memory import GRADIENT_GUARD, Placed, place
from steplaw.running.workspace import Workspace

FIRST_LINE = f"{CASES_HEAD} {VERSION}\n"
CELLS_PER_LINE = 128


@dataclass(frozen=True)
class Terms:
    """What all the cases for one program have in common."""

    rule: str
    names: Mapping[str, str]  # of the options that it takes: from the rule's name to its own
    keywords: Mapping[str, str]


@dataclass(frozen=True)
class Request:
    """Lines that get one answer."""

    text: str
    ends_operation: bool = True
    steps: int = 0


class Script:
    """`buffers` mirrors the program's memory, and grows as the requests are taken."""

    def __init__(self, terms: Terms, case: Case) -> None:
        self.terms, self.case, self.memory = terms, case, Workspace(case)
        self.buffers: list[Array] = []
        self._numbers: dict[Placed, int] = {}

    def opening(self, tag: str) -> str:
        return f"case {tag} {self.terms.rule} {self.case.fmt.name}\n"

    def requests(self) -> Iterator[Request]:
        """What stands between `opening` and "end"."""
        case, history = self.case, self.case.group_options()
        yield _request(
            (f"with {name} {word}" for name, word in self.terms.keywords.items()),
            self._options(next(history)[0]),
            *map(self._filled, dict.fromkeys(self.memory.params)),
            self._start(case.setting),
        )
        for operation, groups in zip(case.operations, history, strict=True):
            match operation:
                case Step():
                    steps = operation.count if isinstance(operation, Idle) else 1
                    yield _request(self._step(operation), steps=steps)
                case Configure(changes, group):
                    verb = "configure" if group is None else f"configure {group}"
                    yield _request(self._options(changes), [verb])
                case AddGroup():
                    yield _request(self._group(len(groups) - 1, groups[-1]))
                case Save():
                    yield Request("save\n")
                case Resume(setting):
                    yield Request("save\n", ends_operation=False)
                    again = self._options(groups[0]) if len(groups) > 1 else ()
                    yield _request(self._moved(), again, self._start(setting), ends_operation=False)
                    for number in range(1, len(groups)):
                        yield _request(self._group(number, groups[number]), ends_operation=False)
                    yield Request("load\n")

    def _group(self, number: int, options: Values) -> Iterator[str]:
        yield from self._options(options)
        yield from self._params(number)
        yield "group"

    def _params(self, group: int) -> Iterator[str]:
        sizes = self.case.group_sizes
        for index in range(sum(sizes[:group]), sum(sizes[: group + 1])):
            view = self._view(self.memory.params[index], self.case.params[index].layout)
            yield f"param {index} {view}"

    def _options(self, values: Values) -> Iterator[str]:
        for name, value in values.items():
            if name in self.terms.names:
                yield f"option {self.terms.names[name]} {hex_words(np.array([value], np.float64))}"

    def _start(self, setting: Mapping[str, Any]) -> Iterator[str]:
        yield from self._params(0)
        for name, value in setting.items():
            if isinstance(value, np.ndarray):
                placed = place(table := LaidOut(value), GRADIENT_GUARD)
                yield from self._filled(placed)
                yield f"table {name} {self._view(placed, table.layout)}"
            else:
                yield _joined("lists", name, len(value), *(_counted(each) for each in value))
        yield "start"

    def _moved(self) -> Iterator[str]:
        old = self.memory.params
        self.memory.move()
        for source, target in zip(old, self.memory.params, strict=True):
            yield f"copy {self._number(target)} {self._number(source)}"

    def _step(self, step: Step) -> Iterator[str]:
        lent = zip(step.grads, *self.memory.lend(step), strict=True)
        for index, (grad, present, previous) in enumerate(lent):
            if grad is None:
                continue
            if grad.onto is not None:
                yield from self._filled(self.memory.params[index])
            for verb, placed in {"grad": present, "previous": previous}.items():
                if placed is not None:
                    yield from self._filled(placed)
                    yield f"{verb} {index} {self._view(placed, grad.layout)}"
            if (rows := grad.rows) is not None:
                yield _joined("rows", index, rows.dtype, _counted(rows.shape), *rows.flat)
        if step.scaling:
            scale = hex_words(np.array([step.grad_scale or 1], np.float64))
            yield f"scale {int(step.found_inf)} {scale}"
        yield f"step {step.count if isinstance(step, Idle) else 1}"

    def _number(self, placed: Placed) -> int:
        if placed not in self._numbers:
            self._numbers[placed] = len(self.buffers)
            self.buffers.append(placed.buffer)
        return self._numbers[placed]

    def _filled(self, placed: Placed) -> Iterator[str]:
        """Most of a small buffer is guard cells, and those are said once."""
        number, bits = self._number(placed), placed.buffer.view(f"u{placed.buffer.itemsize}")
        if (fmt := format_of(placed.buffer.dtype)) is not self.case.fmt:
            yield f"format {fmt.name}"
        yield f"buffer {number} {bits.size} {hex_words(bits[:1])}"
        others = (bits != bits[0]).nonzero()[0]
        start, end = (others[0], others[-1] + 1) if others.size else (0, 0)
        for first in range(start, end, CELLS_PER_LINE):
            cells = bits[first : min(first + CELLS_PER_LINE, end)]
            yield f"cells {number} {first} {cells.size} {hex_words(cells)}"

    def _view(self, placed: Placed, layout: str) -> str:
        shape = _counted(placed.shape)
        return _joined(layout, self._number(placed), placed.offset, shape, *placed.strides)


def _request(*parts: Iterable[str], ends_operation: bool = True, steps: int = 0) -> Request:
    return Request("".join(f"{line}\n" for part in parts for line in part), ends_operation, steps)


def _joined(*words: object) -> str:
    return " ".join(map(str, words))


def _counted(items: Any) -> str:
    return _joined(len(items), *items)
