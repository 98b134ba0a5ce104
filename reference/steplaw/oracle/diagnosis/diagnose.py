"""Groups what went wrong by its cause, and finds the smallest case that shows each cause."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from steplaw.oracle.case import Case, Run
from steplaw.oracle.diagnosis.causes import CauseSearch, tests_causes
from steplaw.oracle.diagnosis.contracts import contract_cause, is_of_contract, too_imprecise
from steplaw.oracle.diagnosis.explanations import combined
from steplaw.oracle.diagnosis.localizing import (
    coarse_option,
    leaves_cells_alone,
    nan_made_zero,
    wrong_part,
)
from steplaw.oracle.diagnosis.shrink_cases import one_cell, one_parameter, shrunk
from steplaw.oracle.diagnosis.traits import AMONG_CELLS, AMONG_PARAMETERS, OF_STRUCTURE, traits_of
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.judge import judge
from steplaw.oracle.judging.model import NO_FAULT
from steplaw.oracle.judging.symptoms import FailedRun, Symptom
from steplaw.oracle.rule import CheckedRule, Fault
from steplaw.oracle.running.subject import Subject, run_once

MOST_CAUSES = 6  # of wrong values; what is left after them is one group
MOST_WITHOUT_CAUSE = 2
SKIPPED = Fault("cells-skipped", "some cells are not updated", "conformance#shapes-and-sizes")


@dataclass(eq=False)
class Diagnosis:
    shown: FailedRun  # shrunk
    failures: list[FailedRun]  # the first is the one that was shrunk
    cause: Fault | None = None
    is_reproduced: bool = False  # whether the model, given that cause, does what the subject did
    never_passes_with: tuple[str, ...] = ()  # options that every one of these failures has on


class Diagnoser:
    """`passed` are runs in which every value was allowed."""

    def __init__(
        self, rule: CheckedRule, subject: Subject, passed: Sequence[Run], shrinks: bool
    ) -> None:
        self._rule, self._subject = rule, subject
        self._passed = [run for run in passed if tests_causes(rule, run.case)]
        self._kept_contract = [r for r in passed if rule.check_of(r.case).tells_contracts_apart]
        self._shrinks = shrinks and subject.takes_new_cases

    def diagnose(self, failures: Sequence[FailedRun]) -> list[Diagnosis]:
        values = [each for each in failures if each.symptom.kind in kinds.VALUE_KINDS]
        # A wrong parameter says more than the wrong state behind it.
        values.sort(key=lambda each: each.symptom.kind is kinds.WRONG_STATE)
        found = self._wrong_values(values) if values else []
        statistical = [
            f for kind in kinds.STATISTICAL_KINDS for f in failures if f.symptom.kind is kind
        ]
        found += self._of_whole_runs(statistical, found)
        named = {each.cause.id: each for each in found if each.cause}
        others = [each for each in failures if each not in values and each not in statistical]
        for rank, group in enumerate(_by_origin(others)):
            if same := named.get(group[0].symptom.kind.id):
                same.failures += group
            else:
                shown = self._shrunk(group[0]) if rank < MOST_CAUSES else group[0]
                found.append(Diagnosis(shown, group))
        return [replace(each, never_passes_with=self._never_passing(each)) for each in found]

    def _of_whole_runs(self, failures: list[FailedRun], found: list[Diagnosis]) -> list[Diagnosis]:
        """A wrong formula, or a store that is known to be wrong, upsets the statistics too."""
        if not failures:
            return []
        for earlier in found:
            if any(self._rule.check_of(f.case).tells_contracts_apart for f in earlier.failures):
                earlier.failures += failures
                return []
        cause = contract_cause(self._rule, failures, self._kept_contract)
        return [Diagnosis(failures[0], failures, cause)]

    def _wrong_values(self, failures: list[FailedRun]) -> list[Diagnosis]:
        """Those that are wrong under any contract come first, since they may explain the others."""
        self._of_contract = {each for each in failures if is_of_contract(self._rule, each)}
        self._established = NO_FAULT  # the faults named so far, all at once
        found: list[Diagnosis] = []
        gross = [each for each in failures if each not in self._of_contract]
        pending = self._explain(gross, sorted(failures, key=self._of_contract.__contains__), found)
        if pending and pending[0] in self._of_contract:
            if cause := contract_cause(self._rule, pending, self._kept_contract):
                return [*found, Diagnosis(self._shrunk(pending[0]), pending, cause)]
            pending = self._explain(pending, pending, found)
        return [*found, Diagnosis(pending[0], pending)] if pending else found

    def _explain(
        self, targets: list[FailedRun], pending: list[FailedRun], found: list[Diagnosis]
    ) -> list[FailedRun]:
        """Adds the causes of the targets to `found`, and gives what is still pending."""
        self._search = CauseSearch(
            self._rule, self._passed, targets, self._of_contract.isdisjoint(targets)
        )
        for _ in range(2 * MOST_CAUSES):
            if not pending or pending[0] not in targets or len(found) == MOST_CAUSES:
                break
            diagnosis = self._next_cause(pending)
            pending = [each for each in pending if each not in diagnosis.failures]
            if earlier := self._repeated(diagnosis, found):
                earlier.failures += diagnosis.failures
            else:
                found.append(diagnosis)
                self._absorb_lookalikes(diagnosis, found)
        return pending

    def _absorb_lookalikes(self, new: Diagnosis, found: list[Diagnosis]) -> None:
        """An earlier cause was false if this one, alone, does all that it was named for."""
        if not (new.cause and new.is_reproduced) or new.cause.includes or new.cause.legal:
            return
        for old in found[:-1]:
            tried = [each for each in old.failures if tests_causes(self._rule, each.case)]
            if tried and all(self._search.explains(new.cause, each) for each in tried):
                new.failures += old.failures
                found.remove(old)
        if found == [new]:
            self._established = new.cause

    def _next_cause(self, pending: list[FailedRun]) -> Diagnosis:
        first, search, known = pending[0], self._search, self._established

        def is_new(failure: FailedRun) -> bool:
            """On extreme data a named fault may just be modelled too simply, and may absorb it."""
            is_ordinary = known is not NO_FAULT and tests_causes(self._rule, first.case)
            return not (is_ordinary and search.reproduces(known, failure))

        if known is not NO_FAULT and search.explains(known, first):
            together = [each for each in pending if search.reproduces(known, each)]
            return Diagnosis(first, together, known, is_reproduced=True)
        if fault := search.cause_of(first, known):
            explains = partial(search.explains, fault)
            shown = self._shrunk(first, lambda each: explains(each) and is_new(each))
            return self._establish(fault, shown, pending)
        shown = self._shrunk(first, is_new)
        fault = search.cause_of(shown, known) if shown is not first else None
        if fault and not fault.legal:
            return self._establish(fault, shown, pending)
        needs = traits_of(self._rule, shown.case).also_in(traits_of(self._rule, first.case))
        alike = [
            each
            for each in pending
            if each is first
            or needs.within(traits_of(self._rule, each.case))
            or (each.case.check == first.case.check and not self._shrinks)
        ]
        if first in self._of_contract and needs.marks.isdisjoint(OF_STRUCTURE):
            return Diagnosis(
                shown, pending, too_imprecise(self._rule, pending, self._kept_contract)
            )
        passed = (traits_of(self._rule, run.case) for run in self._passed)
        cause = nan_made_zero(alike) if first.case.precision else None
        cause = cause or needs.cause(passed) or self._of_size(first, shown)
        if not cause and self._shrinks and tests_causes(self._rule, first.case):
            cause = coarse_option(self._rule, self._subject, shown, alike)
        return Diagnosis(shown, alike, cause or wrong_part(self._rule, shown, alike, self._passed))

    def _of_size(self, first: FailedRun, shown: FailedRun) -> Fault | None:
        """What shrinking could not take away, where the rule treats each cell alone."""
        if first.case.dyadic and leaves_cells_alone(first):
            return SKIPPED
        is_coupled = shown.case.setting or self._rule.needs.couples_cells or self._rule.ranks
        if shown is first or is_coupled or shown.symptom.cell is None:
            return None
        for cause, alone in {AMONG_PARAMETERS: one_parameter, AMONG_CELLS: one_cell}.items():
            case = alone(shown.case, shown.symptom)
            run = run_once(self._subject, case) if case else None
            if run and run.trace.stop is None and self._search.reproduces(NO_FAULT, run):
                return cause
        return None

    def _establish(self, fault: Fault, shown: FailedRun, pending: list[FailedRun]) -> Diagnosis:
        includes_others = fault.includes is self._established
        both = fault if includes_others else combined(self._rule, self._established, fault)
        self._established = both or self._established
        explained = [each for each in pending[1:] if self._search.reproduces(fault, each)]
        return Diagnosis(shown, [pending[0], *explained], fault, is_reproduced=True)

    def _repeated(self, new: Diagnosis, found: list[Diagnosis]) -> Diagnosis | None:
        """The earlier diagnosis that this one merely repeats."""
        switches = set(traits_of(self._rule, new.shown.case).switches)
        is_of_state = new.shown.symptom.kind is kinds.WRONG_STATE and not new.is_reproduced
        # Unless a fault accounts for the rest of the run, only the failure that is shown counts.
        shown = new.shown
        if not new.is_reproduced:
            frames = shown.trace.frames[: shown.symptom.operation + 2]
            shown = replace(shown, trace=replace(shown.trace, frames=frames))
        for old in found:
            if old.cause and new.cause and old.cause.text == new.cause.text:
                return old
            if old.cause and old.cause.legal:
                continue  # a note must not absorb a failure
            if old.cause and old.is_reproduced and self._search.explains(old.cause, shown):
                return old
            if is_of_state and switches >= set(traits_of(self._rule, old.shown.case).switches):
                return old
        causeless = [old for old in found if old.cause is None]
        return causeless[-1] if not new.cause and len(causeless) >= MOST_WITHOUT_CAUSE else None

    def _never_passing(self, diagnosis: Diagnosis) -> tuple[str, ...]:
        def switches(runs: Sequence[Run]) -> list[set[str]]:
            return [set(traits_of(self._rule, run.case).switches) for run in runs]

        always_on = set.intersection(*switches([diagnosis.shown, *diagnosis.failures]))
        passed = switches([run for run in self._passed if run.trace.stop is None])
        return tuple(sorted(always_on.difference(*passed))) if passed else ()

    def _shrunk(
        self, failure: FailedRun, keeps: Callable[[FailedRun], bool] = lambda _: True
    ) -> FailedRun:
        kind = failure.symptom.kind
        if not (self._shrinks and kind.is_shrunk) or kind.is_note or self._subject.gave_up:
            return failure

        def fails_alike(case: Case) -> FailedRun | None:
            if self._subject.gave_up:
                return None
            trace = run_once(self._subject, case).trace
            for symptom in judge(self._rule, case, trace, looks_closer=False).failures:
                again = FailedRun(case, trace, symptom)
                if _origin(symptom) == _origin(failure.symptom) and keeps(again):
                    return again
            return None

        return shrunk(self._rule, failure, self._subject.offer.options, fails_alike)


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
