"""Puts a case under a contract: with gradients in their own format, and parameters in two."""

from dataclasses import replace

import numpy as np

from steplaw.cases.case import Case, Gradient, LaidOut
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import Precision


def under(precision: Precision, case: Case) -> Case:
    if (fmt := precision.grad) is not None:
        case = case.with_gradients(lambda step: [_recast(each, fmt) for each in step.grads])
    return replace(case, precision=precision)


def mixed(case: Case, other: Format, parity: int) -> Case:
    """Every second parameter takes the other format. A single one gets a twin that does."""
    if case.listed_twice or case.huge_size:
        return case
    if len(case.params) == 1:
        case = replace(case.with_gradients(lambda step: step.grads * 2), params=case.params * 2)
    formats = [other if n % 2 == parity else case.fmt for n in range(len(case.params))]
    return case.with_tensors(lambda index, values: cast(values, formats[index]))


def led_by(other: Format, case: Case) -> Case:
    """Only a small first parameter has the other format, so the case keeps its purpose."""
    ones = np.ones((1,) * case.params[0].values.ndim, dtype_of(other))
    led = case.with_gradients(lambda step: [Gradient(ones), *step.grads])
    return replace(led, params=(LaidOut(ones), *case.params))


def _recast(grad: Gradient | None, fmt: Format) -> Gradient | None:
    if grad is None:
        return None
    previous = None if grad.previous is None else cast(grad.previous, fmt)
    return replace(grad, values=cast(grad.values, fmt), previous=previous)


@np.errstate(all="ignore")
def cast(values: Array, fmt: Format) -> Array:
    is_already = values.dtype == dtype_of(fmt)
    return values if is_already else values.astype(np.float64).astype(dtype_of(fmt))
