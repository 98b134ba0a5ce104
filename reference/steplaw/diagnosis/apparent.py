"""The contract that a subject appears to keep: the most that its runs bear out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from steplaw.cases.case import Case, Run
from steplaw.cases.checks import check_of
from steplaw.cases.plan import Plan
from steplaw.cases.small_moves import FINEST_MOVES
from steplaw.diagnosis.contracts import keeps
from steplaw.numbers.formats import BFLOAT16, FLOAT32, Format
from steplaw.numbers.precision import COMPENSATED, MASTER, NEAREST, STOCHASTIC, Precision
from steplaw.rules.rule import Rule

Runner = Callable[[Iterable[Case]], list[Run]]  # gives none if the subject takes no further cases


def apparent_contract(plan: Plan, passed: Sequence[Run], run_more: Runner) -> Precision:
    """The declared one, with whatever else can be told in a half format."""
    rule, kept = plan.rule, plan.precision
    telling = (run for run in passed if check_of(rule, run.case).tells_contracts_apart)
    runs = sorted(telling, key=lambda run: run.case.cost)
    short = [run for run in runs if not check_of(rule, run.case).is_statistical]
    halves = [each for each in plan.formats if each.is_half]
    if not halves or not 0 < len(short) < len(runs):
        return kept
    if kept.update is None:
        updates = (replace(kept, update=each) for each in (NEAREST, COMPENSATED, STOCHASTIC))
        kept = next((each for each in updates if keeps(rule, each, runs)), kept)
    kept = _with_formats(rule, kept, halves[0], short)
    if plan.precision.update or kept.update != COMPENSATED:
        return kept
    master = replace(kept, update=MASTER)
    # It takes a long run to tell a master copy from a compensation, so that is run only now.
    finest = run_more(replace(plan, contract=master.words, only=None).cases([FINEST_MOVES]))
    is_told = bool(finest) if BFLOAT16 in halves else master.compute is not None
    return master if is_told and keeps(rule, master, [*finest, *runs]) else kept


def _with_formats(rule: Rule, kept: Precision, fmt: Format, runs: list[Run]) -> Precision:
    if not kept.arithmetic and keeps(rule, replace(kept, compute=FLOAT32), runs):
        kept = replace(kept, compute=FLOAT32)
    if not kept.arithmetic or kept.state:
        return kept
    states = [each for each in (FLOAT32, fmt) if keeps(rule, replace(kept, state=each), runs)]
    return replace(kept, state=states[0]) if len(states) == 1 else kept
