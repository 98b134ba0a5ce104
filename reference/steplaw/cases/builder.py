"""Options, data and steps for the cases of one check."""

import math
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from steplaw.cases.case import Case, Gradient, LaidOut, Operation, Step, Values
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.rules.rule import Rule

Shape: TypeAlias = tuple[int, ...]
Data: TypeAlias = Callable[[Shape], Array]
Switches: TypeAlias = tuple[str, ...]  # the options that are on, of those that can be off

WIDE = 63  # leaves a tail of a different length after blocks of 2, 4, 8, 16 and 32

# Lists of tensors, "o" for an ordinary one and "x" for an odd one: at each place, and in runs.
PLACES = ("xoo", "oxo", "oox", "xxoo", "oxxo", "ooxx", "xoxox", "xxxoxxx")


class Builder:
    def __init__(
        self,
        rule: Rule,
        fmt: Format,
        seed: int,
        name: str,
        search: int = 0,
        precision: Precision = UNDECLARED,
        shapes: Sequence[Shape] = (),
    ) -> None:
        """`shapes` are those that the user has asked for."""
        self.shapes = shapes
        self.rule, self.fmt, self.search, self.precision = rule, fmt, search, precision
        self.rng = np.random.default_rng([seed, zlib.crc32(name.encode())])

    @property
    def combinations(self) -> list[Switches]:
        """Every one that the rule accepts, the smallest first."""
        return combinations_of(self.rule)

    @cached_property
    def richest(self) -> list[Switches]:
        """Those to which no switch can be added. Together they use every switch."""
        every = self.combinations
        return [on for on in reversed(every) if not any(set(on) < set(other) for other in every)]

    @property
    def extremes(self) -> list[Switches]:
        return list(dict.fromkeys([(), *self.richest]))

    @property
    def paths(self) -> list[Switches]:
        """The branches that a kernel is likely to have: nothing on, one switch, everything."""
        single = [on for on in self.combinations if len(on) <= 1]
        return list(dict.fromkeys([*single, *self.richest]))

    def dyadic_options(self, on: Collection[str], variant: int = 0) -> Values:
        return self.rule.trial_options(on, variant)

    def realistic_options(self, on: Collection[str], variant: int = 0) -> Values:
        return self.rule.trial_options(on, variant, dyadic=False)

    @np.errstate(all="ignore")
    def cast(self, values: object) -> Array:
        return np.array(values, np.float64).astype(dtype_of(self.fmt))

    def zeros(self, shape: Shape) -> Array:
        return self.cast(np.zeros(shape))

    def integers(self, shape: Shape) -> Array:
        """Small and never zero, so that a cell which is skipped always shows."""
        largest = 4 if self.fmt.precision < 16 else 8
        sizes, signs = self.rng.random((2, *shape), np.float32)
        return np.asarray(
            np.copysign(np.floor(largest * sizes) + 1, signs - 0.5), dtype_of(self.fmt)
        )

    def normal(self, shape: Shape, exponent: Any = 0) -> Array:
        return self.cast(np.ldexp(self.rng.standard_normal(shape), exponent))

    def moderate(self, shape: Shape) -> Array:
        """With full significands, and neither tiny nor large."""
        return self.cast(self.signs(shape) * 2.0 ** self.rng.uniform(-4, 1.5, shape))

    def spread_cells(self, size: int) -> Array:
        """One index in each chunk and one in each lane, of about √size, and both ends."""
        side = math.isqrt(size)
        chunks = np.arange(0, size - side + 1, side)
        return np.unique(
            [0, *(chunks + np.resize(self.rng.permutation(side), len(chunks))), size - 1]
        )

    def scaled(self, exponent: int) -> Data:
        return lambda shape: self.normal(shape, exponent)

    def signs(self, shape: Shape) -> Array:
        return np.asarray(2 * self.rng.integers(0, 2, shape) - 1)

    def gradient(self, values: Array, layout: str = "contiguous") -> Gradient:
        """The second gradient, for a rule that takes one, is as large as the first."""
        if not self.rule.takes_two_gradients:
            return Gradient(values, layout)
        factors = self.rng.choice([-1, -0.5, 0.25, 0.5], values.shape[layout == "broadcast" :])
        with np.errstate(all="ignore"):
            previous = np.array(values.astype(float) * factors).astype(values.dtype)
        return Gradient(values, layout, previous=previous)

    def step(self, grads: Iterable[Array | None]) -> Step:
        return Step(tuple(None if grad is None else self.gradient(grad) for grad in grads))

    def steps(self, shapes: Sequence[Shape], count: int, data: Data | None = None) -> list[Step]:
        return [self.step(map(data or self.integers, shapes)) for _ in range(count)]

    def case(
        self,
        label: str,
        options: Values,
        params: Iterable[Array],
        operations: Iterable[Operation],
        **fields: Any,
    ) -> Case:
        return Case(options, tuple(map(LaidOut, params)), tuple(operations), label, **fields)

    def dyadic_case(
        self,
        label: str,
        on: Switches,
        shapes: Sequence[Shape],
        operations: Iterable[Operation],
        variant: int = 0,
        **fields: object,
    ) -> Case:
        """Small integers and dyadic options: results are readable, and mostly cannot round."""
        options, params = self.dyadic_options(on, variant), map(self.integers, shapes)
        return self.case(labelled(on, label), options, params, operations, dyadic=True, **fields)


def labelled(on: Switches, *more: object) -> str:
    return ".".join(map(str, ["+".join(on) or "plain", *filter(lambda part: part != "", more)]))


@cache
def combinations_of(rule: Rule) -> list[Switches]:
    names = [option.name for option in rule.options if option.off is not None]
    every = [on for count in range(len(names) + 1) for on in combinations(names, count)]
    return [on for on in every if rule.refusal(rule.trial_options(on)) is None]
