"""Runs shipped rules on SymPy expressions."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from sympy import Expr, Max, Piecewise, Rational, sqrt

from spec.principles import exact
from steplaw.numbers.arithmetic import Arithmetic, Opaque
from steplaw.rules.options import lift


class Real(Opaque):
    """An expression that cannot be compared, so a rule takes one path for all values."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def __add__(self, other: "Real") -> "Real":
        return Real(self.expr + other.expr)

    def __sub__(self, other: "Real") -> "Real":
        return Real(self.expr - other.expr)

    def __mul__(self, other: "Real") -> "Real":
        return Real(self.expr * other.expr)

    def __truediv__(self, other: "Real") -> "Real":
        return Real(self.expr / other.expr)

    def __neg__(self) -> "Real":
        return Real(-self.expr)


class RealArithmetic(Arithmetic[Real]):
    def scalar(self, value: float) -> Real:
        return Real(exact(value))

    def sqrt(self, x: Real) -> Real:
        return Real(sqrt(x.expr))

    def inverse_cbrt(self, x: Real) -> Real:
        return Real(x.expr ** Rational(-1, 3))

    def power(self, base: Real, exponent: int) -> Real:
        return Real(base.expr**exponent)

    def maximum(self, x: Real, y: Real) -> Real:
        return Real(Max(x.expr, y.expr, evaluate=False))

    def select(self, test: Real, if_positive: Real, otherwise: Real) -> Real:
        return Real(Piecewise((if_positive.expr, test.expr > 0), (otherwise.expr, True)))


def options(options_type: type[Any], **values: Any) -> Any:
    """A rule's options, lifted by the shipped code. A symbol turns an option on, and 0 off."""
    return lift(options_type, values, exact)


def run(function: Callable[..., Any], *numbers: Any, **structure: Any) -> Any:
    """`function(arithmetic, *numbers, **structure)`, from expressions to expressions."""
    result = function(RealArithmetic(), *_mapped(Expr, Real, numbers), **structure)
    return _mapped(Real, lambda x: x.expr, result)


def _mapped(leaf: type[Any], change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, leaf):
        return change(tree)
    if isinstance(tree, list | tuple):
        return [_mapped(leaf, change, each) for each in tree]
    if isinstance(tree, Mapping):
        return {name: _mapped(leaf, change, each) for name, each in tree.items()}
    if is_dataclass(tree) and not isinstance(tree, type):
        parts = {field.name: getattr(tree, field.name) for field in fields(tree)}
        return replace(tree, **_mapped(leaf, change, parts))
    return tree
