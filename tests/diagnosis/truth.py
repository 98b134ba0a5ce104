"""Whether the causes that a check names are true, judged on inputs that it never used."""

import random
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np

from steplaw.bound.step import PARAM
from steplaw.cases.checks import cases_of, checks_of
from steplaw.cases.plan import Plan
from steplaw.cases.probes import restarting
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.traits import OF_VALUES, traits_of
from steplaw.errors import CheckError
from steplaw.examining.examine import Examination
from steplaw.judging.symptoms import VALUE_KINDS, FailedRun
from steplaw.numbers.formats import FLOAT32, FORMATS
from steplaw.rules import BUILT_IN
from steplaw.running.subject import fit
from steplaw.subjects.libraries import adapted
from tests.subjects import bare_of
from tests.subjects.mutants import RIGHT, mutant_of

OTHER_SEED = 1234
_OF_OTHER_INPUTS = (
    *("later-steps", "realistic", "from-zero", "after-warm-up", "uneven-weight", "dense"),
    *("singular-values", "missing-gradients", "late-gradients", "zero-gradients", "epochs"),
    *("changed-options", "resume", "new-owners", "sparse-rows", "reused-storage", "ranks"),
    "overwritten-parameters",
)
TRUE, PARTLY, NONE, FALSE, UNSEEN = "true", "partly", "none", "false", "unseen"


class Outcome(NamedTuple):
    grade: str  # PARTLY: every cause is true, but some failure has none. UNSEEN: nothing has failed
    lines: list[str]


def faulty_subjects(seed):
    """Of each rule in turn, without end. Half of them hide their state."""
    rng = random.Random(seed)
    for right in cycle(RIGHT):
        for _ in range(100):
            try:
                mutant = mutant_of(right, rng)
            except SyntaxError:  # as when a starred argument takes the place of its call
                continue
            if rng.random() < 0.5:
                mutant = mutant._replace(subject=bare_of(mutant.subject, "state"))
            if _only_computes_wrongly(mutant.subject):
                yield mutant
                break


def graded(subject, dtype="float32", **plan):
    rule = BUILT_IN[subject.rule]
    plan = Plan(rule, FORMATS[dtype], **plan)
    examination = Examination(plan, adapted(rule, "", subject, {})).through(plan.cases)
    try:
        report = examination.report()
    except CheckError:
        return Outcome(UNSEEN, [])
    of_values = [x for x in examination.diagnoses if x.shown.symptom.kind in VALUE_KINDS]
    lines = [f"{'cause' if x.is_cause else 'seen'}: {x.text} [{x.id}]" for x in report.failures]
    causes = [each for each in of_values if each.cause]
    if not causes:
        return Outcome(NONE if of_values else UNSEEN, lines)
    runs = _other_runs(subject) + _other_runs(subject, ("later-steps",), restarting)
    is_guess = any(_rests_on_nan(x.explanation, runs) for x in causes if x.is_reproduced)
    if is_guess or not all(_is_true(each, of_values, runs) for each in causes):
        return Outcome(FALSE, lines)
    return Outcome(TRUE if len(causes) == len(of_values) else PARTLY, lines)


def _rests_on_nan(explanation, runs):
    """Any fault that gives NaN would reproduce the subject, and no number speaks for this one."""
    right = Explanation(explanation.rule)
    wrong = [run for run in runs if not right.reproduces(run)]
    ends = (np.concatenate(run.trace.frames[-1].params, axis=None) for run in wrong)
    return all(np.isfinite(cells).mean() < 1 / 4 for cells in ends) and not any(
        _comes_back(run) or (_misses_state(right, run) and not _misses_state(explanation, run))
        for run in wrong
    )


def _comes_back(run):
    """Whether a cell that was NaN, and that a caller has replaced, then moves to a number."""
    cells = np.array([np.concatenate(frame.params, axis=None) for frame in run.trace.frames])
    return (np.isnan(cells[:-1]) & np.isfinite(cells[1:]) & (cells[1:] != cells[0])).any()


def _misses_state(explanation, run):
    """A check does not judge the state beside a NaN."""
    compared = (x for each in explanation.moments(run) for x in chain(*each.comparisons.values()))
    states = (x for x in compared if x.quantity != PARAM)
    return any((abs(x.seen - x.expected.value) > x.expected.error).any() for x in states)


def _is_true(diagnosis, diagnoses, runs):
    """On every run that has nothing of what the other findings need."""
    known, rule = diagnosis.explanation, diagnosis.explanation.rule
    rest = [x for x in diagnoses if not x.is_reproduced and x is not diagnosis]
    needs = [traits_of(rule, each.case) for x in rest for each in x.failures]
    needs = [each for each in needs if each.switches or each.marks - OF_VALUES]
    runs = [x for x in runs if not any(_has(traits_of(rule, x.case), each) for each in needs)]
    if not diagnosis.is_reproduced and (mark := diagnosis.cause.shows_in):
        # Ordinary data has tiny and large values by chance, and so shows whether they are needed.
        runs = [x for x in runs if mark not in traits_of(rule, x.case).marks]
    elif not diagnosis.is_reproduced:
        runs = [x for x in runs if len(x.case.params) == 1 == x.case.params[0].values.size]
    return all(known.reproduces(run) or _breaks_down_later(known, run) for run in runs)


def _breaks_down_later(known, run):
    """An edit of the dense step may leave state that a later sparse step cannot take."""
    symptom = Explanation(known.rule).first_wrong(run)
    return symptom and known.breaks_down_after(FailedRun(run.case, run.trace, symptom))


def _has(traits, needs):
    return set(needs.switches) <= set(traits.switches) and needs.marks - OF_VALUES <= traits.marks


def _other_runs(subject, names=_OF_OTHER_INPUTS, varied=lambda case: case):
    rule = BUILT_IN[subject.rule]
    opened = adapted(rule, "", subject, {})
    checks = (each for each in checks_of(rule) if each.name in names)
    cases = (case for check in checks for case in cases_of(rule, check, FLOAT32, OTHER_SEED))
    fitted = filter(None, (fit(rule, varied(case), opened.offer) for case in cases))
    return list(opened.runs(case for case in fitted if case.cost < 5000))


def _only_computes_wrongly(subject):
    rule, runs = BUILT_IN[subject.rule], _other_runs(subject, _OF_OTHER_INPUTS[:7])
    return not any(run.trace.stop for run in runs) and not all(
        map(Explanation(rule).reproduces, runs)
    )
