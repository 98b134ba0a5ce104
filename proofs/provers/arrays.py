"""A SymPy expression that NumPy code accepts in place of an array. It stands for any one cell."""

import math
import operator
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy
from numpy.lib.mixins import NDArrayOperatorsMixin
from sympy import Basic, Expr, S

from proofs.provers.branches import Path
from spec.principles import exact


def expression(x: Any) -> Basic:
    if isinstance(x, Symbolic):
        return x.expr
    if isinstance(x, Basic | bool | np.bool_):
        return x if isinstance(x, Basic) else S(bool(x))
    return exact(x) if math.isfinite(x) else S(x)


def _number(x: Basic) -> Expr:
    """NumPy counts a truth value as 1 or 0."""
    return x if isinstance(x, Expr) else sympy.Piecewise((1, x), (0, True))


def _numeric(operation: Callable[..., Basic]) -> Callable[..., Basic]:
    return lambda *operands: operation(*map(_number, operands))


def _fmin(x: Expr, y: Expr) -> Expr:
    """A positive number over zero is inf, and zero over zero NaN: `fmin` passes over both."""
    return y if x.has(S.ComplexInfinity, S.NaN) else sympy.Min(x, y)


_MEANINGS: Mapping[Any, Callable[..., Basic]] = {
    np.add: _numeric(operator.add),
    np.subtract: _numeric(operator.sub),
    np.multiply: _numeric(operator.mul),
    np.divide: _numeric(operator.truediv),
    np.maximum: _numeric(sympy.Max),
    np.fmax: _numeric(sympy.Max),
    np.minimum: _numeric(sympy.Min),
    np.fmin: _fmin,
    np.negative: operator.neg,
    np.absolute: sympy.Abs,
    np.sqrt: sympy.sqrt,
    np.cbrt: sympy.cbrt,
    np.log: sympy.log,
    np.log1p: lambda x: sympy.log(1 + x),
    np.expm1: lambda x: sympy.exp(x).rewrite(sympy.Pow) - 1,
    np.isfinite: lambda _: S.true,
    np.equal: sympy.Eq,
    np.not_equal: sympy.Ne,
    np.less: sympy.Lt,
    np.less_equal: sympy.Le,
    np.greater: sympy.Gt,
    np.greater_equal: sympy.Ge,
    np.bitwise_and: sympy.And,
    np.bitwise_or: sympy.Or,
    np.invert: sympy.Not,
    np.where: lambda mask, chosen, otherwise: sympy.Piecewise((chosen, mask), (otherwise, True)),
}

# For code that calls `math` on what is now a symbol.
MATH = SimpleNamespace(log1p=np.log1p, expm1=np.expm1, inf=math.inf)


class Symbolic(NDArrayOperatorsMixin):
    """Its arithmetic is that of the reals. Only with a `path` can code branch on it."""

    def __init__(self, expr: Any, path: Path | None = None) -> None:
        self.expr, self.path = S(expr), path

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> "Symbolic":
        paths = [x.path for x in operands if isinstance(x, Symbolic) and x.path]
        return Symbolic(_MEANINGS[ufunc](*map(expression, operands)), next(iter(paths), None))

    def __array_function__(self, function: Any, types: Any, operands: Any, _: Any) -> "Symbolic":
        return self.__array_ufunc__(function, "__call__", *operands)

    def __getitem__(self, nothing: tuple[()]) -> "Symbolic":
        return self

    def __bool__(self) -> bool:
        if self.path is None:
            raise TypeError(f"the code branches on {self.expr}")
        return self.path.branch(self.expr)
