"""Judges runs under another contract than their own."""

from collections.abc import Iterable
from dataclasses import replace

from steplaw.numbers.precision import STOCHASTIC, Precision
from steplaw.oracle.case import Run
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.judge import fits, judge
from steplaw.oracle.rule import CheckedRule


def keeps(rule: CheckedRule, precision: Precision, runs: Iterable[Run]) -> bool:
    """Whether the contract allows each step. Only that of a stochastic one needs a whole run."""

    def allows(run: Run) -> bool:
        case = replace(run.case, precision=precision)
        if precision.update != STOCHASTIC:
            return fits(rule, case, run.trace)
        judged = (*kinds.VALUE_KINDS, *kinds.STATISTICAL_KINDS)
        return not any(each.kind in judged for each in judge(rule, case, run.trace).symptoms)

    return all(map(allows, runs))
