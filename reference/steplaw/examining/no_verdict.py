"""The reasons for which a check that has run still gives no verdict."""

from dataclasses import replace

import numpy as np

from steplaw.cases.case import Run
from steplaw.cases.check import LEVELS
from steplaw.cases.plan import Plan
from steplaw.diagnosis.circumstances import leaves_cells_alone
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.errors import CannotStepError, CheckError
from steplaw.judging.evidence import Evidence
from steplaw.judging.moments import same_bits
from steplaw.judging.symptoms import FailedRun
from steplaw.report.describe import as_text
from steplaw.rules.rule import Rule

_CELLS_HINT = "if it takes only whole tiles or long sides, give --cells N or --smallest-side N"
_ARRAYS_HINT = "if a function or class cannot take NumPy arrays, give --arrays torch, jax or cupy"
SELECTION_HINT = (
    f"select a level ({', '.join(LEVELS)}), a suite such as rule/first-step, or a case of a report"
)


def require_a_step(name: str, evidence: Evidence) -> None:
    """A subject that raises at every step has shown nothing. One that ends its process has."""
    stops = [(f, f.symptom.stop) for f in evidence.failures if f.symptom.stop]
    if evidence.has_stepped or not stops or any(stop.ends_process for _, stop in stops):
        return
    first, stop = stops[0]
    is_python = bool(stop.origin)  # a program's stop comes from no line of Python
    if not any(each.trace.frames for each, _ in stops):
        hint = f" ({_ARRAYS_HINT})" if is_python and stop.kind == "crashed" else ""
        why = f"{stop.message}{hint}"
        raise CannotStepError(f"{name} could not be built, in {first.case.id}: {why}")
    hints = f"{_ARRAYS_HINT}; {_CELLS_HINT}" if is_python else _CELLS_HINT
    why = f"{as_text(stop.message)} ({hints})"
    raise CannotStepError(f"{name} cannot take one step, in {first.case.id}: {why}")


def require_a_judged_move(plan: Plan, evidence: Evidence) -> None:
    """For a check in which nothing has failed."""
    if evidence.resolution < 1:
        return
    declined = [each for group in evidence.unsupported.values() for each in group]
    ran = evidence.judged.total() + evidence.not_judged.total()
    if not ran and not declined:
        why = f"no case that this subject can take matches {plan.only!r}"
        raise CheckError(f"{why}; {SELECTION_HINT}")
    if declined and not ran:
        tiles = f" ({_CELLS_HINT})" if declined[0][1].origin else ""
        raise CheckError(f"nothing could be tested: {as_text(declined[0][1].message)}" + tiles)
    if declined and len(declined) >= evidence.judged.total():
        why = f"{len(declined)} cases are unsupported ({as_text(declined[0][1].message)})"
        hint = _CELLS_HINT
    elif plan.only:
        why = f"in no case of {plan.only!r} must a parameter move by more than its error bound"
        hint = "select more, or leave out --case"
    else:
        why = f"with these options, no move is larger than its error bound in {plan.fmt.name}"
        hint = "fix fewer options with --with, or take a wider --dtype"
    raise CheckError(f"no verdict, since a wrong step could have passed too: {why}; {hint}")


def require_most_judged(plan: Plan, evidence: Evidence, refused: int) -> None:
    """`refused` counts the cases whose layouts or shapes the subject has raised on."""
    judged, blind = evidence.judged.total(), evidence.not_judged.total()
    if refused > judged and plan.only is None:
        _, stop = max(evidence.unsupported.values(), key=len)[0]
        why = f"it refuses the shapes of {refused} cases ({as_text(stop.message)})"
        raise CheckError(f"no verdict, since {why}; {_CELLS_HINT}")
    if blind > judged and plan.only is None:
        why = f"standing still would have passed {blind} of the {blind + judged} cases"
        hint = "take a wider --dtype, or let the subject offer more of the rule's options"
        raise CheckError(f"no verdict, since {why}; {hint}")


def require_a_judged_contract(plan: Plan, evidence: Evidence) -> None:
    """Each of these checks is the only one that can show a part of a contract to be broken."""
    if not plan.precision or plan.only is not None:
        return
    for check in plan.checks:
        if check.backs_contract and not evidence.judged[check.id]:
            why = f"no case of {check.id} was judged, so the contract was not put to the test"
            hint = "fix fewer options with --with, or declare less with --precision"
            raise CheckError(f"no verdict, since {why}; {hint}")


def require_whole_answers(rule: Rule, name: str, evidence: Evidence) -> None:
    if evidence.failures and all(_has_lost_a_line(rule, each) for each in evidence.failures):
        case = evidence.failures[0].case.id
        seen = (
            "some cells are not shown to move, but the next step goes on from where they should be"
        )
        hint = "copy the results again, or have the program write them straight to a file"
        raise CheckError(f"{name} seems to have lost a `cells` line in {case}: {seen}; {hint}")


@np.errstate(all="ignore")
def _has_lost_a_line(rule: Rule, failure: FailedRun) -> bool:
    """Whether the run is right, once the cells that seem to stand still are moved."""
    if not leaves_cells_alone(failure):
        return False
    case, frames, index = failure.case, list(failure.trace.frames), failure.symptom.parameter
    assert index is not None
    at, the_rule = failure.symptom.operation + 1, Explanation(rule)
    stale = frames[at].params[index]
    is_stale = same_bits(frames[at - 1].params[index], stale).reshape(stale.shape)
    due = (
        the_rule.moments(failure)[-1]
        .position.params[index]
        .cells.value.reshape(stale.shape)
        .astype(stale.dtype)
    )
    while at < len(frames) and same_bits(frames[at].params[index], stale).all():
        params = list(frames[at].params)
        params[index] = np.where(is_stale, due, stale)
        frames[at] = replace(frames[at], params=params)
        at += 1
    return at < len(frames) and the_rule.reproduces(
        Run(case, replace(failure.trace, frames=frames))
    )
