"""Numbers that obey no law. Two runs give the same tree only if they do the same operations on the
same operands, and then they agree in every bit under any rounding."""

from collections.abc import Sequence
from typing import Any

from sympy import S

from proofs.outcome import PROVED, Outcome, refuted
from proofs.provers.counts import Count
from steplaw.numbers.arithmetic import Arithmetic, Opaque


class Tree(Opaque):
    def __init__(self, label: object, *operands: Any) -> None:
        self.text = f"{label}({', '.join(map(str, operands))})" if operands else str(label)

    def __add__(self, other: "Tree") -> "Tree":
        return Tree("add", self, other)

    def __sub__(self, other: "Tree") -> "Tree":
        return Tree("subtract", self, other)

    def __mul__(self, other: "Tree") -> "Tree":
        return Tree("multiply", self, other)

    def __truediv__(self, other: "Tree") -> "Tree":
        return Tree("divide", self, other)

    def __neg__(self) -> "Tree":
        return Tree("negate", self)

    def __str__(self) -> str:
        return self.text


def _operation(label: str) -> Any:
    return lambda _, *operands: Tree(label, *(S(x) if type(x) is Count else x for x in operands))


class TreeArithmetic(Arithmetic[Tree]):
    """Every operation that a profile may round in its own way is a node of its own."""

    scalar = _operation("scalar")
    sqrt = _operation("sqrt")
    inverse_cbrt = _operation("inverse_cbrt")
    power = _operation("power")
    maximum = _operation("maximum")
    select = _operation("select")
    wide = _operation("wide")
    narrow = _operation("narrow")
    multiply_add = _operation("multiply_add")
    add_products = _operation("add_products")
    lerp = _operation("lerp")


def same_operations(found: Sequence[Tree], expected: Sequence[Tree]) -> Outcome:
    for left, right in zip(found, expected, strict=True):
        if left.text != right.text:
            return refuted(f"{left} is not {right}")
    return PROVED
