"""Groups what went wrong by cause, and finds the smallest case that shows each cause."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from steplaw.oracle.case import Case
from steplaw.oracle.diagnosis.causes import Sighting, Suspects, combined
from steplaw.oracle.diagnosis.faults import known_faults
from steplaw.oracle.diagnosis.shrink import shrink
from steplaw.oracle.diagnosis.traits import traits_of
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.judge import judge, same_bits
from steplaw.oracle.judging.model import NO_FAULT
from steplaw.oracle.judging.symptoms import Symptom
from steplaw.oracle.rule import Fault, Rule
from steplaw.oracle.running.subject import Subject, trace_of

MOST_CAUSES = 6  # of wrong values; what is left after them is one group
MOST_WITHOUT_CAUSE = 2
SKIPPED = Fault("cells-skipped", "some cells are not updated", "conformance#shapes-and-sizes")


@dataclass(eq=False)
class Diagnosis:
    shown: Sighting  # shrunk
    sightings: list[Sighting]  # the first is the one that was shrunk
    cause: Fault | None = None
    is_reproduced: bool = False  # whether the model, given that cause, does what the subject did


class Doctor:
    def __init__(self, rule: Rule, subject: Subject, suspects: Suspects, shrinks: bool) -> None:
        self._rule, self._subject, self._suspects = rule, subject, suspects
        self._shrinks = shrinks and subject.takes_new_cases
        self._established = NO_FAULT  # the faults named so far, all at once
        self._named: list[Fault] = []  # what to try another fault beside

    def diagnose(self, sightings: Sequence[Sighting]) -> list[Diagnosis]:
        values = [each for each in sightings if each.symptom.kind in kinds.VALUE_KINDS]
        # A wrong parameter says more than the wrong state behind it.
        values.sort(key=lambda each: each.symptom.kind is kinds.WRONG_STATE)
        groups: dict[tuple[str, str], list[Sighting]] = {}
        for each in sightings:
            if each.symptom.kind not in kinds.VALUE_KINDS:
                groups.setdefault(_likeness(each.symptom), []).append(each)
        found = self._wrong_values(values)
        named = {each.cause.id: each for each in found if each.cause}
        for rank, ((kind, _), group) in enumerate(groups.items()):
            if kind in named:
                named[kind].sightings += group
            else:
                shown = self._shrunk(group[0]) if rank < MOST_CAUSES else group[0]
                found.append(Diagnosis(shown, group))
        return found

    def _wrong_values(self, pending: list[Sighting]) -> list[Diagnosis]:
        found: list[Diagnosis] = []
        for _ in range(2 * MOST_CAUSES):
            if not pending or len(found) == MOST_CAUSES:
                break
            diagnosis = self._next_cause(pending)
            pending = [each for each in pending if each not in diagnosis.sightings]
            if twin := self._twin(diagnosis, found):
                twin.sightings += diagnosis.sightings
            else:
                found.append(diagnosis)
        return [*found, Diagnosis(pending[0], pending)] if pending else found

    def _next_cause(self, pending: list[Sighting]) -> Diagnosis:
        first, explains, known = pending[0], self._suspects.explains, self._established

        def is_new(sighting: Sighting) -> bool:
            """On extreme data a named fault may just be modelled too simply, and may absorb it."""
            return known is NO_FAULT or not first.case.dyadic or not explains(known, sighting)

        if known is not NO_FAULT and explains(known, first, firmly=True):
            together = [each for each in pending if explains(known, each)]
            return Diagnosis(first, together, known, is_reproduced=True)
        if fault := self._suspects.behind(first, pending, self._named):
            shown = self._shrunk(first, lambda s: explains(fault, s, firmly=True) and is_new(s))
            return self._establish(fault, shown, [s for s in pending if explains(fault, s)])
        shown = self._shrunk(first, is_new)
        needs = traits_of(self._rule, shown.case)
        alike = [
            each
            for each in pending
            if each is first
            or needs.within(traits_of(self._rule, each.case))
            or (each.case.check == first.case.check and not self._shrinks)
        ]
        # Two faults at once reproduce nothing, but shrinking often leaves one of them.
        left = self._suspects.behind(shown, pending) if shown is not first else None
        if left and not left.legal:
            return self._establish(
                left, shown, [first, *(s for s in alike[1:] if explains(left, s))]
            )
        return Diagnosis(shown, alike, needs.cause or (SKIPPED if _skipped(first) else None))

    def _establish(self, fault: Fault, shown: Sighting, sightings: list[Sighting]) -> Diagnosis:
        alone = [each for each in known_faults(self._rule, shown.case.fmt) if each.id == fault.id]
        both = combined(self._rule, self._established, fault) if fault in alone else fault
        self._established = both or self._established
        latest = [fault if fault in alone else alone[0]] if self._named else []
        self._named = [self._established, *latest]
        return Diagnosis(shown, sightings, fault, is_reproduced=True)

    def _twin(self, new: Diagnosis, found: list[Diagnosis]) -> Diagnosis | None:
        """The earlier diagnosis that this one merely repeats."""
        switches = set(traits_of(self._rule, new.shown.case).switches)
        is_of_state = new.shown.symptom.kind is kinds.WRONG_STATE and not new.is_reproduced
        # Unless a fault accounts for the rest of the run, only the failure that is shown counts.
        shown = new.shown
        if not new.is_reproduced:
            frames = shown.trace.frames[: shown.symptom.operation + 2]
            shown = replace(shown, trace=replace(shown.trace, frames=frames))
        for old in found:
            if old.cause and new.cause and old.cause.id == new.cause.id:
                return old
            if old.cause and old.cause.legal:
                continue  # a note must not absorb a failure
            if old.cause and old.is_reproduced and self._suspects.explains(old.cause, shown, True):
                return old
            if is_of_state and switches >= set(traits_of(self._rule, old.shown.case).switches):
                return old
        causeless = [old for old in found if old.cause is None]
        return causeless[-1] if not new.cause and len(causeless) >= MOST_WITHOUT_CAUSE else None

    def _shrunk(
        self, sighting: Sighting, keeps: Callable[[Sighting], bool] = lambda _: True
    ) -> Sighting:
        kind = sighting.symptom.kind
        if not self._shrinks or kind.is_note or kind is kinds.TIMED_OUT:
            return sighting
        latest = sighting

        def still_fails(case: Case) -> Symptom | None:
            nonlocal latest
            trace = trace_of(self._subject, case)
            for symptom in judge(self._rule, case, trace).failures:
                again = Sighting(case, trace, symptom)
                if _likeness(symptom) == _likeness(sighting.symptom) and keeps(again):
                    latest = again
                    return symptom
            return None

        offered = self._subject.offer.options
        shrink(self._rule, sighting.case, sighting.symptom, offered, still_fails)
        return latest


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
