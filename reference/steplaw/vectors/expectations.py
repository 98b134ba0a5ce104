"""What each cell may hold after a step, for a subject that is never looked at in between."""

from collections.abc import Iterator

import numpy as np

from steplaw.numbers.enclosure import Range
from steplaw.oracle.case import Case, Step
from steplaw.oracle.judging.allowed import Allowed
from steplaw.oracle.judging.model import NO_FAULT, model_of
from steplaw.oracle.judging.ranges import select
from steplaw.oracle.rule import CheckedRule, Fault

_ANYTHING = Range(0.0, np.inf, True)


def allowed_after_steps(
    rule: CheckedRule, case: Case, fault: Fault = NO_FAULT
) -> Iterator[list[Allowed]]:
    """For each step, for each parameter. NumPy's warnings are the caller's to silence."""
    model = model_of(rule, case, fault)
    # On small integers, a fault's non-finite result is a division by zero in any evaluation.
    always_required = fault is not NO_FAULT and case.dyadic
    latest = [Allowed.of(x, True).in_format(case.format_of(i)) for i, x in enumerate(model.params)]
    for operation in case.operations:
        model.follow(operation)
        for index, poisoned in model.poisoned.items():
            known, required = model.params[index], poisoned | always_required
            allowed = Allowed.of(model.visible(index), required, model.finite_options)
            latest[index] = allowed.in_format(case.format_of(index))
            # A subject may be finite here, so this cell is no reason to require an inf later.
            model.params[index] = select(np.isfinite(known.value) | required, known, _ANYTHING)
        if isinstance(operation, Step):
            yield list(latest)
