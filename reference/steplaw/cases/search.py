"""Cases drawn at random, mixing what the fixed checks try one at a time.

They are made of whole numbers alone, in which 0 is the plainest choice. So a check can take those
from its seed, and `steplaw.strategies` from Hypothesis, which then shrinks them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from steplaw.cases.builder import Builder, Shape, combinations_of
from steplaw.cases.case import (
    LAYOUTS,
    Case,
    Configure,
    Gradient,
    LaidOut,
    Operation,
    Resume,
    Step,
    Values,
)
from steplaw.cases.check import BEHAVIOUR, Check
from steplaw.cases.ranks import reshaped_for
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import Format
from steplaw.rules.options import Option
from steplaw.rules.rule import Rule

T = TypeVar("T")
_LAYOUTS = ("contiguous",) * 18 + LAYOUTS
_ID = "behaviour/search/drawn"


@dataclass(frozen=True)
class Drawing:
    below: Callable[[int], int]  # draws a whole number from 0 up to this one, without it
    fmt: Format

    def case(self, rule: Rule) -> Case:
        return self._training(rule) if rule.setting_keywords else self._stepping(rule)

    def options(self, rule: Rule) -> Values:
        """Ordinary ones, in a combination that the rule accepts."""
        on = self._one_of(combinations_of(rule))
        return {
            o.name: self._value(o) if o.off is None or o.name in on else o.off for o in rule.options
        }

    def tensor(self, shape: Shape, special: bool = False) -> Array:
        """Cells of one drawn size, with a few zeros or, if `special`, any special values."""
        fmt, spread = self.fmt, min(20, self.fmt.max_exponent // 4)
        noise = np.random.default_rng(self.below(2**16)).standard_normal(shape)
        exponent = self._between(-spread, spread) if self._sometimes(2) else 0
        values = np.array(np.ldexp(noise, exponent) * (not self._sometimes(8)))
        finite = [0.0, 1.0, fmt.smallest_subnormal, fmt.smallest_normal, fmt.largest]
        planted = [*(sign * x for x in (*finite, math.inf) for sign in (1, -1)), math.nan]
        for _ in range(min(self.below(3), values.size)):
            values.flat[self.below(values.size)] = self._one_of(planted) if special else 0.0
        return values.astype(dtype_of(fmt))

    def _stepping(self, rule: Rule) -> Case:
        # Each case uses few of these, so that a subject which lacks one still gets most cases.
        special, laid_out, gaps, changes, resumes = (self._sometimes(4) for _ in range(5))
        shapes = [self._shape() for _ in range(self._between(1, 3))]

        def layout() -> str:
            return self._one_of(_LAYOUTS) if laid_out else "contiguous"

        def gradient(shape: Shape) -> Gradient | None:
            if gaps and self._sometimes(3):
                return None
            previous = self.tensor(shape) if rule.takes_two_gradients else None
            return Gradient(self.tensor(shape, special), layout(), previous=previous)

        start = self.options(rule)
        changeable = [o for o in rule.options if o.changeable and start[o.name] != o.off]
        operations: list[Operation] = []
        for _ in range(self._between(1, 6)):
            if changes and changeable and self._sometimes(2):
                option = self._one_of(changeable)
                operations.append(Configure({option.name: self._value(option)}))
            if resumes and self._sometimes(2):
                operations.append(Resume())
            operations.append(Step(tuple(map(gradient, shapes))))
        params = tuple(LaidOut(self.tensor(shape, special), layout()) for shape in shapes)
        case = Case(start, params, tuple(operations), _ID, reuses_gradients=self._sometimes(3))
        return reshaped_for(rule, case, prefers_matrices=False)

    def _training(self, rule: Rule) -> Case:
        """The rows, the owners, and when the owners change."""
        width, rows = self._between(1, 9), self._between(1, 4)
        operations: list[Operation] = [Step((None,))] * self._between(1, 7)
        if self._sometimes(2):
            operations.insert(
                self.below(len(operations)), Resume({"placement": self._placement(width)})
            )
        data = {"inputs": self.tensor((rows, width)), "targets": self.tensor((rows,))}
        setting, weights = {**data, "placement": self._placement(width)}, self.tensor((width,))
        return Case(
            self.options(rule), (LaidOut(weights),), tuple(operations), _ID, setting=setting
        )

    def _placement(self, width: int) -> list[list[int]]:
        shares: list[list[int]] = [[] for _ in range(self._between(1, 5))]
        for coordinate in range(width):
            share = self._one_of(shares)
            share.insert(self.below(len(share) + 1), coordinate)
        return shares

    def _shape(self) -> Shape:
        if self._sometimes(3):
            return tuple(self._between(1, 6) for _ in range(self._between(2, 4)))
        return (self._between(1, 200 if self._sometimes(2) else 4),)

    def _value(self, option: Option) -> float | bool:
        if option.is_flag or not option.is_searched:
            return option.realistic[0]
        listed = (*option.dyadic, *option.realistic)
        value = self._one_of(listed)
        if option.is_count or not self._sometimes(2):
            return value
        return value + (self._one_of(listed) - value) * self._between(1, 999) / 1000

    def _between(self, least: int, most: int) -> int:
        return least + self.below(most - least + 1)

    def _one_of(self, choices: Sequence[T]) -> T:
        return choices[self.below(len(choices))]

    def _sometimes(self, one_in: int) -> bool:
        return self.below(one_in) == one_in - 1


def search(b: Builder) -> Iterator[Case]:
    drawing = Drawing(lambda limit: int(b.rng.random() * limit), b.fmt)
    return (replace(drawing.case(b.rule), id=str(number)) for number in range(b.search))


CHECK = Check(BEHAVIOUR, "search", search, "the-update", heavy=True)
