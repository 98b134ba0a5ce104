"""Where no explanation reproduces a subject, the evidence may still say which part is wrong.

These causes keep the id of what was seen, under which a deviation may have been declared.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steplaw.numbers import grid
from steplaw.numbers.formats import BFLOAT16
from steplaw.oracle.case import Run
from steplaw.oracle.diagnosis.traits import traits_of
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.judge import fits, same_bits
from steplaw.oracle.judging.symptoms import FailedRun
from steplaw.oracle.rule import CheckedRule, Fault
from steplaw.oracle.running.subject import Subject, is_refused, run_once


def coarse_option(
    rule: CheckedRule, subject: Subject, shown: FailedRun, alike: Sequence[FailedRun]
) -> Fault | None:
    """Whether the same case is right once its options have so few bits that none can round."""
    options = shown.case.options
    short = {
        name: float(grid.rounded(options[name], BFLOAT16, np.trunc))
        for name in subject.offer.options
    }
    changed = {name: value for name, value in short.items() if value != options[name]}
    case = replace(shown.case, options={**options, **changed})
    if not changed or any(each.case.dyadic for each in alike) or is_refused(rule, case):
        return None
    trace = run_once(subject, case).trace
    if trace.stop or not fits(rule, case, trace):
        return None
    names = " or ".join(o.name for o in rule.options if o.name in changed)
    text = f"{names}, or a factor made from it, is rounded too coarsely: with few bits it is right"
    return Fault(shown.symptom.kind.id, text, "conformance#the-error-bound")


def nan_made_zero(alike: Sequence[FailedRun]) -> Fault | None:
    symptoms = [each.symptom for each in alike]
    if not all(
        s.kind is kinds.SWALLOWED and s.seen == 0 and np.isnan(s.expected or 0) for s in symptoms
    ):
        return None
    text = "a NaN becomes zero, as when rounding adds to its low bits and carries out of them"
    return Fault(kinds.SWALLOWED.id, text, "precision#stochastic")


def wrong_part(
    rule: CheckedRule, shown: FailedRun, alike: Sequence[FailedRun], passed: Sequence[Run]
) -> Fault | None:
    """The options and the steps that divide the plainest cases into those that fail and pass."""
    plainest = [traits_of(rule, r.case) for r in passed if rule.check_of(r.case).level.is_baseline]
    failing = [each for each in alike if rule.check_of(each.case).level.is_baseline]
    if not plainest or not failing:
        return None
    switches = set.intersection(*(set(traits_of(rule, each.case).switches) for each in failing))
    first = min(each.case.steps_through(each.symptom.operation) for each in failing)
    # Some values hide a fault, as a rate of 1 does one in which the rate is left out.
    hidden = sum(switches <= set(each.switches) and each.extents[0] >= first for each in plainest)
    if hidden > len(failing) or (not switches and first == 1):
        return None
    id, later = shown.symptom.kind.id, f"from step {first} on"
    if not switches:
        text = f"the state or the count is carried or used wrongly: it goes wrong only {later}"
        return Fault(id, text, "state")
    on = [option for option in rule.options if option.name in switches]
    *others, blamed = (option.name for option in on)
    when = [f"beside {' and '.join(others)}"] if others else []
    text = " ".join([blamed, "is mishandled", *when, *([later] if first > 1 else [])])
    return Fault(id, f"{text}: it is right with that off", on[-1].clause)


def leaves_cells_alone(failure: FailedRun) -> bool:
    """Whether the wrong cells are simply as they were."""
    symptom, frames = failure.symptom, failure.trace.frames
    if symptom.kind is not kinds.WRONG_VALUE or symptom.parameter is None:
        return False
    before, after = (frames[symptom.operation + i].params[symptom.parameter] for i in (0, 1))
    return bool(same_bits(before, after)[symptom.wrong].all())
