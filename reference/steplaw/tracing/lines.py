"""Cuts an outcome into named lines, and writes each as mathematics or as a rule's Python."""

import keyword
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import count as numbers_from

from steplaw.report.describe import as_text
from steplaw.tracing.formula import NEW_PARAM
from steplaw.tracing.nodes import CONDITIONS, ONE, ZERO, Node, const, make, rewritten, walk
from steplaw.tracing.paths import Outcome

SHORTEST_NAMED = 30  # characters, of a part that is used twice
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "floordiv": "//"}
_SIGNS |= {"gt": ">", "ne": "!=", "and": "and"}
_BINDING = {"where": 0, "and": 1, "not": 2, "gt": 3, "ne": 3, "add": 4, "sub": 4, "pow": 7}
_BINDING |= dict.fromkeys(["neg", "mul", "div", "mod", "floordiv"], 5)
_ATOM = 9


def number(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)


class Writer(ABC):
    width = 96

    def __init__(self, taken: Collection[str]) -> None:
        self._taken, self._names = set(taken), dict[Node, str]()

    @abstractmethod
    def new_name(self, state: str) -> str: ...

    @abstractmethod
    def spelled(self, x: Node) -> tuple[str, int]:
        """With how tightly it binds."""

    def lines(self, outcome: Outcome) -> Iterator[tuple[str, str]]:
        """Names, each with its formula: the state, what several lines share, and the parameter."""
        self._names = {}
        ordered = dict(sorted(outcome.items(), key=lambda each: each[0] == NEW_PARAM))
        order = list(walk(ordered.values()))
        uses = Counter(arg for x in order for arg in x.args)
        for x in order:
            owners = [name for name, each in ordered.items() if each is x]
            room = self.width - max((len(self.new_name(each)) for each in owners), default=3) - 3
            while len(self.text(x)) > room and (part := self._longest_part(x)):
                yield self._named(part, self._fresh())
            for name in owners:
                yield self._named(x, self.new_name(name))
            is_shared = uses[x] > 1 and len(self.text(x)) >= SHORTEST_NAMED
            if is_shared and self.may_name(x):
                yield self._named(x, self._fresh())

    def may_name(self, x: Node) -> bool:
        return bool(x.args) and x not in self._names

    def _longest_part(self, x: Node) -> Node | None:
        parts = [each for each in x.args if self.may_name(each)]
        unnamed = [each for each in x.args if each not in self._names]
        inner = [y for each in unnamed for y in each.args if self.may_name(y)]
        return max(parts or inner, key=lambda each: len(self.text(each)), default=None)

    def _named(self, x: Node, name: str) -> tuple[str, str]:
        text = self.text(x)
        if self.may_name(x):
            self._names[x] = name
        return name, text

    def _fresh(self) -> str:
        name = next(f"u{n}" for n in numbers_from(1) if f"u{n}" not in self._taken)
        self._taken.add(name)
        return name

    def text(self, x: Node, at_least: int = 0) -> str:
        if x in self._names:
            return self._names[x]
        text, binding = self.spelled(x)
        return f"({text})" if binding < at_least else text

    def call(self, name: str, *operands: Node | str) -> tuple[str, int]:
        texts = (each if isinstance(each, str) else self.text(each) for each in operands)
        return f"{name}({', '.join(texts)})", _ATOM

    def usual(self, x: Node) -> tuple[str, int]:
        """As Python and mathematics both have it."""
        binding = _BINDING.get(x.op, _ATOM)
        if x.op == "const":
            return number(x.label), _ATOM if x.label >= 0 else _BINDING["neg"]
        if x.op == "count":
            shift = f" {'+' if x.label > 0 else '-'} {abs(x.label)}" * bool(x.label)
            return f"t{shift}", _BINDING["add"] if shift else _ATOM
        if x.op in _SIGNS:
            is_associative = x.op == x.args[1].op and x.op in ("mul", "and")
            right = self.text(x.args[1], binding + (not is_associative))
            return f"{self.text(x.args[0], binding)} {_SIGNS[x.op]} {right}", binding
        if x.op == "not" and x.args[0].op in ("gt", "ne"):
            left, right = (self.text(each, 4) for each in x.args[0].args)
            return f"{left} {'<=' if x.args[0].op == 'gt' else '=='} {right}", _BINDING["gt"]
        if x.op in ("neg", "not"):
            return ("-" if x.op == "neg" else "not ") + self.text(x.args[0], binding), binding
        if x.op == "where":
            test, then, otherwise = (self.text(each, 1) for each in x.args)
            return f"{then} if {test} else {otherwise}", binding
        return self.call(x.op, *x.args) if x.args else (x.op, _ATOM)


class Mathematics(Writer):
    def new_name(self, state: str) -> str:
        return f"{as_text(state) or 'p'}'"

    def lines(self, outcome: Outcome) -> Iterator[tuple[str, str]]:
        return super().lines({name: rewritten(x, _without_lerp) for name, x in outcome.items()})

    def spelled(self, x: Node) -> tuple[str, int]:
        match x.op:
            case "option" | "state":
                return as_text(x.label), _ATOM
            case "side":
                return f"shape[{x.label}]", _ATOM
            case "pow" if x.args[0] is const(math.e):
                return self.call("exp", x.args[1])
            case "pow":
                return "^".join(self.text(each, _ATOM) for each in x.args), _BINDING["pow"]
            case "total":
                return self.call("sum", *x.args)
            case "sum":
                return self.call("sum", *x.args, f"axes={list(x.label)}")
        return self.usual(x)


def _without_lerp(x: Node) -> Node | None:
    if x.op == "sub" and x.args[0] is ONE and x.args[1].op == "sub" and x.args[1].args[0] is ONE:
        return x.args[1].args[1]
    if x.op != "lerp":
        return None
    start, end, weight = x.args
    rest = rewritten(make("sub", ONE, weight), _without_lerp)
    return make("add", make("mul", rest, start), make("mul", weight, end))


class _Plain(Writer):
    """Python's own arithmetic, on the count and the shape."""

    def new_name(self, state: str) -> str:
        return state

    def spelled(self, x: Node) -> tuple[str, int]:
        match x.op:
            case "side":
                return f"ar.shape(p)[{x.label}]", _ATOM
            case "size":
                return "math.prod(ar.shape(p))", _ATOM
            case "pow":
                return " ** ".join(self.text(each, _ATOM) for each in x.args), _BINDING["pow"]
            case "sqrt" | "exp" | "log" | "cos" | "floor" | "ceil":
                return self.call(f"math.{x.op}", *x.args)
            case "const" if x.label == math.inf:
                return "math.inf", _ATOM
        return self.usual(x)


_IN_PYTHON = ("exp", "log", "cos", "floor", "ceil", "mod", "floordiv", *CONDITIONS)
_OF_AR = {"max": "maximum", "min": "minimum", "abs": "absolute", "matmul": "matrix_product"}


class Python(Writer):
    width = 88

    def __init__(self, state: Collection[str], has_joint_totals: bool) -> None:
        self.variables: dict[str, str] = {}
        taken = {"ar", "o", "p", "g", "state", "t", "math", "Stepped"}
        for name in state:
            variable = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
            while {variable, f"new_{variable}"} & taken or keyword.iskeyword(variable):
                variable += "_"
            self.variables[name] = variable
            taken |= {variable, f"new_{variable}"}
        super().__init__(taken | {"new_p"})
        self._total, self._plain = "total_of_all" if has_joint_totals else "total", _Plain(())

    def new_name(self, state: str) -> str:
        return f"new_{self.variables.get(state, 'p')}"

    def may_name(self, x: Node) -> bool:
        return super().may_name(x) and not x.is_whole

    def spelled(self, x: Node) -> tuple[str, int]:
        if x is ZERO:
            return "ar.zero", _ATOM
        if x.is_whole or x.op == "const" or (x.is_plain and x.op in _IN_PYTHON):
            return self.call("ar.scalar", self._plain.text(x))
        match x.op, x.args:
            case "option", _:
                return f"o.{x.label}", _ATOM
            case "state", _:
                return self.variables[x.label], _ATOM
            case "add" | "sub" | "mul" | "div", (a, b) if (a.op == "const") != (b.op == "const"):
                return self._with_a_constant(x.op, a, b)
            case "add" | "sub" | "mul" | "div" | "neg" | "p" | "g", _:
                return self.usual(x)
            case "pow", (base, exponent):
                return self._power(base, exponent)
            case "where", (test, then, otherwise):
                return self._selection(test, then, otherwise)
            case "gt" | "ne" | "not" | "and", _:
                return self._selection(x, ONE, ZERO)
            case "sum", (summed,):
                return self.call("ar.sum_along", summed, *map(str, x.label))
        name = self._total if x.op == "total" else _OF_AR.get(x.op, x.op)
        return self.call(f"ar.{name}", *x.args)

    def _with_a_constant(self, op: str, a: Node, b: Node) -> tuple[str, int]:
        binding = _BINDING[op]
        left, right = (
            (self._plain if x.op == "const" else self).text(x, at_least)
            for x, at_least in [(a, binding), (b, binding + 1)]
        )
        return f"{left} {_SIGNS[op]} {right}", binding

    def _power(self, base: Node, exponent: Node) -> tuple[str, int]:
        if exponent.op == "const" and exponent.is_whole:
            if exponent.label <= 3:
                return f"{self.text(base, _ATOM)} ** {number(exponent.label)}", _BINDING["pow"]
            rest, square = (make("pow", base, const(n)) for n in (exponent.label - 2, 2))
            return self.usual(make("mul", rest, square))
        if exponent.is_whole and not (base.op == "const" and base.label > 1):
            return self.call("ar.power", base, self._plain.text(exponent))
        return self.call("ar.real_power", self._plain.text(base), exponent)

    def _selection(self, test: Node, then: Node, otherwise: Node) -> tuple[str, int]:
        if test.is_plain:
            sides = self.text(then, 1), self._plain.text(test, 1), self.text(otherwise, 1)
            return "{} if {} else {}".format(*sides), _BINDING["where"]
        if test.op == "not":
            return self._selection(test.args[0], otherwise, then)
        if test.op == "and":
            return self.call("ar.select", make("mul", *test.args), then, otherwise)
        gap = make("sub", *test.args)
        return self.call("ar.select", gap if test.op == "gt" else make("abs", gap), then, otherwise)


def listed(values: Mapping[str, object]) -> str:
    return ", ".join(as_text(f"{name}={value!r}", 60) for name, value in values.items())
