"""The runs that a cause must account for, and whether an explanation does."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.bound.step import PARAM
from steplaw.cases.case import Case, Run
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.traits import MOST_COST, OF_FORMULA, Traits, is_ordinary, traits_of
from steplaw.judging.moments import Moment, with_all_state
from steplaw.judging.symptoms import FailedRun
from steplaw.numbers.formats import FLOAT32
from steplaw.rules.rule import Rule

SAMPLE = 16
# Two results are told apart if they differ in the first half of float32's digits.
HALF_THE_DIGITS: float = FLOAT32.unit_roundoff**0.5

AnyRun = TypeVar("AnyRun", bound=Run)


def sample(rule: Rule, runs: Iterable[AnyRun], size: int = SAMPLE) -> list[AnyRun]:
    """As unlike each other as can be: one of each check, then one of each kind, then any."""
    cheap = [run for run in runs if run.case.cost < 10 * MOST_COST]
    kinds: list[Callable[[Run], object]] = [
        lambda run: run.case.check,
        lambda run: replace(traits_of(rule, run.case), extents=()),
    ]
    firsts = [list({kind(run): run for run in reversed(cheap)}.values())[::-1] for kind in kinds]
    return list(dict.fromkeys([*firsts[0][: size // 2], *firsts[1], *cheap]))[:size]


class Evidence:
    """Runs, sorted by whether the explanation that is already known reproduces them.

    The target is the plainest that shows the failure's trouble.
    """

    def __init__(
        self, known: Explanation, failure: FailedRun, runs: Iterable[Run], right: Iterable[Run]
    ) -> None:
        self.known, self.wrong, self.right = known, list[FailedRun](), list(right)
        self._reproduced: dict[tuple[Explanation, Case], bool] = {}
        self.add(runs)
        plainer = (each for each in self.wrong if self.traits(failure).covers(self.traits(each)))
        self.target = min(plainer, key=lambda each: self.traits(each).plainness, default=failure)

    def add(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if symptom := self.known.first_wrong(run):
                self.wrong.append(FailedRun(run.case, run.trace, symptom))
            else:
                self.right.append(run)

    def traits(self, run: Run) -> Traits:
        return traits_of(self.known.rule, run.case)

    def is_as_plain(self, run: Run) -> bool:
        return self.traits(self.target).covers(self.traits(run))

    @property
    def must_fit(self) -> list[FailedRun]:
        """The others may show a second fault."""
        plain = filter(self.is_as_plain, self.wrong)
        return list(dict.fromkeys([self.target, *plain, *self.revived]))

    @cached_property
    def shows_no_number(self) -> bool:
        """Whether plain input goes straight to inf or NaN, as it does under countless faults."""
        compared = chain(*self._first_wrong_moment(self.target).comparisons.values())
        misses = [each.seen[each.wrong] for each in compared if each.wrong.any()]
        is_lost = bool(misses) and not any(np.isfinite(each).any() for each in misses)
        return is_lost and not self.traits(self.target).marks

    @property
    def shows_no_move(self) -> bool:
        """Whether the target's parameters end as they began, and no state is shown."""
        first, last = self.target.trace.frames[0], self.target.trace.frames[-1]
        return not any(last.state) and all(map(np.array_equal, first.params, last.params))

    @property
    def revived(self) -> list[FailedRun]:
        """If it shows no number: the runs that show some, once a caller has replaced the NaNs."""
        on = set(self.traits(self.target).switches)
        return [
            each
            for each in self.wrong
            if each.case.overwrites
            and self.shows_no_number
            and on.issuperset(self.traits(each).switches)
            and any(np.isfinite(cells).any() for cells in each.trace.frames[-1].params)
        ]

    @property
    def of_formula(self) -> list[FailedRun]:
        """The failures in which nothing happens that is not in the target, or in any run."""
        marks = self.traits(self.target).marks | OF_FORMULA
        return [each for each in self.wrong if self.traits(each).marks <= marks]

    @property
    def is_sharp(self) -> bool:
        """Whether some miss is so far beyond the bound that matching it says much."""
        return self.bluntness <= HALF_THE_DIGITS

    @cached_property
    def bluntness(self) -> float:
        """The bound over the miss, in the cell where that is least."""
        shares = [math.inf]
        for moment in map(self._first_wrong_moment, self.must_fit[:6]):
            for _, expected, seen, wrong in chain(*moment.comparisons.values()):
                miss = abs(seen - expected.value)
                shares += (expected.error / miss)[wrong & np.isfinite(miss)].tolist()
        return min(shares)

    def has_all_of(self, probes: list[Case]) -> bool:
        """Whether the runs have each option on, on inexact numbers, and each event of these."""
        runs, wanted = [*self.wrong, *self.right], [traits_of(self.known.rule, x) for x in probes]
        on = {name for run in runs if not run.case.dyadic for name in self.traits(run).switches}
        marks = {mark for run in runs for mark in self.traits(run).marks}
        has_inexact = not all(run.case.dyadic for run in self.must_fit)
        return has_inexact and all(set(x.switches) <= on and x.marks <= marks for x in wanted)

    def reproduces(self, explanation: Explanation, run: Run) -> bool:
        if (key := (explanation, run.case)) not in self._reproduced:
            self._reproduced[key] = explanation.reproduces(run, self._is_tame(run))
        return self._reproduced[key]

    def _is_tame(self, run: Run) -> bool:
        is_finite = "non-finite" not in self.traits(run).marks
        return is_finite and is_ordinary(self.known.rule, run.case)

    def _first_wrong_moment(self, run: FailedRun) -> Moment:
        moment = self.known.moments(run)[-1]
        return with_all_state(moment) if self._is_tame(run) else moment

    def fits(self, explanation: Explanation, runs: Iterable[Run]) -> bool:
        return all(self.reproduces(explanation, run) for run in runs)

    def left_by(self, explanation: Explanation) -> list[FailedRun]:
        return [each for each in self.wrong if not self.reproduces(explanation, each)]

    def is_predicted_by(self, explanation: Explanation) -> bool:
        """Whether it rules out what was expected. One that only loses its bound fits anything."""
        if self.revived:
            return any(_predicts_a_last_move(explanation, each) for each in self.revived)
        return any(_predicts(explanation, each) for each in self.must_fit)


def _predicts_a_last_move(explanation: Explanation, run: Run) -> bool:
    """Whether it has a finite bound for some cell that the last step moves to a number."""
    moment = explanation.moments(run)[-1]
    for index, comparisons in moment.comparisons.items():
        for _, expected, seen, _ in (each for each in comparisons if each.quantity == PARAM):
            has_moved = np.isfinite(seen) & (seen != flat(moment.before[index]))
            if (has_moved & np.isfinite(expected.value + expected.error)).any():
                return True
    return False


def _predicts(explanation: Explanation, failure: FailedRun) -> bool:
    symptom = failure.symptom
    if symptom.parameter is None or symptom.seen is None or symptom.expected is None:
        return False
    comparisons = explanation.moments(failure)[symptom.operation + 1].comparisons
    if symptom.parameter not in comparisons:
        return True  # it leaves that parameter alone, and so does the subject
    for quantity, expected, seen, _ in comparisons[symptom.parameter]:
        if quantity == (symptom.subject or PARAM):
            value, error, may_overflow = (
                np.broadcast_to(x, seen.shape)[symptom.cell] for x in expected
            )
            if not np.isfinite(symptom.seen):
                return bool(may_overflow) or not np.isfinite(value)
            return bool(np.isfinite(value + error) and not abs(value - symptom.expected) <= error)
    return False
