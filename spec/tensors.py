"""A tensor is a NumPy array of SymPy expressions, for the rules that couple its cells."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from sympy import Add, Expr

from spec.histories import Visit
from spec.principles import Real, exact

Tensor: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]


def cellwise(function: Callable[..., Expr], *tensors: Any) -> Tensor:
    """The tensors are broadcast against each other."""
    return np.asarray(np.frompyfunc(function, len(tensors), 1)(*tensors), object)


def tensor(values: Real | Sequence[Any] | Tensor) -> Tensor:
    return cellwise(exact, np.asarray(values, object))


def of_each_cell(
    function: Callable[[Sequence[Visit[Expr]]], Expr], history: Sequence[Visit[Tensor]]
) -> Tensor:
    """The function of each cell's own history."""
    result = np.empty(history[-1].param.shape, object)
    for at in np.ndindex(result.shape):
        result[at] = function([Visit(v.param[at], v.gradient[at], v.rate) for v in history])
    return result


def squared_length(x: Tensor) -> Expr:
    return Add(*(cell**2 for cell in x.ravel().tolist()))
