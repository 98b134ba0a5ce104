"""What each cell may hold after a step, for a subject that is never looked at in between."""

from collections.abc import Iterator

import numpy as np

from steplaw.bound.allowed import Allowed
from steplaw.bound.enclosure import Range
from steplaw.bound.ranges import select
from steplaw.cases.case import Case, Step
from steplaw.diagnosis.hypothesis import Explanation

_ANYTHING = Range(0.0, np.inf, True)


def allowed_after_steps(explanation: Explanation, case: Case) -> Iterator[list[Allowed]]:
    """For each step, for each parameter. NumPy's warnings are the caller's to silence."""
    position, onward = explanation.start(case)
    # On small integers, a fault's non-finite result is a division by zero in any evaluation.
    is_always_required = bool(explanation.hypotheses) and case.dyadic
    latest = [Allowed.of(x.cells, True).in_format(x.contract.fmt) for x in position.params]
    for operation in case.operations:
        position, changed = onward(position, operation), {}
        for index, bounds in position.stepped.items():
            required, known = bounds.has_non_finite_input | is_always_required, bounds.param
            allowed = bounds._replace(has_non_finite_input=required).allowed
            latest[index] = allowed.in_format(case.format_of(index))
            # A subject may be finite here, so this cell is no reason to require an inf later.
            cells = select(np.isfinite(known.value) | required, known, _ANYTHING)
            changed[index] = position.params[index]._replace(cells=cells)
        position = position.with_parameters(changed)
        if isinstance(operation, Step):
            yield list(latest)
