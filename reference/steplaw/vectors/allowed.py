"""What each cell may hold after a step, for a subject that is never looked at in between."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steplaw.interface.tensors import Array, dtype_of
from steplaw.numbers.enclosure import Range
from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Step
from steplaw.oracle.judging.model import NO_FAULT, model_of, select
from steplaw.oracle.rule import Fault, Rule

_ANYTHING = Range(0.0, np.inf, True)


class Allowed(NamedTuple):
    """For each cell: the finite values from `low` to `high`, and which others.

    `low` is above `high` where no finite value is allowed.
    """

    low: Array
    high: Array
    plus_inf: Array
    minus_inf: Array
    nan: Array  # wherever an inf is allowed, NaN is too

    def excludes(self, other: "Allowed") -> bool:
        """Whether the two have, in some cell, no value in common."""
        apart = np.maximum(self.low, other.low) > np.minimum(self.high, other.high)
        return bool((apart & ~(self.nan & other.nan)).any())


def allowed_after_steps(rule: Rule, case: Case, fault: Fault = NO_FAULT) -> Iterator[list[Allowed]]:
    """For each step, for each parameter. NumPy's warnings are the caller's to silence."""
    model = model_of(rule, case, fault)
    # On small integers, a fault's non-finite result is a division by zero in any evaluation.
    always_required = fault is not NO_FAULT and case.dyadic
    latest = [_allowed(known, np.True_, True, case.fmt) for known in model.params]
    for operation in case.operations:
        model.follow(operation)
        for index, poisoned in model.poisoned.items():
            known, required = model.params[index], poisoned | always_required
            latest[index] = _allowed(known, required, model.finite_options, case.fmt)
            # A subject may be finite here, so this cell is no reason to require an inf later.
            model.params[index] = select(np.isfinite(known.value) | required, known, _ANYTHING)
        if isinstance(operation, Step):
            yield list(latest)


def _allowed(known: Range, required: Array | np.bool_, sign_counts: bool, fmt: Format) -> Allowed:
    """What the judge lets pass. A non-finite value binds a subject only where it is `required`."""
    value, error, may_overflow = known
    finite = np.isfinite(value)
    required = required & ~finite
    reach = np.where(required, -np.inf, np.inf)
    low = np.where(finite, value - error, -reach)
    high = np.where(finite, value + error, reach)
    nan = ~(finite & np.isfinite(error)) | may_overflow
    signed = np.where(required & sign_counts, value, 0)
    return Allowed(
        _at_least(low, fmt), -_at_least(-high, fmt), nan & ~(signed < 0), nan & ~(signed > 0), nan
    )


def _at_least(bound: Array, fmt: Format) -> Array:
    """The least value of the format that is not below the bound; never -inf."""
    near = np.maximum(bound, -fmt.largest).astype(dtype_of(fmt))
    above = np.nextafter(near, np.array(np.inf, near.dtype))
    return np.where(near.astype(np.float64) < bound, above, near).astype(np.float64)
