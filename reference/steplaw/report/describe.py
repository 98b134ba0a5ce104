"""Cases and symptoms, in words."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.cases.case import (
    AddGroup,
    Case,
    Configure,
    Gradient,
    Idle,
    Operation,
    Resume,
    Step,
)
from steplaw.cases.huge import SUMMARIES, marked_cells
from steplaw.judging.symptoms import Symptom
from steplaw.numbers.arrays import Array, dtype_of, format_of
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format, widest
from steplaw.rules.options import AUTOMATIC
from steplaw.rules.rule import Rule

MOST_OPERATIONS, MOST_CELLS, MOST_CHARACTERS = 7, 6, 240
_NO_GRADIENT = "g=-"


def as_text(text: str, limit: int = MOST_CHARACTERS) -> str:
    """A subject's words, on one line and with nothing that a terminal would obey."""
    words = " ".join(text[: 8 * limit].split())
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)
    return shown if len(shown) <= limit else f"{shown[: limit - 3]}..."


def number(value: float, fmt: Format = FLOAT64) -> str:
    """The fewest digits that give the value back in that format."""
    if not math.isfinite(value) or (value == int(value) and abs(value) < 1e9):
        return f"{value:.0f}"
    for digits in range(1, 17):
        text = f"{value:.{digits}g}"
        with np.errstate(all="ignore"):
            if float(np.array(float(text)).astype(dtype_of(fmt))) == value:
                return repr(value) if len(repr(value)) <= 9 else text
    return repr(value)


def place(case: Case, symptom: Symptom) -> str:
    steps = case.steps_through(symptom.operation)
    if symptom.operation < 0:
        when = "construction"
    elif isinstance(operation := case.operations[symptom.operation], Step):
        when = f"step {steps}"
    else:
        when = f"{_operation(case, operation, symptom)}, after step {steps}"
    cell: int | str | None = symptom.cell
    if case.huge_size and symptom.cell is not None:
        cell = [*marked_cells(case.huge_size), *["among the zeros"] * SUMMARIES][symptom.cell]
    parts = {"parameter": symptom.parameter, "cell": cell}
    return ", ".join([when, *(f"{name} {n}" for name, n in parts.items() if n is not None)])


def outcome(case: Case, symptom: Symptom) -> str:
    if symptom.expected is None or symptom.seen is None:
        return as_text(symptom.stop.message, 2 * MOST_CHARACTERS) if symptom.stop else symptom.words
    fmt = case.format_of(symptom.parameter)
    fmt = widest(fmt, FLOAT32) if symptom.subject and case.precision else fmt
    expected = number(symptom.expected, fmt)
    if math.isfinite(symptom.expected) and symptom.error:
        miss = abs(symptom.seen - symptom.expected)
        digits = 2 + math.log10(abs(symptom.expected) / miss + 1) if 0 < miss < math.inf else 0
        rounded = f"{symptom.expected:.{min(max(math.ceil(digits), 6), 17)}g}"
        expected = min(expected, rounded, key=len)
        expected += f" (within {symptom.error:.2g})"
    prefix = f"{symptom.subject}: " if symptom.subject else ""
    return f"{prefix}expected {expected}, got {number(symptom.seen, fmt)}"


def inputs(rule: Rule, case: Case, symptom: Symptom) -> list[str]:
    """The blamed cell's numbers and the options; then whatever else is special about the case."""
    operations = case.operations[: max(symptom.operation + 1, 1)]
    shown = [_operation(case, each, symptom) for each in operations[-MOST_OPERATIONS:]]
    earlier = ["..."] * (len(operations) > MOST_OPERATIONS)
    on: dict[str, object] = {
        o.name: case.options[o.name] for o in rule.options if case.options[o.name] != o.off
    }
    on |= {o.name: None for o in rule.options if o.automatic and on[o.name] == AUTOMATIC}
    index = symptom.parameter or 0
    first = [f"p={_cells(case, case.params[index].values, symptom.cell)}"]
    lines = []
    if all(each.startswith("g=") and " " not in each for each in shown):
        first.append("g=" + ",".join([*earlier, *(each[2:] for each in shown)]))
    else:
        lines.append("then: " + "; ".join([*earlier, *shown]))
    if _NO_GRADIENT in shown:
        lines.append("(- stands for a step without a gradient)")
    lines += [f"{name}={as_text(_plain(value), 80)}" for name, value in case.setting.items()]
    if special := ", ".join(_particulars(case, index)):
        lines.append(special)
    return ["  ".join([*first, _options(on)]), *lines]


def pattern(wrong: Array) -> str | None:
    """Which cells are wrong, if they are not all and not scattered."""
    size, cells = wrong.size, np.flatnonzero(wrong)
    first, end = int(cells[0]), int(cells[-1]) + 1
    gaps = {b - a for a, b in pairwise(cells[:64].tolist())}
    if len(cells) > 2 and len(gaps) == 1 and gaps != {1}:
        return f"of {size} cells, one in {gaps.pop()} is wrong, from cell {first} on"
    if size < 4 or end - first == size or 2 * len(cells) <= end - first:
        return None
    span = f"of {size} cells, " + (
        f"only cell {first} is wrong" if end == first + 1 else f"{first} to {end - 1} are wrong"
    )
    for width in (2**k for k in range(1, size.bit_length())):
        if (first, end) == (size - size % width, size):
            return f"{span}: the tail after blocks of {width}"
        if (first, end) == (0, size - size % width):
            return f"{span}: the full blocks of {width}"
    return span if len(cells) == end - first else None


def _options(values: Mapping[str, object]) -> str:
    def shown(name: str, value: Any) -> str:
        return (
            name if value is True else f"{name}={None if value is None else number(float(value))}"
        )

    return "  ".join(shown(*each) for each in values.items())


def _plain(value: object) -> str:
    return str(value.astype(float).tolist() if isinstance(value, np.ndarray) else value)


def _cells(case: Case, values: Array, cell: int | None) -> str:
    cells, fmt = flat(values), format_of(values.dtype)
    if cell is not None and cell < cells.size and not case.setting:
        return number(float(cells[cell]), fmt)
    shown = [number(each, fmt) for each in cells[:MOST_CELLS].tolist()]
    return shown[0] if cells.size == 1 else f"[{','.join(shown + ['...'] * (cells.size > 6))}]"


def _gradient(case: Case, grad: Gradient | None, cell: int | None) -> str:
    if grad is None:
        return _NO_GRADIENT
    if grad.rows is not None:
        rows = as_text(str(grad.rows.tolist()), 30)
        return f"rows {rows} ({grad.rows.dtype}) g={_cells(case, grad.values, None)}"
    second = "" if grad.previous is None else f" previous={_cells(case, grad.previous, cell)}"
    written = "" if grad.onto is None else f"the caller sets p={_cells(case, grad.onto, cell)}; "
    return f"{written}g={_cells(case, grad.values, cell)}{second}"


def _operation(case: Case, operation: Operation, symptom: Symptom) -> str:
    match operation:
        case Idle(count=count):
            return f"{count} steps with g=0"
        case Step() if case.setting:
            return "step"
        case Step(grads):
            gradient = _gradient(case, grads[symptom.parameter or 0], symptom.cell)
            return f"{gradient} {_options(operation.scaling)}".rstrip()
        case Configure(changes, group):
            return f"set {_options(changes)}" + ("" if group is None else f" in group {group}")
        case AddGroup(count, options):
            return f"add a group of {count}" + (f" with {_options(options)}" if options else "")
        case Resume(meanwhile="saver"):
            return "save, step on, and load what was saved"
        case Resume(meanwhile="loader"):
            return "save, load, step on, and load again"
        case Resume(setting):
            return " ".join(["save and load", *(f"{k}={_plain(v)}" for k, v in setting.items())])
        case _:
            return "save"


def _particulars(case: Case, index: int) -> Iterator[str]:
    param = case.params[index]
    shapes = [(case.huge_size,) if case.huge_size else each.values.shape for each in case.params]
    if len(shapes) < 5 and set(shapes) != {(1,)} and not case.setting:
        yield f"shape {' and '.join(map(str, shapes))}"
    elif shapes[index] != (1,) and not case.setting:
        yield f"shape {shapes[index]}"
    if len({each.values.dtype for each in case.params}) > 1:
        yield f"p is in {case.format_of(index).name}"
    if param.layout != "contiguous":
        yield f"p is {param.layout}"
    for layout in sorted({grad.layout for grad in case.gradients()} - {"contiguous"}):
        yield f"g is {layout}"
    if case.neighbour:
        yield "a second instance steps in turn"
    if case.reuses_gradients:
        yield "each gradient is written over the last"
    if len(case.params) > 1:
        yield "p is listed twice" if case.listed_twice else f"{len(case.params)} parameters"
        if len(case.params) < 5 and not all(all(step.grads) for step in case.steps):
            words = ("".join("g" if g else "-" for g in step.grads) for step in case.steps)
            yield f"their gradients by step: {' '.join(words)}"
