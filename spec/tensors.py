"""A tensor is a NumPy array of SymPy expressions, for the rules that couple its cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from sympy import Add, Expr, S

from spec.principles import Point, Tensor, exact


def cellwise(function: Callable[..., Expr], *tensors: Tensor) -> Tensor:
    """The tensors are broadcast against each other."""
    return np.frompyfunc(function, len(tensors), 1)(*tensors)


def tensor(values: Any) -> Tensor:
    return cellwise(exact, np.asarray(values, object))


def squared_length(x: Tensor) -> Expr:
    return Add(*(cell**2 for cell in np.ravel(x)))


@dataclass(frozen=True)
class Cells:
    """The cells of a parameter. A rule couples them through these sums alone."""

    shape: tuple[Any, ...]

    def mean(self, x: Tensor, axis: int) -> Tensor:
        """The axis is kept, with length 1."""
        return x.sum(axis, keepdims=True) / S(self.shape[axis])

    def squared_length(self, x: Tensor) -> Expr:
        return squared_length(x)

    def mean_square(self, x: Tensor) -> Expr:
        return self.squared_length(x) / S(prod(self.shape))


def with_tuples(point: Point) -> Point:
    """Points whose vectors are tuples can be compared."""

    def plain(x: Tensor) -> Tensor:
        return tuple(x) if isinstance(x, np.ndarray) else x

    state = {name: plain(x) for name, x in point.state.items()}
    return replace(point, param=plain(point.param), state=state)
