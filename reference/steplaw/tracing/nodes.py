"""Formulas as graphs. Equal formulas are the same node, and what is trivial is folded away."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

LAST_STEP = 2**31 - 2  # Optax's count stops there
CONDITIONS = ("gt", "ne", "not", "and")  # as numbers, they are 1 where they hold and 0 where not
ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ["add", "sub", "mul", "neg", "abs", "mod", "floordiv", "gt", "ne"]
    },
    **{name: getattr(math, name) for name in ["sqrt", "exp", "log", "cos", "floor", "ceil"]},
    "div": operator.truediv,
    "pow": operator.pow,
    "inverse_cbrt": lambda x: x ** (-1 / 3),
    "max": max,
    "min": min,
    "sign": lambda x: (x > 0) - (x < 0),
    "not": operator.not_,
    "and": lambda x, y: bool(x and y),
    "where": lambda test, x, y: x if test else y,
    "lerp": lambda start, end, weight: start + weight * (end - start),
}
_KEEP_WHOLE = ("add", "sub", "mul", "neg", "abs", "max", "min", "mod", "floordiv", "where")


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    args: tuple["Node", ...]
    label: Any  # a constant's value, a leaf's name or number, or the axes of a sum
    leaves: frozenset["Node"]  # other than constants and itself
    is_whole: bool  # a whole number, made of the count and the shape

    @property
    def inputs(self) -> frozenset["Node"]:
        return self.leaves if self.args or self.op == "const" else frozenset([self])

    def reads_only(self, *ops: str) -> bool:
        return all(each.op in ops for each in self.inputs)

    @property
    def data(self) -> frozenset["Node"]:
        """Those of its inputs that come of tensors."""
        return frozenset(each for each in self.inputs if each.op in ("p", "g", "state"))

    @property
    def is_plain(self) -> bool:
        """Whether a rule can work it out in Python."""
        return self.reads_only("count", "side", "size")


@cache
def node(op: str, args: tuple[Node, ...] = (), label: Any = None) -> Node:
    is_whole = op in ("count", "side", "size") or (op == "const" and float(label).is_integer())
    is_whole |= op in _KEEP_WHOLE and all(x.is_whole for x in args[op == "where" :])
    leaves = frozenset[Node]().union(*(each.inputs for each in args))
    is_whole &= all(each.op in ("count", "side", "size") for each in leaves)
    return Node(op, args, label, leaves, is_whole)


def leaf(op: str, label: object = None) -> Node:
    return node(op, (), label)


def const(value: float) -> Node:
    return leaf("const", float(value))


def count(offset: int = 0) -> Node:
    """t + offset."""
    return leaf("count", offset)


ZERO, ONE, PARAM, GRAD, SIZE = const(0), const(1), leaf("p"), leaf("g"), leaf("size")
UNSET = leaf("unset")  # what `empty` leaves in memory


def make(op: str, *args: Node, label: object = None) -> Node:
    return _of_constants(op, args) or _folded(op, args) or node(op, args, label)


def _of_constants(op: str, args: tuple[Node, ...]) -> Node | None:
    """What would round is left alone, since a kernel may round it further."""
    if op not in ON_NUMBERS or any(each.inputs for each in args):
        return None
    with suppress(ArithmeticError, LookupError, ValueError, TypeError):
        values = [value_of(each, {}) for each in args]
        result = ON_NUMBERS[op](*values)
        if op in CONDITIONS:
            return const(result)
        is_exact = Fraction(result) == Fraction(ON_NUMBERS[op](*map(Fraction, values)))
        if is_exact and all(each.op == "const" for each in args):
            return const(result)
    return None


def _folded(op: str, args: tuple[Node, ...]) -> Node | None:
    x, y = args[0], args[-1]
    is_shift = y.op == "const" and y.is_whole
    match op:
        case "add" | "sub" if x.op == "count" and is_shift:
            return count(x.label + int(y.label if op == "add" else -y.label))
        case "add" if y.op == "count" and x.op == "const":
            return make(op, y, x) if x.is_whole else None
        case "add" | "sub" if y is ZERO:
            return x
        case "add" | "sub" if x is ZERO:
            return y if op == "add" else make("neg", y)
        case "add" | "sub" if y.op == "neg":
            return make("sub" if op == "add" else "add", x, y.args[0])
        case "add" if x.op == "neg":
            return make("sub", y, x.args[0])
        case "sub" if x is y:
            return ZERO
        case "mul" | "div" if x is ZERO or (y is ZERO and op == "mul"):
            return ZERO
        case "div" if y.op == "div" and y.args[1] is ZERO:  # a way to switch a term off
            return ZERO
        case "mul" | "div" | "pow" if y is ONE:
            return x
        case "mul" if x is ONE:
            return y
        case "mul" | "div" if _is_negated(x):
            return make("neg", make(op, make("neg", x), y))
        case "mul" | "div" if _is_negated(y):
            return make("neg", make(op, x, make("neg", y)))
        case "neg" if x.op == "neg":
            return x.args[0]
        case "pow" if y is ZERO:
            return ONE
        case "total" | "sum" | "matmul" if ZERO in args:
            return ZERO
        case "transposed" if x.op == op or x.reads_only("option", "count", "side", "size"):
            return x.args[0] if x.op == op else x
        case "max" | "min" if x is y or y is const(math.inf if op == "min" else -math.inf):
            return x
        case "min" if y.op == "mul" and const(math.inf) in y.args:  # a limit that is switched off
            [factor] = set(y.args) - {const(math.inf)} or [ONE]
            return make("where", make("gt", ZERO, factor), y, x)
        case "not" if x.op == "not":
            return x.args[0]
        case "and" if x.op == "const" or y.op == "const":
            return ZERO if ZERO in args else y if x.op == "const" else x
        case "where" if x.op == "const" or args[1] is y:
            return y if x is ZERO else args[1]
        case "where" if x.op == "not":
            return make(op, x.args[0], y, args[1])
        case "ne" if x.op in CONDITIONS and y is ZERO:
            return x
        case "ne" if x is y or (y.op == "const" and math.isinf(y.label)):
            return ZERO if x is y else ONE
        case "gt" | "ne":
            return decided(op, x, y, first_step=1)
    return None


def _is_negated(x: Node) -> bool:
    return x.op == "neg" or (x.op == "const" and x.label < 0)


def decided(op: str, x: Node, y: Node, first_step: int) -> Node | None:
    """By the range of the count, and because no option is negative."""
    if op == "gt" and x.op in ("option", "given") and y is ZERO:
        return make("ne", x, y)
    (x_low, x_high), (y_low, y_high) = (_ends(each, first_step) for each in (x, y))
    if x_low > y_high or (op == "ne" and x_high < y_low):
        return ONE
    return ZERO if op == "gt" and x_high <= y_low else None


def _ends(x: Node, first_step: int) -> tuple[float, float]:
    if x.op == "const":
        return x.label, x.label
    if x.op == "count":
        return first_step + x.label, LAST_STEP + x.label
    least = {"option": 0, "given": 0, "side": 1, "size": 1}.get(x.op, -math.inf)
    return least, math.inf


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Each node once, after its arguments."""
    seen, stack = set[Node](), [(each, False) for each in reversed(list(roots))]
    while stack:
        x, is_ready = stack.pop()
        if is_ready:
            yield x
        elif x not in seen:
            seen.add(x)
            stack += [(x, True), *((each, False) for each in reversed(x.args))]


def rewritten(x: Node, change: Callable[[Node], Node | None]) -> Node:
    """`change` sees each node after its arguments have been changed."""
    new: dict[Node, Node] = {}
    for old in walk([x]):
        made = make(old.op, *map(new.__getitem__, old.args), label=old.label) if old.args else old
        new[old] = change(made) or made
    return new[x]


def at_step(x: Node, t: int) -> Node:
    return rewritten(x, lambda each: const(t + each.label) if each.op == "count" else None)


def value_of(x: Node, options: Mapping[str, float]) -> float:
    """Of a formula in the options alone."""
    if not x.args:
        return float(x.label) if x.op == "const" else options[x.label]
    return float(ON_NUMBERS[x.op](*(value_of(each, options) for each in x.args)))


def either(test: Node, x: Node, y: Node) -> Node:
    """x where the test holds and otherwise y, with the choice made as far inside as it can be."""
    if test.op == "not":
        return either(test.args[0], y, x)
    is_of_a_leaf = test.op == "ne" and test.args[1].op == "const" and not test.args[0].args
    if is_of_a_leaf and rewritten(x, {test.args[0]: test.args[1]}.get) is y:
        return x
    if test.op == "gt" and {x, y} == set(test.args):
        return make("max" if x is test.args[0] else "min", x, y)
    if x is not y and (x.op, x.label, len(x.args)) == (y.op, y.label, len(y.args)):
        differing = [n for n, each in enumerate(x.args) if each is not y.args[n]]
        if len(differing) == 1 and x.op not in ("pow", "where", "total", "sum", "matmul"):
            [n] = differing
            inner = either(test, x.args[n], y.args[n])
            return make(x.op, *x.args[:n], inner, *x.args[n + 1 :], label=x.label)
    return make("where", test, x, y)
