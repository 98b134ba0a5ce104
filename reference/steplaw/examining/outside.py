"""Finds the flag that would remove a failure, since the subject may not be meant for its input."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from steplaw.cases.case import Case
from steplaw.cases.domain import Domain
from steplaw.cases.narrowing import REMOVALS, within
from steplaw.diagnosis.diagnose import Diagnosis
from steplaw.judging.judge import judge
from steplaw.judging.symptoms import VALUE_KINDS, Kind
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, run_once

MOST_RUN_AGAIN = 4  # cases, for each flag
USUAL_SIDES = (2, 4, 8, 16)


def flag_against(rule: Rule, subject: Subject, diagnosis: Diagnosis) -> str | None:
    """Every failure has what the flag takes away, and those that are run without it lose it."""
    cause = diagnosis.cause if diagnosis.is_reproduced else None
    is_of_a_formula = cause is not None and cause.changes_only_formula
    if is_of_a_formula or subject.gave_up or not diagnosis.shown.symptom.kind.is_shrunk:
        return None
    cases = [each.case for each in diagnosis.failures]
    tried = cases[:: -(-len(cases) // MOST_RUN_AGAIN)]
    kind = diagnosis.shown.symptom.kind
    alike = {*VALUE_KINDS, kind} if kind in VALUE_KINDS else {kind}
    for words, flag, domain in _narrower_domains(cases):
        narrowed = filter(None, (within(rule, domain, case) for case in tried))
        if _shows_none_of(alike, rule, subject, narrowed):
            return f"if the subject is not meant to take {words}, give {flag}"
    return None


def _shows_none_of(kinds: set[Kind], rule: Rule, subject: Subject, cases: Iterable[Case]) -> bool:
    could_have = False
    for case in cases:
        judgement = judge(rule, case, run_once(subject, case).trace)
        if any(each.kind in kinds for each in judgement.failures):
            return False
        could_have |= judgement.could_fail and not judgement.unsupported
    return could_have


def _narrower_domains(cases: Sequence[Case]) -> Iterator[tuple[str, str, Domain]]:
    domain = cases[0].domain
    if any(case.setting or case.huge_size for case in cases):
        return
    for name, removal in REMOVALS.items():
        if all(map(removal.is_in, cases)):
            narrower = replace(domain, without=domain.without | {name})
            yield removal.words, f"--without {name}", narrower
    shortest = [min(min(p.values.shape, default=1) for p in case.params) for case in cases]
    for side in (each for each in USUAL_SIDES if each > max(shortest)):
        words = f"tensors with a side under {side}"
        yield words, f"--smallest-side {side}", replace(domain, smallest_side=side)
