"""Runs shipped rules on SymPy expressions."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from math import prod
from typing import Any

import numpy as np
from sympy import Abs, Expr, Piecewise, Rational, S, sqrt

from proofs.provers.cells import axes_of, mean
from proofs.provers.counts import Count, counted
from spec.principles import exact, largest
from spec.tensors import cellwise
from steplaw.numbers.arithmetic import Arithmetic, Opaque
from steplaw.numbers.tensors import TensorArithmetic, WholeTensor
from steplaw.rules.options import lift


class Real(Opaque):
    """An expression that cannot be compared, so a rule takes one path for all values.

    If it stands for the cells of a tensor of any size, `axes` says which axis of the parameter each
    of its own is, with None for one of length 1.
    """

    def __init__(self, expr: Expr, axes: tuple[int | None, ...] = ()) -> None:
        self.expr, self.axes = expr, axes

    def __add__(self, other: "Real") -> "Real":
        return _broadcast(self.expr + other.expr, self, other)

    def __sub__(self, other: "Real") -> "Real":
        return _broadcast(self.expr - other.expr, self, other)

    def __mul__(self, other: "Real") -> "Real":
        return _broadcast(self.expr * other.expr, self, other)

    def __truediv__(self, other: "Real") -> "Real":
        return _broadcast(self.expr / other.expr, self, other)

    def __neg__(self) -> "Real":
        return Real(-self.expr, self.axes)


def _broadcast(expr: Expr, *operands: Real) -> Real:
    columns = zip(*(x.axes for x in operands if x.axes), strict=True)
    meeting = [set(column) - {None} for column in columns]
    if any(len(each) > 1 for each in meeting):
        raise ValueError("operands of different shapes")
    return Real(expr, tuple(next(iter(each), None) for each in meeting))


def as_written(constant: Any) -> Expr:
    """A rule's 0.2 means a fifth, and not the float64 nearest to it."""
    if isinstance(constant, float):
        return Rational(repr(constant))
    return S(constant) if isinstance(constant, Count) else exact(constant)


class RealArithmetic(Arithmetic[Real]):
    """`sides` is the parameter's shape, for a rule that couples its cells."""

    def __init__(self, sides: tuple[Any, ...] = ()) -> None:
        self._sides = sides

    def scalar(self, value: float) -> Real:
        return Real(as_written(value))

    def sqrt(self, x: Real) -> Real:
        return Real(sqrt(x.expr), x.axes)

    def inverse_cbrt(self, x: Real) -> Real:
        return Real(x.expr ** Rational(-1, 3), x.axes)

    def power(self, base: Real, exponent: int) -> Real:
        return Real(base.expr ** as_written(exponent), base.axes)

    def real_power(self, base: float, exponent: Real) -> Real:
        return Real(as_written(base) ** exponent.expr, exponent.axes)

    def maximum(self, x: Real, y: Real) -> Real:
        if x.expr == -y.expr:
            return _broadcast(Abs(x.expr, evaluate=False), x, y)
        return _broadcast(largest(x.expr, y.expr), x, y)

    def select(self, test: Real, if_positive: Real, otherwise: Real) -> Real:
        chosen = Piecewise((if_positive.expr, test.expr > 0), (otherwise.expr, True))
        return _broadcast(chosen, test, if_positive, otherwise)

    def shape(self, x: Real) -> tuple[int, ...]:
        return tuple(1 if axis is None else self._sides[axis] for axis in x.axes)

    def transposed(self, x: Real) -> Real:
        return Real(x.expr, x.axes[::-1])

    def sum_along(self, x: Real, *axes: int) -> Real:
        summed = [axis for axis in map(x.axes.__getitem__, axes) if axis is not None]
        size = S(prod(self._sides[axis] for axis in summed))
        left = tuple(None if axis in summed else axis for axis in x.axes)
        return Real(size * mean(x.expr, summed, len(self._sides)), left)

    def total(self, x: Real) -> Real:
        return Real(self.sum_along(x, *range(len(x.axes))).expr)


def options(options_type: type[Any], **values: Any) -> Any:
    """A rule's options, lifted by the shipped code. A symbol turns an option on, and 0 off."""
    return lift(options_type, values, exact)


def run(
    function: Callable[..., Any], *numbers: Any, sides: tuple[Any, ...] = (), **structure: Any
) -> Any:
    """`function(arithmetic, *numbers, **structure)`, from expressions to expressions.

    With `sides`, an expression stands for every cell of a tensor (cells.py).
    """

    def lifted(x: Expr) -> Real:
        axes = tuple(axis if axis in axes_of(x) else None for axis in range(len(sides)))
        return Real(x, axes if sides and axes_of(x) else ())

    result = function(RealArithmetic(sides), *_mapped(Expr, lifted, numbers), **_guarded(structure))
    return _mapped(Real, lambda x: x.expr, result)


def run_on_tensors(function: Callable[..., Any], *numbers: Any, **structure: Any) -> Any:
    """The same on arrays of expressions, by the shipped arithmetic of tensors."""
    ar = TensorArithmetic(RealArithmetic())
    lifted = _mapped(np.ndarray | Expr, lambda x: WholeTensor(ar, cellwise(Real, x)), numbers)
    result = function(ar, *lifted, **_guarded(structure))
    return _mapped(WholeTensor, lambda x: cellwise(lambda cell: cell.expr, x.cells), result)


def _guarded(structure: Mapping[str, Any]) -> dict[str, Any]:
    """Shipped code never gets a bare expression, which `==` would silently call different."""
    return {name: counted(value) for name, value in structure.items()}


def _mapped(leaf: Any, change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, leaf):
        return change(tree)
    if isinstance(tree, list | tuple):
        return [_mapped(leaf, change, each) for each in tree]
    if isinstance(tree, dict):
        return {name: _mapped(leaf, change, each) for name, each in tree.items()}
    if is_dataclass(tree) and not isinstance(tree, type):
        parts = {field.name: getattr(tree, field.name) for field in fields(tree)}
        return replace(tree, **_mapped(leaf, change, parts))
    return tree
