"""Turns diagnoses into the findings of a report."""

from dataclasses import replace

from steplaw.oracle.diagnosis.diagnose import Diagnosis
from steplaw.oracle.diagnosis.traits import traits_of
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.symptoms import FailedRun
from steplaw.oracle.report import describe
from steplaw.oracle.report.report import Finding, precision_flags
from steplaw.oracle.rule import CheckedRule
from steplaw.oracle.running.subject import is_refused

_DECLINE = 'raise NotImplementedError for it, or have a program answer "unsupported"'
_HINTS = {
    kinds.REFUSED.id: f"if you do not mean to support such input, {_DECLINE}",
    kinds.TIMED_OUT.id: "if the subject is only slow, give it longer with --timeout SECONDS",
    "strides-ignored": f"if you do not mean to support such a layout, {_DECLINE}",
    "eps-underflows": "to check the rest, hold eps at a larger value by means of --with",
}


def finding_of(rule: CheckedRule, diagnosis: Diagnosis) -> Finding:
    case, symptom, cause = diagnosis.shown.case, diagnosis.shown.symptom, diagnosis.cause
    kind, check = symptom.kind, rule.check_of(case)
    switches = [rule.option(name) for name in traits_of(rule, case).switches]
    by_option = switches[-1].clause if switches and check.level.is_baseline else ""
    clause = cause.clause if cause else kind.clause or by_option or check.clause
    text = cause.text if cause else kind.text
    if not cause and not kind.is_note and diagnosis.never_passes_with:
        text += f" whenever {' and '.join(diagnosis.never_passes_with)} is on"
        if symptom.stop:
            text += f"; to check the rest, give {_switched_off(rule, diagnosis.never_passes_with)}"
    if kind in kinds.VALUE_KINDS and not cause:
        text += ", and no known fault reproduces it"
    id = cause.id if cause else kind.id
    if id in rule.likenesses:
        text += f", as in {rule.likenesses[id]}"
    if kind.lists_cases:
        text += f" ({_labels(rule, diagnosis.failures)})"
    return Finding(
        id=id,
        severity="note" if kind.is_note or (cause and cause.legal) else "failure",
        text=text,
        clause=rule.reference_to(clause),
        cases=tuple(dict.fromkeys(each.case.id for each in diagnosis.failures)),
        place=describe.place(case, symptom),
        inputs=tuple(describe.inputs(rule, case, symptom)),
        outcome=describe.outcome(case, symptom),
        is_cause=cause is not None or kind in (kinds.OVERWRITTEN, kinds.KEPT),
        pattern=None if diagnosis.is_reproduced else _pattern(rule, diagnosis.failures[0]),
        hint=_HINTS.get(id),
    )


def advice_of(rule: CheckedRule, failures: list[FailedRun]) -> Finding:
    check = rule.check_of(failures[0].case)
    finding = finding_of(rule, Diagnosis(failures[0], failures))
    clause = rule.reference_to(check.clause)
    return replace(finding, id=check.name, severity="note", text=check.advice, clause=clause)


def contract_note(precision: dict[str, str]) -> Finding:
    text = f"it appears to keep a contract; to hold it to that, add {precision_flags(precision)}"
    return Finding(
        "contract-kept", "note", text, "spec/precision.md#contracts", (), "", (), "", False
    )


def _switched_off(rule: CheckedRule, names: tuple[str, ...]) -> str:
    name = names[-1]  # options that depend on others come after them
    [spelling] = (each for each in rule.upstream_spellings if each.options == (name,))
    return f"--with {spelling.keyword}={spelling.encode(rule.option(name).off)}"


def _labels(rule: CheckedRule, failures: list[FailedRun]) -> str:
    """A case of refused options is named after them."""
    cases = [each.case for each in failures]
    named = (
        c.id.rpartition("/")[2] if is_refused(rule, c) and not c.about else c.check for c in cases
    )
    labels = list(dict.fromkeys(named))
    return ", ".join(labels[:2]) + (f" and {len(labels) - 2} more" if len(labels) > 2 else "")


def _pattern(rule: CheckedRule, failure: FailedRun) -> str | None:
    """Only on small integers: on other data, the cells that are wrong are just the extreme ones."""
    case, wrong = failure.case, failure.symptom.wrong
    is_in_order = traits_of(rule, case).marks.isdisjoint({"layout", "huge"})
    return describe.pattern(wrong) if wrong is not None and case.dyadic and is_in_order else None
