"""Groups what went wrong by its cause, and finds the smallest case that shows each cause."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import filterfalse

from steplaw.cases.case import Case, Run
from steplaw.cases.checks import check_of
from steplaw.diagnosis import contracts
from steplaw.diagnosis.circumstances import needed_by
from steplaw.diagnosis.evidence import sample
from steplaw.diagnosis.experiments import Experiments
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.known import known_faults
from steplaw.diagnosis.search import Found, Grounds, Search
from steplaw.diagnosis.shrink_cases import shrunk
from steplaw.diagnosis.traits import (
    MOST_COST,
    OF_FORMULA,
    OF_VALUES,
    Traits,
    is_ordinary,
    traits_of,
)
from steplaw.judging import symptoms as kinds
from steplaw.judging.judge import judge
from steplaw.judging.symptoms import FailedRun, Symptom
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, run_once

MOST_CAUSES = 6  # of wrong values; what is left after them is one group
MOST_WITHOUT_CAUSE = 2
_OF_NUMBERS = (*kinds.VALUE_KINDS, *kinds.STATISTICAL_KINDS)


class Scope(Enum):
    """Which hypotheses are tried. A cause that leaves failures of its own kind is a likeness."""

    ANY = auto()
    NAMED = auto()
    NO_FORMULA = auto()


@dataclass(eq=False)
class Diagnosis:
    shown: FailedRun  # shrunk
    failures: list[FailedRun]  # the first is the one that was shrunk
    cause: Hypothesis | None = None
    explanation: Explanation | None = None  # all the causes that reproduce the subject
    tested_without: tuple[str, ...] = ()  # with these options on, something else is wrong

    @property
    def is_reproduced(self) -> bool:
        return self.explanation is not None and self.cause in self.explanation.hypotheses


class Diagnoser:
    """`passed` are runs in which every value was allowed. Those that a cause explains join them."""

    def __init__(self, rule: Rule, subject: Subject, passed: Sequence[Run], shrinks: bool) -> None:
        self._rule, self._subject = rule, subject
        self.passed = [run for run in passed if is_ordinary(rule, run.case)]
        self._all_passed = passed
        self._kept_contract = [x for x in passed if check_of(rule, x.case).tells_contracts_apart]
        self._experiments = Experiments(rule, subject, shrinks and subject.takes_new_cases)
        self._search = Search(rule, self._experiments)
        self._of_contract: set[Case] = set()

    def diagnose(self, failures: Sequence[FailedRun]) -> list[Diagnosis]:
        of_numbers = [each for each in failures if each.symptom.kind in _OF_NUMBERS]
        self._of_contract = {x.case for x in of_numbers if contracts.is_of_contract(self._rule, x)}
        found = self._wrong_numbers(of_numbers)
        named = {each.cause.id: each for each in found if each.cause}
        others = [each for each in failures if each.symptom.kind not in _OF_NUMBERS]
        for rank, group in enumerate(_by_origin(others)):
            if same := named.get(group[0].symptom.kind.id):
                same.failures += group
            else:
                found.append(
                    Diagnosis(self._shrunk(group[0]) if rank < MOST_CAUSES else group[0], group)
                )
        return found

    def _wrong_numbers(
        self, failures: list[FailedRun], scope: Scope = Scope.ANY
    ) -> list[Diagnosis]:
        """The plainest failure is taken first, since its cause may explain the others."""
        pending, known = sorted(failures, key=self._urgency), Explanation(self._rule)
        explained: list[FailedRun] = []
        explained_in_part: list[FailedRun] = []
        others: list[Diagnosis] = []
        causes_found = 0
        while pending and causes_found + len(others) < MOST_CAUSES:
            if known.breaks_down_after(pending[0]):
                explained_in_part.append(pending.pop(0))
                continue
            search = partial(self._causes_of, known, pending, explained, scope)
            found, shown = search(pending[0]), pending[0]
            if not found.causes:
                shown = self._shrunk(shown, partial(_is_unexplained, known))
                has_lost_a_mark = self._traits(shown).marks < self._traits(found.plainest).marks
                if has_lost_a_mark and (again := search(shown)).causes:
                    found = again
            if found.causes:
                causes_found += len(found.causes)
                known, done = self._with_causes(known, found, pending, explained)
                explained += done
            else:
                diagnosis = self._unreproduced(shown, found, pending, known)
                done = list(diagnosis.failures)
                _add(others, diagnosis)
            pending = _apart_from(done, pending)
        if pending:
            _add(others, Diagnosis(pending[0], pending))
        left = [x for each in others if each.cause is None for x in each.failures]
        if left := list(filter(self._is_of_formula, left)):
            if any(each.is_made_up for each in known.hypotheses):
                return self._wrong_numbers(failures, Scope.NAMED)
            is_likeness = any(map(self._is_of_formula, explained)) and not self._have_more(
                left, explained
            )
            if is_likeness and scope is not Scope.NO_FORMULA:
                return self._wrong_numbers(failures, Scope.NO_FORMULA)
        self.passed += [each for each in explained if is_ordinary(self._rule, each.case)]
        for each in others:  # where the causes say nothing, it cannot be told from them
            is_apart = not known.is_ill_formed_on(each.shown)
            each.explanation = known if is_apart else Explanation(self._rule)
        return [*self._of_causes(known, explained + explained_in_part, others), *others]

    def _with_causes(
        self, known: Explanation, found: Found, pending: list[FailedRun], explained: list[FailedRun]
    ) -> tuple[Explanation, list[FailedRun]]:
        """With the failures that it then reproduces.

        Twins may differ on a NaN, or on one side of a maximum, and so one may account for more.
        """
        shown = [found.plainest, *explained]
        best = _superseding(known, found.causes, shown)
        done = list(filter(best.reproduces, pending))
        left = sample(self._rule, _apart_from(done, pending))
        for twin in found.twins:
            if any(map(twin.reproduces, left)):
                twin = _superseding(known, twin.hypotheses[len(known.hypotheses) :], shown)
                if all(map(twin.reproduces, [*shown, *done, *sample(self._rule, self.passed)])):
                    return twin, list(filter(twin.reproduces, pending))
        return best, done

    def _traits(self, run: Run) -> Traits:
        return traits_of(self._rule, run.case)

    def _is_of_formula(self, run: Run) -> bool:
        return is_ordinary(self._rule, run.case) and self._traits(run).marks <= OF_FORMULA

    def _have_more(self, runs: Sequence[Run], others: Sequence[Run]) -> bool:
        """Whether all the runs have an option on, or an event, that one of the others lacks."""
        shared = frozenset.intersection(*(self._traits(each).features for each in runs))
        return any(shared - self._traits(each).features for each in others)

    def _urgency(self, failure: FailedRun) -> tuple[object, ...]:
        kind, case = failure.symptom.kind, failure.case
        statistics = [None, *kinds.STATISTICAL_KINDS]
        return (
            case in self._of_contract,
            statistics.index(kind if kind in statistics else None),
            not is_ordinary(self._rule, case),
            traits_of(self._rule, case).plainness,
            kind is kinds.WRONG_STATE,  # a wrong parameter says more than the state behind it
        )

    def _causes_of(
        self,
        known: Explanation,
        pending: list[FailedRun],
        explained: list[FailedRun],
        scope: Scope,
        failure: FailedRun,
    ) -> Found:
        rule, case = self._rule, failure.case
        if case.cost >= 10 * MOST_COST or (
            scope is Scope.NO_FORMULA and self._is_of_formula(failure)
        ):
            return Found(failure)
        fmt = case.precision.arithmetic or case.format_of(failure.symptom.parameter)
        named = list(known_faults(rule, fmt))
        failed = [
            each
            for each in pending
            if is_ordinary(rule, each.case) or each.case.check == case.check
        ]
        ordinary = [each for each in explained if is_ordinary(rule, each.case)]
        beside = [each for each in self._all_passed if each.case.check == case.check]
        passed = [*sample(rule, [*self.passed, *ordinary], 24), *sample(rule, beside)]
        if is_of_contract := pending[0].case in self._of_contract:
            failed, passed = pending, [*sample(rule, self._kept_contract), *passed[:8]]
            has_long_runs = any(check_of(rule, x.case).is_statistical for x in (*failed, *passed))
            named = [
                *contracts.other_contracts(failure, has_long_runs),
                *(x for x in named if not x.coarser),
            ]
        grounds = Grounds(known, named, scope is Scope.ANY, failed, passed, is_of_contract)
        # The search sees a sample, and a further cause must not undo any that were explained.
        while (found := self._search.causes_of(failure, grounds)).causes:
            both = known.plus(*found.causes)
            unseen = (each for each in ordinary if each not in grounds.passed)
            if not (undone := next(filterfalse(both.reproduces, unseen), None)):
                break
            grounds = grounds._replace(passed=[undone, *grounds.passed])
        return found

    def _unreproduced(
        self, shown: FailedRun, found: Found, pending: list[FailedRun], known: Explanation
    ) -> Diagnosis:
        """Of the first failure, and those that go with it."""
        first = pending[0]
        if first.case in self._of_contract:
            return Diagnosis(
                shown, pending, contracts.broken_claim(self._rule, pending, self._kept_contract)
            )
        needs = (
            self._traits(shown).also_in(self._traits(first)).also_in(self._traits(found.plainest))
        )
        cause = needed_by(shown, needs.marks, pending, self.passed, known, self._experiments)
        if not (cause and self._experiments.may_run):  # then its size and its values may be chance
            needs = replace(needs, marks=needs.marks - OF_VALUES, extents=(0, 0, 0))
        alike = [each for each in pending if each is first or needs.within(self._traits(each))]
        return Diagnosis(shown, alike, cause)

    def _of_causes(
        self, known: Explanation, explained: list[FailedRun], others: list[Diagnosis]
    ) -> list[Diagnosis]:
        """Each has the failures that the others do not reproduce without it."""
        needing = dict.fromkeys(known.hypotheses, explained)
        if len(needing) > 1:
            needing = {
                x: [f for f in explained if not known.without(x).reproduces(f)] for x in needing
            }
            claimed = {failure for failures in needing.values() for failure in failures}
            first = min(known.hypotheses, key=lambda each: each.is_legal)
            needing[first] += [each for each in explained if each not in claimed]
        left = [
            [self._traits(x).switches for x in each.failures] for each in others if not each.cause
        ]
        untested = {name: None for on in left for name in on[0] if all(name in each for each in on)}
        found: list[Diagnosis] = []
        for cause, failures in needing.items():
            if failures:
                shown = self._shrunk(failures[0], partial(_needs, known, cause))
                without = tuple(x for x in untested if x not in self._traits(failures[0]).switches)
                _add(found, Diagnosis(shown, list(failures), cause, known, without))
        return found

    def _shrunk(
        self, failure: FailedRun, keeps: Callable[[FailedRun], bool] = lambda _: True
    ) -> FailedRun:
        kind = failure.symptom.kind
        if not (self._experiments.may_run and kind.is_shrunk) or kind.is_note:
            return failure

        def fails_alike(case: Case) -> FailedRun | None:
            if self._subject.gave_up:
                return None
            trace = run_once(self._subject, case).trace
            for symptom in judge(self._rule, case, trace, tests_whole_run=False).failures:
                again = FailedRun(case, trace, symptom)
                if _origin(symptom) == _origin(failure.symptom) and keeps(again):
                    return again
            return None

        return shrunk(self._rule, failure, self._subject.offer.options, fails_alike)


def _superseding(
    known: Explanation, causes: Sequence[Hypothesis], explained: Sequence[Run]
) -> Explanation:
    """With the new causes, and without any earlier one that was only a likeness of them."""
    both = known.plus(*causes)
    if all(each.changes_only_formula and not each.only_widens for each in causes):
        for earlier in known.hypotheses:
            if all(map(both.without(earlier).reproduces, explained)):
                both = both.without(earlier)
    return both


def _apart_from(some: list[FailedRun], failures: list[FailedRun]) -> list[FailedRun]:
    dropped = set(some)
    return [each for each in failures if each not in dropped]


def _is_unexplained(known: Explanation, failure: FailedRun) -> bool:
    return not (
        known.hypotheses and (known.reproduces(failure) or known.breaks_down_after(failure))
    )


def _needs(known: Explanation, cause: Hypothesis, failure: FailedRun) -> bool:
    is_alone = len(known.hypotheses) == 1
    return known.reproduces(failure) and (is_alone or not known.without(cause).reproduces(failure))


def _add(found: list[Diagnosis], new: Diagnosis) -> None:
    """Unless it only repeats one."""
    words = new.cause and new.cause.words
    same = [old for old in found if (old.cause and old.cause.words) == words]
    if len(same) >= (1 if new.cause else MOST_WITHOUT_CAUSE):
        same[-1].failures += new.failures
    else:
        found.append(new)


def _by_origin(failures: list[FailedRun]) -> list[list[FailedRun]]:
    """A refusal of unusual input is no separate matter, if ordinary input is refused there too."""
    groups: dict[tuple[str, str], list[FailedRun]] = {}
    for each in failures:
        groups.setdefault(_origin(each.symptom), []).append(each)
    failing = {origin for (_, origin), g in groups.items() if not g[0].symptom.kind.is_note}
    apart = (
        [
            f
            for f in group
            if not (f.symptom.kind.is_note and _raised_at(f.symptom) in failing - {""})
        ]
        for group in groups.values()
    )
    return list(filter(None, apart))


def _origin(symptom: Symptom) -> tuple[str, str]:
    return symptom.kind.id, "" if symptom.kind.is_note else _raised_at(symptom)


def _raised_at(symptom: Symptom) -> str:
    """A program tells no place. Its messages have one origin if they differ only in numbers."""
    if symptom.stop is None:
        return ""
    words = re.findall(r"[A-Za-z]{2,}", symptom.stop.message.partition("\n")[0])
    return symptom.stop.origin or " ".join(words[:6])
