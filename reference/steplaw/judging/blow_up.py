"""Whether state that is stored legally still makes a later step far too large."""

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.cases.case import Case, Step, Trace
from steplaw.cases.rehearsal import exact_run
from steplaw.judging.roundings import Outcome
from steplaw.judging.symptoms import BLOWS_UP, Symptom
from steplaw.rules.rule import Rule

TIMES_TOO_LARGE = 10  # from here on it is worth a note; no verdict depends on this


def blow_up(rule: Rule, case: Case, trace: Trace) -> Outcome:
    """Of the last parameter, in its last step, beside the largest move on unquantized state."""
    if trace.stop:
        return Outcome(False)
    index = len(case.params) - 1
    steps = [Step(step.grads[index:]) for step in case.steps]
    due = np.diff(exact_run(rule, case.options, case.params[index].values, steps), axis=0)[-1]
    before, after = (flat(frame.params[index]) for frame in trace.frames[-2:])
    cell = int(np.argmax(abs(after - before)))
    seen = abs(after - before)[cell]
    if not seen > TIMES_TOO_LARGE * np.max(abs(due)) > 0:
        return Outcome(False)
    words = f"a cell moves by {seen:.2g}, where unquantized state moves it by {abs(due[cell]):.2g}"
    return Outcome(False, Symptom(BLOWS_UP, len(steps) - 1, index, cell, words=words))
