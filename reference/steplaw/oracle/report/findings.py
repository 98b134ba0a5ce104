"""Turns diagnoses into the findings of a report."""

from dataclasses import replace

from steplaw.oracle.diagnosis.causes import Sighting
from steplaw.oracle.diagnosis.diagnose import Diagnosis
from steplaw.oracle.diagnosis.traits import traits_of
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.report import describe
from steplaw.oracle.report.report import Finding
from steplaw.oracle.rule import Rule

_SAYS_WHICH = (kinds.ACCEPTS, kinds.RUDE_REFUSAL, kinds.STRICTER)


def finding_of(rule: Rule, diagnosis: Diagnosis) -> Finding:
    case, symptom, cause = diagnosis.shown.case, diagnosis.shown.symptom, diagnosis.cause
    kind = symptom.kind
    switches = [rule.option(name) for name in traits_of(rule, case).switches]
    by_option = switches[-1].clause if switches and case.level == "rule" else ""
    clause = cause.clause if cause else kind.clause or by_option or rule.check(case.check).clause
    text = cause.text if cause else kind.text
    if kind in kinds.VALUE_KINDS and not cause:
        text += ", and no known fault reproduces it"
    if kind.id in rule.likenesses:
        text += f", as in {rule.likenesses[kind.id]}"
    if kind in _SAYS_WHICH:
        text += f" ({_labels(diagnosis.sightings)})"
    return Finding(
        id=cause.id if cause else kind.id,
        severity="note" if kind.is_note or (cause and cause.legal) else "failure",
        text=text,
        clause=rule.reference_to(clause),
        cases=tuple(dict.fromkeys(each.case.id for each in diagnosis.sightings)),
        place=describe.place(case, symptom),
        inputs=tuple(describe.inputs(rule, case, symptom)),
        outcome=describe.outcome(case, symptom),
        is_cause=cause is not None or kind in (kinds.OVERWRITTEN, kinds.KEPT),
        pattern=None if diagnosis.is_reproduced else _pattern(diagnosis.sightings[0]),
    )


def advice_of(rule: Rule, sightings: list[Sighting]) -> Finding:
    check = rule.check(sightings[0].case.check)
    finding = finding_of(rule, Diagnosis(sightings[0], sightings))
    id, clause = check.id.partition("/")[2], rule.reference_to(check.clause)
    return replace(finding, id=id, severity="note", text=check.advice, clause=clause)


def _labels(sightings: list[Sighting]) -> str:
    cases = [each.case for each in sightings]
    named = (c.id.rpartition("/")[2] if c.check == "edges/refusals" else c.check for c in cases)
    labels = list(dict.fromkeys(named))
    return ", ".join(labels[:2]) + (f" and {len(labels) - 2} more" if len(labels) > 2 else "")


def _pattern(sighting: Sighting) -> str | None:
    """Only on small integers: on other data, the cells that are wrong are just the extreme ones."""
    wrong = sighting.symptom.wrong
    is_telling = sighting.case.dyadic and sighting.case.check != "behaviour/layouts"
    return describe.pattern(wrong) if wrong is not None and is_telling else None
