"""Judges runs under another contract than their own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from steplaw.numbers.formats import FLOAT32, Format
from steplaw.numbers.precision import COMPENSATED, NEAREST, STOCHASTIC, Precision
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


def apparent_contract(
    rule: CheckedRule, declared: Precision, fmt: Format, runs: Sequence[Run]
) -> Precision:
    """The declared one, with whatever else these runs bear out."""
    runs = sorted(runs, key=lambda run: run.case.cost)
    long = [run for run in runs if rule.check_of(run.case).statistic]
    short = [run for run in runs if run not in long]
    if not long or not short:
        return declared
    kept = declared
    for update in (NEAREST, COMPENSATED, STOCHASTIC) if not kept.update else ():
        if keeps(rule, replace(kept, update=update), runs):
            kept = replace(kept, update=update)
            break
    if not kept.arithmetic and keeps(rule, replace(kept, compute=FLOAT32), short):
        kept = replace(kept, compute=FLOAT32)
    if not kept.arithmetic or kept.state:
        return kept
    states = [each for each in (FLOAT32, fmt) if keeps(rule, replace(kept, state=each), short)]
    return replace(kept, state=states[0]) if len(states) == 1 else kept
