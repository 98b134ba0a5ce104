"""Finds the known fault that reproduces a failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Trace
from steplaw.oracle.diagnosis.faults import known_faults
from steplaw.oracle.diagnosis.traits import UNMODELLED, traits_of
from steplaw.oracle.judging.judge import fits, predicts
from steplaw.oracle.judging.symptoms import WRONG_STATE, Symptom
from steplaw.oracle.rule import Fault, Rule

SAMPLE = 16  # of the failures, to choose among the faults that fit one
MOST = 0.75


@dataclass(frozen=True, eq=False)
class Sighting:
    case: Case
    trace: Trace
    symptom: Symptom


def is_cheap(case: Case) -> bool:
    return case.cost < 1000


def _siblings(sighting: Sighting, others: list[Sighting]) -> list[Sighting]:
    """Failures of the rule level that differ from this one only in their numbers."""
    case = sighting.case
    alike = (s for s in others if (s.case.check, s.case.about) == (case.check, case.about))
    return list(alike) if case.level == "rule" else []


def _are_like_rounding(sightings: list[Sighting], fmt: Format) -> bool:
    """A half format's bound is wide enough to hold a wrong formula, so the errors are measured.

    They are measured from zero, where a parameter is nothing but its update.
    """
    from_zero = [s for s in sightings if not any(p.values.any() for p in s.case.params)]
    small = sum(_is_like_rounding(each, fmt) for each in from_zero)
    return small > 0 and small >= MOST * len(from_zero)


def _is_like_rounding(sighting: Sighting, fmt: Format) -> bool:
    return (sighting.symptom.relative_miss or 0.0) <= 4 * fmt.unit_roundoff


def combined(rule: Rule, first: Fault, second: Fault) -> Fault | None:
    """Both at once, under the second's name; or None, if they replace the same part of the rule."""
    if (first.apply and second.apply) or (first.schedule and second.schedule):
        return None
    update = first.update or second.update
    if second.wraps:
        update = second.wraps(first.update or rule.update)
    elif first.update and second.update:
        if not first.wraps:
            return None
        update = first.wraps(second.update)
    return replace(
        second,
        update=update,
        wraps=None if first.update else second.wraps,
        schedule=first.schedule or second.schedule,
        apply=first.apply or second.apply,
        options=lambda values: second.options(first.options(values)),
        pooled=lambda grad: second.pooled(first.pooled(grad)),
    )


class Suspects:
    """`witnesses` are runs that passed: a fault which would have shown in one is not the cause."""

    def __init__(self, rule: Rule, witnesses: Sequence[tuple[Case, Trace]]) -> None:
        self._rule, self._witnesses = rule, witnesses
        self._ruled_out: dict[tuple[Fault, bool], bool] = {}

    def explains(self, fault: Fault, sighting: Sighting, firmly: bool = False) -> bool:
        is_of_state = sighting.symptom.kind is WRONG_STATE
        trace = sighting.trace if is_of_state else sighting.trace.without_state()
        run = self._rule, sighting.case, trace, fault
        return fits(*run) and (not firmly or predicts(*run, sighting.symptom))

    def behind(
        self, sighting: Sighting, others: list[Sighting], named: Sequence[Fault] = ()
    ) -> Fault | None:
        """The fault that explains this failure and most others: alone, or beside a `named` one."""
        marks = traits_of(self._rule, sighting.case).marks
        # Known faults show on small cases, and trying them all on a large one takes long.
        if not marks.isdisjoint(UNMODELLED) or not is_cheap(sighting.case):
            return None
        faults = known_faults(self._rule, sighting.case.fmt)
        alone = [each for each in faults if not each.is_vague]
        together = [combined(self._rule, old, new) for old in named for new in alone]
        # Lost precision shows on the plainest cases first.
        vague = [each for each in faults if each.is_vague and marks <= {"large", "tiny"}]
        cheap = [each for each in others if is_cheap(each.case)] or others[:1]
        sample = cheap[:: max(len(cheap) // SAMPLE, 1)]
        for group in (alone, list(filter(None, together)), vague):
            fitting = [each for each in group if self.explains(each, sighting, firmly=True)]
            scores = {fault: self._score(fault, sample) for fault in fitting}
            for fault in sorted(fitting, key=lambda fault: -scores[fault]):
                if self._is_credible(fault, scores[fault] / len(sample), sighting, others):
                    return fault
        return None

    def _score(self, fault: Fault, sample: list[Sighting]) -> int:
        return sum(self.explains(fault, each, firmly=not fault.is_vague) for each in sample)

    def _is_credible(
        self, fault: Fault, share: float, sighting: Sighting, others: list[Sighting]
    ) -> bool:
        if fault.narrows_to and not (
            share >= MOST and _are_like_rounding(others, fault.narrows_to)
        ):
            return False
        if fault.is_vague and fault.narrows_to:
            return _is_like_rounding(sighting, fault.narrows_to)
        if fault.narrows_to and sighting.symptom.operation == 0:
            return False  # no state has been read yet, so anything else is as likely
        # A shrunk case, or one set of small numbers, fits many faults by chance.
        explained = (s for s in others if is_cheap(s.case) and self.explains(fault, s, firmly=True))
        found = sighting if sighting in others else next(explained, None)
        if found is None or not all(self.explains(fault, s) for s in _siblings(found, others)):
            return False
        return not self._is_ruled_out(fault, len(sighting.case.all_options()) > 1)

    def _is_ruled_out(self, fault: Fault, changes_options: bool) -> bool:
        """Forms of one fault differ on changing options, so those count only where they matter."""
        if (fault, changes_options) not in self._ruled_out:
            self._ruled_out[fault, changes_options] = not all(
                fits(self._rule, case, trace.without_state(), fault)
                for case, trace in self._witnesses
                if changes_options or len(case.all_options()) == 1
            )
        return self._ruled_out[fault, changes_options]
