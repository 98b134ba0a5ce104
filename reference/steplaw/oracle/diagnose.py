"""Groups what went wrong by cause, and finds the smallest case that shows each cause."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from steplaw.oracle import symptoms as kinds
from steplaw.oracle.case import Case, Trace
from steplaw.oracle.faults import known_faults
from steplaw.oracle.judge import fits, judge, predicts, same_bits
from steplaw.oracle.rule import Fault, Rule
from steplaw.oracle.shrink import shrink
from steplaw.oracle.subject import Subject, trace_of
from steplaw.oracle.symptoms import Symptom
from steplaw.oracle.traits import UNMODELLED, traits_of

T = TypeVar("T")

MOST_CAUSES = 6  # of wrong values; what is left after them is one group
SAMPLE = 16  # of the failures, to choose among faults that fit
SKIPPED = Fault("cells-skipped", "some cells are not updated", "conformance#shapes-and-sizes")


@dataclass(frozen=True, eq=False)
class Sighting:
    case: Case
    trace: Trace
    symptom: Symptom


@dataclass(eq=False)
class Diagnosis:
    shown: Sighting  # shrunk
    sightings: list[Sighting]  # the first is the one that was shrunk
    cause: Fault | None = None
    is_reproduced: bool = False  # whether the model, given that cause, does what the subject did


class Doctor:
    """`witnesses` are runs that passed: a fault which would have shown in one is not the cause."""

    def __init__(
        self, rule: Rule, subject: Subject, witnesses: Sequence[tuple[Case, Trace]], shrinks: bool
    ) -> None:
        self._rule, self._subject, self._witnesses = rule, subject, witnesses
        self._shrinks = shrinks and subject.takes_new_cases
        self._ruled_out: dict[tuple[Fault, bool], bool] = {}

    def diagnose(self, sightings: Sequence[Sighting]) -> list[Diagnosis]:
        values = [each for each in sightings if each.symptom.kind in kinds.VALUE_KINDS]
        # A wrong parameter says more than the wrong state behind it.
        values.sort(key=lambda each: each.symptom.kind is kinds.WRONG_STATE)
        groups: dict[tuple[str, str], list[Sighting]] = {}
        for each in sightings:
            if each.symptom.kind not in kinds.VALUE_KINDS:
                groups.setdefault(_likeness(each.symptom), []).append(each)
        others = [
            Diagnosis(self._shrunk(group[0]) if rank < MOST_CAUSES else group[0], group)
            for rank, group in enumerate(groups.values())
        ]
        found = self._wrong_values(values)
        named = {each.cause.id: each for each in found if each.cause}
        for each in others:
            if twin := named.get(each.shown.symptom.kind.id):
                twin.sightings += each.sightings
            else:
                found.append(each)
        return found

    def _wrong_values(self, pending: list[Sighting]) -> list[Diagnosis]:
        found: list[Diagnosis] = []
        for _ in range(2 * MOST_CAUSES):
            if not pending or len(found) == MOST_CAUSES:
                break
            diagnosis = self._next_cause(pending)
            pending = [each for each in pending if each not in diagnosis.sightings]
            twin = next((each for each in found if self._same_cause(each, diagnosis)), None)
            if twin:
                twin.sightings += diagnosis.sightings
            else:
                found.append(diagnosis)
        return [*found, Diagnosis(pending[0], pending)] if pending else found

    def _same_cause(self, old: Diagnosis, new: Diagnosis) -> bool:
        if old.cause and old.is_reproduced and self._explains(old.cause, new.shown, firmly=True):
            return True
        if new.shown.symptom.kind is kinds.WRONG_STATE and not new.is_reproduced:
            return self._shares_traits(old.shown, new.shown, ignoring_steps=True)
        return old.cause is not None and new.cause is not None and old.cause.id == new.cause.id

    def _next_cause(self, pending: list[Sighting]) -> Diagnosis:
        first = pending[0]
        if fault := self._fault_behind(first, pending):
            explained = [each for each in pending if self._explains(fault, each)]
            return Diagnosis(self._shrunk(first, fault), explained, fault, is_reproduced=True)
        # Two faults at once reproduce nothing, but shrinking usually leaves one of them.
        shown = self._shrunk(first)
        fault = self._fault_behind(shown, pending) if shown is not first else None
        alike = [
            each
            for each in pending
            if each is first
            or self._shares_traits(shown, each)
            or (each.case.check == first.case.check and not self._shrinks)
        ]
        needs = traits_of(self._rule, shown.case)
        if fault and needs.marks.isdisjoint(UNMODELLED):
            return Diagnosis(shown, alike, fault, is_reproduced=True)
        return Diagnosis(shown, alike, needs.cause or (SKIPPED if _skipped(first) else None))

    def _shares_traits(
        self, shown: Sighting, other: Sighting, ignoring_steps: bool = False
    ) -> bool:
        needed = traits_of(self._rule, shown.case)
        if ignoring_steps:
            needed = replace(needed, marks=frozenset(), extents=(0, 0, 0))
        return needed.within(traits_of(self._rule, other.case))

    def _fault_behind(self, sighting: Sighting, pending: list[Sighting]) -> Fault | None:
        sample = _spread([each for each in pending if is_cheap(each.case)], SAMPLE)
        scores = {
            fault: sum(self._explains(fault, each, not fault.is_vague) for each in sample)
            for fault in known_faults(self._rule, sighting.case.fmt)
            if self._explains(fault, sighting, firmly=True)
        }
        ranked = sorted(scores, key=lambda fault: (fault.is_vague, -scores[fault]))
        credible = (f for f in ranked if not f.is_vague or scores[f] >= 0.75 * len(sample))
        changes = len(sighting.case.all_options()) > 1
        return next((fault for fault in credible if not self._is_ruled_out(fault, changes)), None)

    def _explains(self, fault: Fault, sighting: Sighting, firmly: bool = False) -> bool:
        is_of_state = sighting.symptom.kind is kinds.WRONG_STATE
        trace = sighting.trace if is_of_state else sighting.trace.without_state()
        run = self._rule, sighting.case, trace, fault
        return fits(*run) and (not firmly or predicts(*run, sighting.symptom))

    def _is_ruled_out(self, fault: Fault, changes_options: bool) -> bool:
        """Forms of one fault differ on changing options, so those count only where they matter."""
        if (fault, changes_options) not in self._ruled_out:
            self._ruled_out[fault, changes_options] = not fault.is_vague and not all(
                fits(self._rule, case, trace.without_state(), fault)
                for case, trace in self._witnesses
                if changes_options or len(case.all_options()) == 1
            )
        return self._ruled_out[fault, changes_options]

    def _shrunk(self, sighting: Sighting, fault: Fault | None = None) -> Sighting:
        kind = sighting.symptom.kind
        if not self._shrinks or kind.is_note or kind is kinds.TIMED_OUT:
            return sighting
        latest = sighting

        def still_fails(case: Case) -> Symptom | None:
            nonlocal latest
            trace = trace_of(self._subject, case)
            for symptom in judge(self._rule, case, trace).failures:
                again = Sighting(case, trace, symptom)
                is_alike = _likeness(symptom) == _likeness(sighting.symptom)
                if is_alike and (fault is None or self._explains(fault, again, firmly=True)):
                    latest = again
                    return symptom
            return None

        offered = self._subject.offer.options
        shrink(self._rule, sighting.case, sighting.symptom, offered, still_fails)
        return latest


def is_cheap(case: Case) -> bool:
    return case.cost < 1000


def _likeness(symptom: Symptom) -> tuple[str, str]:
    """Messages that differ only in their numbers and shapes have one cause."""
    words = re.findall(r"[A-Za-z]{2,}", symptom.message.partition("\n")[0])
    return symptom.kind.id, "" if symptom.kind.is_note else " ".join(words[:6])


def _skipped(sighting: Sighting) -> bool:
    symptom, frames = sighting.symptom, sighting.trace.frames
    if symptom.kind is not kinds.WRONG_VALUE or symptom.parameter is None:
        return False
    before, after = (frames[symptom.operation + i].params[symptom.parameter] for i in (0, 1))
    return sighting.case.dyadic and bool(same_bits(before, after)[symptom.wrong].all())


def _spread(items: list[T], count: int) -> list[T]:
    return items[:: max(len(items) // count, 1)]
