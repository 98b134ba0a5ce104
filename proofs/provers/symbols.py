"""Runs shipped rules on SymPy expressions."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
from sympy import Abs, Expr, Piecewise, Rational, sqrt

from spec.principles import exact, largest
from spec.tensors import cellwise
from steplaw.numbers.arithmetic import Arithmetic, Opaque
from steplaw.numbers.tensors import Tensor, TensorArithmetic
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


def as_written(constant: float) -> Expr:
    """A rule's 0.2 means a fifth, and not the float64 nearest to it."""
    return Rational(repr(constant)) if isinstance(constant, float) else exact(constant)


class RealArithmetic(Arithmetic[Real]):
    def scalar(self, value: float) -> Real:
        return Real(as_written(value))

    def sqrt(self, x: Real) -> Real:
        return Real(sqrt(x.expr))

    def inverse_cbrt(self, x: Real) -> Real:
        return Real(x.expr ** Rational(-1, 3))

    def power(self, base: Real, exponent: int) -> Real:
        return Real(base.expr ** exact(exponent))

    def real_power(self, base: float, exponent: Real) -> Real:
        return Real(as_written(base) ** exponent.expr)

    def maximum(self, x: Real, y: Real) -> Real:
        if x.expr == -y.expr:
            return Real(Abs(x.expr, evaluate=False))
        return Real(largest(x.expr, y.expr))

    def select(self, test: Real, if_positive: Real, otherwise: Real) -> Real:
        return Real(Piecewise((if_positive.expr, test.expr > 0), (otherwise.expr, True)))


def options(options_type: type[Any], **values: Any) -> Any:
    """A rule's options, lifted by the shipped code. A symbol turns an option on, and 0 off."""
    return lift(options_type, values, exact)


def run(function: Callable[..., Any], *numbers: Any, **structure: Any) -> Any:
    """`function(arithmetic, *numbers, **structure)`, from expressions to expressions."""
    result = function(RealArithmetic(), *_mapped(Expr, Real, numbers), **structure)
    return _mapped(Real, lambda x: x.expr, result)


def run_on_tensors(function: Callable[..., Any], *numbers: Any, **structure: Any) -> Any:
    """The same on arrays of expressions, by the shipped arithmetic of tensors."""
    ar = TensorArithmetic(RealArithmetic())
    lifted = _mapped(np.ndarray | Expr, lambda x: Tensor(ar, np.frompyfunc(Real, 1, 1)(x)), numbers)
    result = function(ar, *lifted, **structure)
    return _mapped(Tensor, lambda x: cellwise(lambda cell: cell.expr, x.cells), result)


def _mapped(leaf: Any, change: Callable[[Any], Any], tree: Any) -> Any:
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
