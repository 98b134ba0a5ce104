"""Asks whether a subject fails, without the diagnosis that takes most of a failing check's time."""

from steplaw.catalog import RULES
from steplaw.numbers.formats import FORMATS
from steplaw.oracle.judging.judge import judge
from steplaw.oracle.plan import Plan
from steplaw.oracle.running.subject import fit
from steplaw.subjects.devices.placement import ON_THE_HOST
from steplaw.subjects.libraries import adapted


def fails(rule, subject, dtype, selection=None, keywords=None, placement=ON_THE_HOST, **plan):
    plan = Plan(RULES[rule], FORMATS[dtype], only=selection, **plan)
    opened = adapted(plan.rule, "", subject, keywords or {}, placement)
    cases = filter(None, (fit(plan.rule, case, opened.offer) for case in plan.cases()))
    counted = (case for case in cases if not plan.rule.check_of(case).advice)
    has_stepped = False
    for run in opened.runs(counted):
        if judge(plan.rule, run.case, run.trace).failures:
            return True
        has_stepped |= run.has_stepped
    assert has_stepped, "no case was run, so a pass would say nothing"
    return False
