"""The input that a subject is meant to take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from steplaw.errors import CheckError

# What `--without` takes.
Feature: TypeAlias = Literal["missing-gradients", "empty", "strides", "groups", "non-finite"]


def features_of(words: Sequence[str]) -> tuple[Feature, ...]:
    known: tuple[Feature, ...] = get_args(Feature)
    if isinstance(words, str):
        raise CheckError(f"without takes a list, such as [{words!r}]")
    if unknown := [word for word in words if word not in known]:
        raise CheckError(f"--without cannot be {unknown[0]!r}; it can be {', '.join(known)}")
    return tuple(each for each in known if each in words)


@dataclass(frozen=True, kw_only=True)
class Domain:
    cells: int = 1  # every tensor has a multiple of so many
    smallest_side: int = 0
    largest_aspect: float = math.inf  # of the first axis to all the others, or the reverse
    without: frozenset[Feature] = frozenset()

    @property
    def lacks(self) -> frozenset[Feature]:
        return self.without | {"empty"} if self.smallest_side else self.without

    def takes(self, shape: tuple[int, ...]) -> bool:
        if math.prod(shape) % self.cells or any(side < self.smallest_side for side in shape):
            return False
        if len(shape) < 2 or 0 in shape:
            return True
        shorter, longer = sorted([shape[0], math.prod(shape[1:])])
        return longer <= self.largest_aspect * shorter


EVERYTHING = Domain()
