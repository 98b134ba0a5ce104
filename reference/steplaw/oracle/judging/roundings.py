"""What the statistical tests share: their data, and their chance of a false alarm."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from steplaw.numbers.arrays import Array
from steplaw.numbers.enclosure import Range
from steplaw.oracle.judging.storing import Storing
from steplaw.oracle.judging.symptoms import Symptom

FALSE_ALARM = 1e-9  # for a whole check
MOST_CASES = 100  # with a statistic, in one check
TESTS_OF_A_CASE = 3


class Rounding(NamedTuple):
    """One step of one parameter, in flat cells."""

    operation: int
    parameter: int
    storing: Storing
    before: Array
    after: Array
    due: Range  # what was there to be stored
    move_size: Array


class Outcome(NamedTuple):
    could_fail: bool
    symptom: Symptom | None = None


Statistic: TypeAlias = Callable[[Sequence[Rounding]], Outcome]


def enough_surprise(comparisons: float) -> float:
    """A test that makes so many comparisons fails where one has a chance below e^-this."""
    return math.log(max(comparisons, 1) * TESTS_OF_A_CASE * MOST_CASES / FALSE_ALARM)


def by_parameter(roundings: Sequence[Rounding]) -> list[list[Rounding]]:
    runs: dict[int, list[Rounding]] = {}
    for each in roundings:
        runs.setdefault(each.parameter, []).append(each)
    return list(runs.values())
