"""Asks whether a subject fails, without the diagnosis that takes most of a failing check's time."""

from steplaw.catalog import RULES
from steplaw.numbers.formats import FORMATS
from steplaw.oracle.judging.judge import judge
from steplaw.oracle.plan import Plan
from steplaw.oracle.running.subject import fit
from steplaw.subjects.libraries import adapted


def fails(rule, subject, dtype, selection=None, keywords=None, **plan):
    plan = Plan(RULES[rule], FORMATS[dtype], only=selection, **plan)
    opened = adapted(plan.rule, "", subject, keywords or {})
    cases = filter(None, (fit(plan.rule, case, opened.offer) for case in plan.cases()))
    counted = (case for case in cases if not plan.rule.check_of(case).advice)
    return any(judge(plan.rule, run.case, run.trace).failures for run in opened.runs(counted))
