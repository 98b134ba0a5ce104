"""The ways to write x = a x + b (x x') x + c (x x')^2 x, and to round them in a half format.

Matrices here are symmetric, so a transpose, or the other Gram matrix, makes no new way.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import FLOAT32, Format


class Interval(NamedTuple):
    middle: Any
    radius: Any

    def rounded(self, fmt: Format, down: Any = np.rint, up: Any = np.rint) -> "Interval":
        low = grid.rounded(self.middle - self.radius, fmt, down)
        high = grid.rounded(self.middle + self.radius, fmt, up)
        return Interval((low + high) / 2, (high - low) / 2)


@dataclass(frozen=True, eq=False)
class _Matrix:
    """Each operation is taken in float32, and then rounded to the half format or not."""

    run: "_Iteration"
    known: Interval  # [profile, cell, row, column]; for a coefficient, the last three are 1

    def __add__(self, other: "_Matrix") -> "_Matrix":
        return self.run.result(_sum, self, other)

    def __mul__(self, other: "_Matrix") -> "_Matrix":
        return self.run.result(_product, self, other)

    def __matmul__(self, other: "_Matrix") -> "_Matrix":
        return self.run.result(_matrix_product, self, other)


def _sum(x: Interval, y: Interval) -> Interval:
    return Interval(x.middle + y.middle, x.radius + y.radius)


def _product(x: Interval, y: Interval) -> Interval:
    radius = x.radius * (abs(y.middle) + y.radius) + abs(x.middle) * y.radius
    return Interval(x.middle * y.middle, radius)


def _matrix_product(x: Interval, y: Interval) -> Interval:
    rows = Interval(*(each[..., None] for each in x))
    columns = Interval(*(each[..., None, :, :] for each in y))
    return Interval(*(each.sum(-2) for each in _product(rows, columns)))


class Terms(NamedTuple):
    a: _Matrix
    b: _Matrix
    c: _Matrix
    x: _Matrix  # as the last iteration left it
    y: _Matrix  # x, as a matrix product is given it
    gram: _Matrix
    identity: _Matrix


# The coefficients of each iteration. One that is an array has a value for each profile.
Table: TypeAlias = Sequence[Sequence[Cells]]
Grouping: TypeAlias = Callable[[Terms], _Matrix]


def _groupings() -> Iterator[Grouping]:
    """The usual ones come first."""
    squares: list[Grouping] = [lambda t: t.c * (t.gram @ t.gram), lambda t: (t.c * t.gram) @ t.gram]

    def inner(t: Terms) -> _Matrix:
        return t.b * t.identity + t.c * t.gram

    def sums(first: Grouping, second: Grouping, third: Grouping) -> list[Grouping]:
        return [
            lambda t: first(t) + (second(t) + third(t)),
            lambda t: first(t) + second(t) + third(t),
            lambda t: first(t) + third(t) + second(t),
        ]

    def beside_x(rest: Grouping) -> Grouping:
        return lambda t: t.a * t.x + rest(t)

    def times_x(polynomial: Grouping) -> Grouping:
        return lambda t: polynomial(t) @ t.y

    def with_b(square: Grouping) -> Grouping:
        return lambda t: t.b * t.gram + square(t)

    def nested(cubic: Grouping) -> Grouping:
        return lambda t: t.gram @ (t.b * t.x + cubic(t))

    def cubics(name: str) -> list[Grouping]:
        return [
            lambda t: getattr(t, name) * (t.gram @ t.y),
            lambda t: (getattr(t, name) * t.gram) @ t.y,
            lambda t: t.gram @ (getattr(t, name) * t.x),
        ]

    def after_gram(cubic: Grouping) -> Grouping:
        return lambda t: t.gram @ cubic(t)

    yield from (beside_x(times_x(with_b(square))) for square in squares)
    for square in squares:
        polynomials = sums(lambda t: t.a * t.identity, lambda t: t.b * t.gram, square)
        yield from map(times_x, polynomials)
    yield times_x(lambda t: t.a * t.identity + inner(t) @ t.gram)
    yield beside_x(times_x(lambda t: inner(t) @ t.gram))
    yield beside_x(lambda t: inner(t) @ (t.gram @ t.y))
    yield beside_x(after_gram(times_x(inner)))
    yield from (beside_x(nested(cubic)) for cubic in cubics("c"))
    quintics: list[Grouping] = [
        lambda t: t.c * (t.gram @ (t.gram @ t.y)),
        lambda t: t.c * (t.gram @ t.gram @ t.y),
        lambda t: (t.c * t.gram) @ (t.gram @ t.y),
        *map(times_x, squares),
        *map(after_gram, cubics("c")),
    ]
    for cubic, quintic in product(cubics("b"), quintics):
        yield from sums(lambda t: t.a * t.x, cubic, quintic)


GROUPINGS = list(_groupings())
# Mistakes: the Gram matrix is squared cell by cell.
CELLWISE_SQUARES: list[Grouping] = [
    lambda t: t.a * t.x + (t.b * t.gram + t.c * (t.gram * t.gram)) @ t.y,
    lambda t: t.a * t.x + (t.b * t.gram + (t.c * t.gram) * t.gram) @ t.y,
]


class Storage(NamedTuple):
    """Where x itself is rounded to the half format."""

    at_start: bool
    for_products: bool
    after_each: bool


STORAGES = (
    Storage(True, True, True),
    Storage(False, False, False),
    Storage(True, False, False),
    Storage(False, True, False),  # as under autocast
    Storage(True, True, False),
)


class _Iteration:
    """One iteration under many profiles at once. Bit n of a profile rounds the nth result."""

    def __init__(self, fmt: Format, profiles: Array) -> None:
        self._fmt, self._profiles = fmt, profiles.reshape(-1, 1, 1, 1)
        self._results: dict[object, _Matrix] = {}  # what is written twice is computed once
        self.switches = 0
        self.unrounded = Interval(0.0, 0.0)  # the latest result

    def maybe_rounded(self, known: Interval) -> _Matrix:
        is_rounded = self._profiles >> self.switches & 1
        self.switches += 1
        pairs = zip(known.rounded(self._fmt), known, strict=True)
        return _Matrix(self, Interval(*(np.where(is_rounded, *pair) for pair in pairs)))

    def result(self, operation: Callable[..., Interval], x: _Matrix, y: _Matrix) -> _Matrix:
        if (operation, x, y) not in self._results:
            self.unrounded = in_float32(operation(x.known, y.known))
            self._results[operation, x, y] = self.maybe_rounded(self.unrounded)
        return self._results[operation, x, y]


def in_float32(known: Interval) -> Interval:
    """Two roundings, for a product and its sum, unless there is nothing to round."""
    middle, radius = known
    is_exact = (radius == 0) & (np.float32(middle) == middle)
    error = 2 * FLOAT32.unit_roundoff * (abs(middle) + radius) + FLOAT32.smallest_normal
    return Interval(middle, radius + np.where(is_exact, 0.0, error))


@dataclass(frozen=True)
class Form:
    grouping: Grouping
    storage: Storage
    fmt: Format
    table: Table

    def all_profiles(self) -> Array:
        one = Interval(np.ones((1, 1, 1)), np.zeros((1, 1, 1)))
        run, _ = self._once(np.zeros(1, int), one, (1, 1, 1))
        return np.arange(2 ** (run.switches - 1))  # the last result is x, which `storage` rounds

    def iterated(self, profiles: Array, x: Interval) -> Interval:
        """From [cell, row, column] to [profile, cell, row, column]."""
        for row in self.table:
            _, x = self._once(profiles, x, row)
        return x

    def _once(
        self, profiles: Array, known: Interval, row: Sequence[Cells]
    ) -> tuple[_Iteration, Interval]:
        run, side = _Iteration(self.fmt, profiles), known.middle.shape[-1]
        a, b, c = (
            run.maybe_rounded(in_float32(Interval(np.float64(each), np.float64(0)))) for each in row
        )
        x = _Matrix(run, known)
        y = _Matrix(run, known.rounded(self.fmt)) if self.storage.for_products else x
        identity = _Matrix(run, Interval(np.eye(side), np.zeros((side, side))))
        self.grouping(Terms(a, b, c, x, y, y @ y, identity))
        return run, run.unrounded.rounded(self.fmt) if self.storage.after_each else run.unrounded
