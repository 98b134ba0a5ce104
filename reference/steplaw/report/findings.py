"""Turns diagnoses into the findings of a report."""

from collections.abc import Sequence
from dataclasses import replace

from steplaw.bound.enclosure import SHORT_SUM
from steplaw.cases.case import Run, Values
from steplaw.cases.checks import check_of
from steplaw.diagnosis.diagnose import Diagnosis
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.traits import traits_of
from steplaw.judging import symptoms as kinds
from steplaw.judging.symptoms import FailedRun
from steplaw.report import describe, seen
from steplaw.report.report import Finding, precision_flags
from steplaw.rules.rule import Rule
from steplaw.running.subject import Offer, is_refused

_DECLINE = 'raise NotImplementedError for it, or have a program answer "unsupported"'
_HINTS = {
    kinds.REFUSED.id: f"if you do not mean to support such input, {_DECLINE}",
    kinds.TIMED_OUT.id: "if the subject is only slow, give it longer with --timeout SECONDS",
    "strides-ignored": "if the subject is not meant to take such a layout, give --without strides",
    "eps-underflows": "to check the rest, hold eps at a larger value by means of --with",
}
_LIKENESSES = {
    ("sgd", kinds.OVERWRITTEN.id): "sgd.executorch",
    ("sgd.executorch", kinds.GRADIENT_SPARED.id): "sgd",
}


def finding_of(
    rule: Rule, diagnosis: Diagnosis, offer: Offer | None = None, passed: Sequence[Run] = ()
) -> Finding:
    """`passed` are ordinary runs in which every value was allowed."""
    case, symptom, cause = diagnosis.shown.case, diagnosis.shown.symptom, diagnosis.cause
    kind, check = symptom.kind, check_of(rule, case)
    switches = [rule.option(name) for name in traits_of(rule, case).switches]
    by_option = switches[-1].clause if switches and check.level.is_baseline else ""
    id = cause.id if cause else kind.id
    text = _cause(rule, diagnosis, cause, offer) if cause else _seen(rule, diagnosis, passed)
    if likeness := _LIKENESSES.get((rule.family, id)):
        text += f", as in {likeness}"
    return Finding(
        id=id,
        severity="note" if kind.is_note or (cause and cause.is_legal) else "failure",
        text=text,
        clause=rule.reference_to(
            cause.clause if cause else kind.clause or by_option or check.clause
        ),
        cases=tuple(dict.fromkeys(each.case.id for each in diagnosis.failures)),
        place=describe.place(case, symptom),
        inputs=tuple(describe.inputs(rule, case, symptom)),
        outcome=describe.outcome(case, symptom),
        is_cause=cause is not None or kind in (kinds.OVERWRITTEN, kinds.ALIASED, kinds.OWN_COPY),
        pattern=None if diagnosis.is_reproduced else _pattern(rule, diagnosis.failures[0]),
        hint=_HINTS.get(id) or (None if cause else _of_long_sums(rule, diagnosis.shown)),
    )


def _of_long_sums(rule: Rule, shown: FailedRun) -> str | None:
    values = shown.case.params[shown.symptom.parameter or 0].values
    has_sums = rule.uses.couples_cells or bool(rule.setting_keywords)
    is_long = has_sums and values.itemsize == 2 and values.size > SHORT_SUM
    if not (is_long and shown.symptom.kind in kinds.VALUE_KINDS):
        return None
    return "a long sum must run in float32 or pairwise, and NumPy's sum of bfloat16 does neither"


def _cause(rule: Rule, diagnosis: Diagnosis, cause: Hypothesis, offer: Offer | None) -> str:
    text, given = cause.words, diagnosis.shown.case.options
    changed = (
        [(n, x) for n, x in cause.options(given).items() if x != given[n]] if cause.options else []
    )
    if offer and len(changed) == 1 and changed[0][0] not in {*offer.options, *offer.fixed}:
        [(name, value)] = changed
        does = (
            f"has no {name}"
            if value == rule.option(name).off
            else f"steps as if {name} were {value:g}"
        )
        text = f"it {does}, where the rule's default is {rule.assumed[name]}"
        text += ", and it takes no such option"
    if diagnosis.explanation and diagnosis.explanation.hypotheses and not diagnosis.is_reproduced:
        text = f"beside the other causes, {text}"
    if diagnosis.tested_without:
        text += f"; that is with {' and '.join(diagnosis.tested_without)} off"
    return text


def _seen(rule: Rule, diagnosis: Diagnosis, passed: Sequence[Run]) -> str:
    symptom, failures = diagnosis.shown.symptom, diagnosis.failures
    text = symptom.kind.text
    if symptom.kind.lists_cases:
        return f"{text} ({_labels(rule, failures)})"
    if symptom.kind is kinds.BLOWS_UP:
        return f"{text}: {symptom.words}"
    if symptom.kind in kinds.VALUE_KINDS:
        known = diagnosis.explanation or Explanation(rule)
        beside = "beside the other causes, " if known.hypotheses else ""
        return f"{beside}{text} {seen.in_words(known, diagnosis.shown, failures, passed)}"
    completed = [run for run in passed if run.trace.stop is None]
    ever_passing = {name for run in completed for name in traits_of(rule, run.case).switches}
    names = [
        x
        for x in seen.only_with(rule, [diagnosis.shown, *failures], completed)
        if x not in ever_passing
    ]
    if names and not symptom.kind.is_note:
        text += f" whenever {' and '.join(names)} is on"
        if symptom.stop:
            text += f"; to check the rest, give {_switched_off(rule, names)}"
    return text


def advice_of(rule: Rule, failures: list[FailedRun]) -> Finding:
    check = check_of(rule, failures[0].case)
    finding = finding_of(rule, Diagnosis(failures[0], failures))
    clause = rule.reference_to(check.clause)
    return replace(finding, id=check.name, severity="note", text=check.advice, clause=clause)


def contract_note(precision: dict[str, str]) -> Finding:
    text = f"it appears to keep a contract; to hold it to that, add {precision_flags(precision)}"
    return Finding(
        "contract-kept", "note", text, "spec/precision.md#contracts", (), "", (), "", False
    )


def defaults_note(rule: Rule, defaults: Values) -> Finding:
    pairs = (f"{name}={value} for {rule.option(name).default}" for name, value in defaults.items())
    text = f"its defaults are not those of {rule.name}: it has {', '.join(pairs)}"
    clause = "spec/conformance.md#around-a-step"
    return Finding("defaults-differ", "note", text, clause, (), "", (), "", False)


def _switched_off(rule: Rule, names: list[str]) -> str:
    name = names[-1]  # options that depend on others come after them
    [spelling] = (each for each in rule.upstream_spellings if each.options == (name,))
    return f"--with {spelling.keyword}={spelling.encode(rule.option(name).off)}"


def _labels(rule: Rule, failures: list[FailedRun]) -> str:
    """A case of refused options is named after them."""
    cases = [each.case for each in failures]
    named = (
        c.id.rpartition("/")[2] if is_refused(rule, c) and not c.about else c.check for c in cases
    )
    labels = list(dict.fromkeys(named))
    return ", ".join(labels[:2]) + (f" and {len(labels) - 2} more" if len(labels) > 2 else "")


def _pattern(rule: Rule, failure: FailedRun) -> str | None:
    """Only on small integers: on other data, the cells that are wrong are just the extreme ones."""
    case, wrong = failure.case, failure.symptom.wrong
    is_in_order = traits_of(rule, case).marks.isdisjoint({"layout", "huge"})
    return describe.pattern(wrong) if wrong is not None and case.dyadic and is_in_order else None
