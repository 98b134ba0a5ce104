"""A file of cases: a program's whole input, with comments that hold what only the judge needs."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np

from steplaw.cases.case import (
    AddGroup,
    Case,
    Configure,
    Gradient,
    Idle,
    LaidOut,
    Operation,
    Resume,
    Save,
    Step,
)
from steplaw.cases.checks import check_of
from steplaw.cases.domain import features_of
from steplaw.cases.given_shapes import shapes_of
from steplaw.cases.plan import Plan
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import FORMATS, Format
from steplaw.protocol.answers import read_cells
from steplaw.protocol.files import LineFile
from steplaw.protocol.greeting import HEAD, Greeting
from steplaw.protocol.requests import FIRST_LINE, Script, Terms
from steplaw.protocol.words import CASES_HEAD, VERSION, Line, ProtocolError
from steplaw.rules import BUILT_IN
from steplaw.rules.lookup import rule_named
from steplaw.rules.rule import Rule

_MAKE_AGAIN = "make it again with `steplaw cases`"
_OF_THE_PLAN = ("seed", "search", "quick", "only", "cells", "shapes", "smallest_side", "without")
_OF_A_CASE = ("id", "about", "dyadic", "reuses_gradients", "listed_twice")


@dataclass(frozen=True)
class Head:
    """What the cases were made from, and for."""

    plan: Plan
    greeting: Greeting
    keywords: Mapping[str, object]


@dataclass(frozen=True)
class TaggedCase:
    tag: str  # a digest of its lines, which the program repeats
    case: Case


def write_cases(head: Head, terms: Terms, cases: Iterable[Case]) -> Iterator[str]:
    plan, count = head.plan, 0
    made: dict[str, object] = {"rule": plan.rule.arguments[0], "dtype": plan.fmt.name}
    made |= {"choices": dict(plan.rule.requested)}
    if plan.precision or plan.mix:
        made |= {"precision": plan.precision.words, "mix": plan.mix and plan.mix.name}
    made |= {name: getattr(plan, name) for name in _OF_THE_PLAN}
    yield FIRST_LINE
    yield _comment(**made, greeting=asdict(head.greeting), keywords=dict(head.keywords))
    for case in cases:
        for run in (case, *case.controls()):
            script = Script(terms, run)
            body = _body(script, is_control=run is not case)
            yield f"{script.opening(_digest(body))}{body}end\n"
            count += 1
    yield _comment(runs=count)


def read_head(file: LineFile, own_rule: Rule | None = None) -> Head:
    """A file of cases is data, so a rule's file is run only if the user names it as `own_rule`."""
    with _reading(file):
        lines = iter(file)
        first = next(lines, "")
        if HEAD.search(first):
            raise CheckError(f"{file.path} holds results, not cases: name the cases first")
        if (line := Line(first)).verb != CASES_HEAD:
            raise CheckError(f"{file.path} is not a file that `steplaw cases` wrote")
        if (version := line.integer("a version")) != VERSION:
            ours = f"this steplaw reads {VERSION}, so upgrade steplaw or {_MAKE_AGAIN}"
            raise CheckError(f"{file.path} has version {version}; {ours}")
        made = _commented(next(lines, ""))
        if made["rule"] not in BUILT_IN and not own_rule:
            raise CheckError(f"{file.path} is for a rule of your own: give --rule {made['rule']}")
        rule = rule_named(own_rule or made["rule"], made.get("choices"))
        fmt = FORMATS[made["dtype"]]
        how = {name: made[name] for name in _OF_THE_PLAN if name in made}
        how["shapes"] = shapes_of(how.get("shapes", ()))
        how["without"] = features_of(how.get("without", ()))
        mix = FORMATS[made["mix"]] if made.get("mix") else None
        plan = Plan(rule, fmt, **how, contract=made.get("precision"), mix=mix)
        greeting = Greeting(**{kind: tuple(names) for kind, names in made["greeting"].items()})
        return Head(plan, greeting, dict(made["keywords"]))


def read_cases(file: LineFile, head: Head, terms: Terms) -> Iterator[list[TaggedCase]]:
    """After the head. Each case comes with its control runs after it."""
    group: list[TaggedCase] = []
    with _reading(file):
        lines, count = iter(file), 0
        while (opening := Line(next(lines, ""))).verb == "case":
            tag, body = opening.word("a tag"), list(takewhile(lambda line: line != "end", lines))
            if _digest("\n".join([*body, ""])) != tag:
                raise ValueError("the case that ends here has been changed")
            note, fmt = _commented(body[0]), FORMATS[opening.rest().split()[-1]]
            case = _Parser(head.plan, terms, fmt).case(note, map(Line, body[1:]))
            if _digest(_body(Script(terms, case), note["control"])) != tag:
                why = f"this version of steplaw would write {case.id} differently"
                raise CheckError(f"{file.place}: {why}; {_MAKE_AGAIN}")
            if group and not note["control"]:
                yield group
                group = []
            group.append(TaggedCase(tag, case))
            count += 1
        if (written := _commented(opening.text)["runs"]) != count:
            raise ValueError(f"it holds {count} runs of the {written} that were written")
        if next(lines, None):
            raise ValueError("something follows its last line")
    yield from filter(None, [group])


@contextmanager
def _reading(file: LineFile) -> Iterator[None]:
    try:
        yield
    except CheckError:
        raise
    except (ProtocolError, ValueError, LookupError, TypeError, AttributeError) as error:
        why = "truncated" if file.is_at_end else f"damaged: {error}"
        raise CheckError(f"{file.place}: the file of cases is {why}; {_MAKE_AGAIN}") from error


def _comment(**fields: object) -> str:
    return f"# {json.dumps(fields)}\n"


def _commented(line: str) -> Any:
    return json.loads(line.removeprefix("#"))


def _digest(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:16]


def _body(script: Script, is_control: bool) -> str:
    case = script.case
    note = {name: getattr(case, name) for name in _OF_A_CASE}
    comment = _comment(**note, control=is_control, options=dict(case.options))
    return comment + "".join(request.text for request in script.requests())


class _Parser:
    """The inverse of `Script`, for one case."""

    def __init__(self, plan: Plan, terms: Terms, fmt: Format) -> None:
        self._fmt = self._next_format = fmt
        self._plan = plan
        self._options = {own: plan.rule.option(name) for name, own in terms.names.items()}
        self._buffers: list[Array] = []
        self._given: dict[str, dict[Any, Any]] = {}  # by verb, since the last operation
        self._param_views: dict[int, str] = {}  # the latest `param` line of each

    def case(self, note: Any, lines: Iterator[Line]) -> Case:
        for line in takewhile(lambda line: line.verb != "start", lines):
            self._give(line)
        params, setting = list(self._given["param"].values()), self._given.get("setting", {})
        self._given = {}
        operations: list[Operation] = []
        for line in lines:
            match line.verb:
                case "step":
                    grads = tuple(map(self._gradient, range(len(params))))
                    count, scaling = line.integer("a count", least=1), self._given.get("scale", {})
                    operations.append(Idle(grads, count) if count > 1 else Step(grads, **scaling))
                case "configure":
                    group = line.integer("a group") if line.rest() else None
                    operations.append(Configure(self._given["option"], group))
                case "group" if min(self._given["param"]) == len(params):  # else it is resuming
                    added = list(self._given["param"].values())
                    operations = [_lengthened(each, len(added)) for each in operations]
                    operations.append(AddGroup(len(added), self._given["option"]))
                    params += added
                case "group" | "start" if len(self._given["param"]) < len(params):
                    pass
                case "save":
                    operations.append(Save())
                case "load":
                    operations[-1] = Resume(self._given.get("setting", {}))
                case _:
                    self._give(line)
                    continue
            self._given = {}
        fields = {name: note[name] for name in _OF_A_CASE}
        fields["about"] = tuple(note["about"])
        case = Case(note["options"], tuple(params), tuple(operations), setting=setting, **fields)
        return replace(
            case, precision=self._plan.precision_at(check_of(self._plan.rule, case).level)
        )

    def _give(self, line: Line) -> None:
        verb = "setting" if line.verb in ("table", "lists") else line.verb
        given = self._given.setdefault(verb, {})
        match line.verb:
            case "format":
                self._next_format = FORMATS[line.word("a format", FORMATS)]
            case "buffer":
                number, size = line.integers("a buffer and its size", 2)
                given[number] = True
                fill, self._next_format = line.cells(dtype_of(self._next_format), 1), self._fmt
                self._buffers[number : number + 1] = [fill.repeat(size)]
            case "scale":
                given["found_inf"] = bool(line.integer("0 or 1", most=1))
                [scale] = line.cells(np.dtype(float), 1).tolist()
                given["grad_scale"] = None if scale == 1 else scale
            case "copy":
                self._buffers.append(self._buffers[line.integers("two buffers", 2)[1]])
            case "cells":
                read_cells(line, self._buffers)
            case "option":
                option = self._options[line.word("an option")]
                value = float(line.cells(np.dtype(float), 1)[0])
                given[option.name] = bool(value) if option.is_flag else value
            case "param" | "grad" | "previous":
                index = line.integer("a parameter")
                if verb == "param":
                    self._param_views[index] = line.text
                given[index] = self._tensor(line)
            case "table":
                name = line.word("a name")
                given[name] = self._tensor(line).values
            case "lists":
                name = line.word("a name")
                given[name] = [_counted(line) for _ in range(line.integer("a count"))]
            case "rows":
                index, dtype = line.integer("a parameter"), line.word("a type", ("int32", "int64"))
                shape = _counted(line)
                given[index] = np.array(line.integers("a row", prod(shape)), dtype).reshape(shape)

    def _tensor(self, line: Line) -> LaidOut:
        layout, buffer = line.word("a layout"), self._buffers[line.integer("a buffer")]
        size, offset, shape = buffer.itemsize, line.integer("an offset"), _counted(line)
        strides = [size * each for each in line.integers("a stride", len(shape), -buffer.size)]
        # Unlike as_strided, this refuses a view that leaves its buffer.
        bits = np.ndarray(shape, f"u{size}", buffer.view(np.uint8), size * offset, strides)
        return LaidOut(bits.copy().view(buffer.dtype), layout)

    def _gradient(self, index: int) -> Gradient | None:
        grad, rows, previous = (
            self._given.get(verb, {}).get(index) for verb in ("grad", "rows", "previous")
        )
        second = previous and previous.values
        return grad and Gradient(grad.values, grad.layout, rows, second, self._onto(index))

    def _onto(self, index: int) -> Array | None:
        """What the parameter holds, if its buffer has been filled since the last operation."""
        line = Line(self._param_views[index])
        _, _, _, buffer, *_ = line.text.split()
        line.integer("a parameter")
        return self._tensor(line).values if int(buffer) in self._given.get("buffer", ()) else None


def _lengthened(operation: Operation, count: int) -> Operation:
    if not isinstance(operation, Step):
        return operation
    return replace(operation, grads=(*operation.grads, *[None] * count))


def _counted(line: Line) -> list[int]:
    return line.integers("a number", line.integer("a count"))
