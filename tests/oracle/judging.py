"""Asks whether a subject fails, without the diagnosis and the report that a check adds."""

from steplaw.cases.checks import check_of
from steplaw.cases.plan import Plan
from steplaw.judging.judge import judge
from steplaw.numbers.formats import FORMATS
from steplaw.rules.lookup import rule_named
from steplaw.running.subject import fit
from steplaw.subjects.devices.placement import ON_THE_HOST
from steplaw.subjects.libraries import adapted

# The checks in which a way of rounding, grouping or summing can show. The others only move data.
ARITHMETIC = (
    *("accuracy/realistic", "accuracy/from-zero", "accuracy/badly-scaled", "accuracy/sharp"),
    *("accuracy/uneven-weight", "edges/subnormals", "edges/largest", "edges/special-values"),
)
_MADE = {}


def _cases(plan, check):
    """Each is made once. A heavy check's are too large to keep."""
    if check.heavy:
        return plan.cases([check])
    key = check.id, plan.rule, plan.fmt, plan.only, plan.seed, plan.precision, plan.mix, plan.domain
    if key not in _MADE:
        _MADE[key] = list(plan.cases([check]))
    return _MADE[key]


def fails(rule, subject, dtype, selection=None, keywords=None, placement=ON_THE_HOST, **plan):
    """`selection` is one pattern, as for `--case`, or several."""
    rule = rule_named(rule)
    opened = adapted(rule, "", subject, keywords or {}, placement)
    patterns = selection if isinstance(selection, tuple) else (selection,)
    plans = [Plan(rule, FORMATS[dtype], only=each, **plan) for each in patterns]
    made = (case for each in plans for check in each.checks for case in _cases(each, check))
    cases = filter(None, (fit(rule, case, opened.offer) for case in made))
    could_fail = False
    for run in opened.runs(case for case in cases if not check_of(rule, case).advice):
        judgement = judge(rule, run.case, run.trace)
        if judgement.failures:
            return True
        could_fail |= judgement.could_fail
    assert could_fail, "no case could have failed, so a pass would say nothing"
    return False
