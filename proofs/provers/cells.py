"""Tensors of any size. One expression stands for every cell, and a mean over cells is a symbol.

The symbol `p[ij]` is a cell that varies along the first two axes.
"""

from collections.abc import Iterable
from functools import cache
from math import prod

from sympy import Add, Basic, Expr, Function, Mul, S, Symbol

from spec.tensors import Cells

_LETTERS = "ijkl"


class Mean(Function):  # type: ignore[misc]
    """Of the first argument, along the axes that follow it."""


class AnyMap(Function):  # type: ignore[misc]
    """A cell of the image of a whole matrix, under a map of which nothing is known."""


def cell(name: str, rank: int) -> Expr:
    return Symbol(f"{name}[{_LETTERS[:rank]}]" if rank else name)


@cache
def axes_of(x: Basic) -> frozenset[int]:
    """Those along which it may vary."""
    if x.is_Symbol:
        return frozenset(map(_LETTERS.index, x.name.partition("[")[2].rstrip("]")))
    axes = frozenset().union(*map(axes_of, x.args))
    return axes - set(map(int, x.args[1:])) if isinstance(x, Mean) else axes


def mean(x: Expr, axes: Iterable[int], rank: int) -> Expr:
    """Over part of the axes it is multiplied out, so that margins can be averaged in any order."""
    along = frozenset(axes)
    if len(along) < rank:
        return _linear_mean(x, along)
    return Mean(x, *sorted(along)) if along else x


@cache
def _linear_mean(x: Expr, axes: frozenset[int]) -> Expr:
    axes &= axes_of(x)
    if not axes:
        return x
    if x.is_Add:
        return Add(*(_linear_mean(each, axes) for each in x.args))
    if isinstance(x, Mean):
        return Mean(x.args[0], *sorted(axes | set(map(int, x.args[1:]))))
    if x.is_Mul and (constant := [each for each in x.args if not axes & axes_of(each)]):
        varying = Mul(*(each for each in x.args if axes & axes_of(each)))
        return Mul(*constant, _linear_mean(varying, axes))
    return Mean(x, *sorted(axes))


class AnyCells(Cells):
    """For the spec. The sides of its shape are `Count`s."""

    def mean(self, x: Expr, axis: int) -> Expr:
        return mean(x, [axis], len(self.shape))

    def squared_length(self, x: Expr) -> Expr:
        rank = len(self.shape)
        return S(prod(self.shape)) * mean(x**2, range(rank), rank)
