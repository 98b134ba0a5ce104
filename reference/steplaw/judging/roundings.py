"""What the statistical tests share: their data, and their chance of a false alarm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from steplaw.bound.contract import ContractBound
from steplaw.bound.enclosure import Range
from steplaw.judging.symptoms import Symptom
from steplaw.numbers.arrays import Array

FALSE_ALARM = 1e-9  # for a whole check
MOST_CASES = 100  # with a statistic, in one check
TESTS_OF_A_CASE = 3


class Rounding(NamedTuple):
    """One step of one parameter, in flat cells."""

    operation: int
    parameter: int
    contract: ContractBound
    before: Array
    after: Array
    due: Range  # what was there to be stored
    move_size: Array


class Outcome(NamedTuple):
    could_fail: bool
    symptom: Symptom | None = None
    is_undecided: bool = False  # it has found nothing for the subject, and nothing against it


def enough_surprise(comparisons: float) -> float:
    """A test that makes so many comparisons fails where one has a chance below e^-this."""
    return math.log(max(comparisons, 1) * TESTS_OF_A_CASE * MOST_CASES / FALSE_ALARM)


def by_parameter(roundings: Sequence[Rounding]) -> list[list[Rounding]]:
    runs: dict[int, list[Rounding]] = {}
    for each in roundings:
        runs.setdefault(each.parameter, []).append(each)
    return list(runs.values())
