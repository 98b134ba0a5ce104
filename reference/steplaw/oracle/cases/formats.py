"""Puts a case under a contract: with gradients in their own format, and parameters in two."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import Precision
from steplaw.oracle.case import Case, Gradient, Step, Tensor


def under(precision: Precision, case: Case) -> Case:
    if (fmt := precision.grad) is not None:
        case = _with_gradients(case, lambda grads: [_recast(each, fmt) for each in grads])
    return replace(case, precision=precision)


def mixed(case: Case, other: Format, parity: int) -> Case:
    """Every second parameter takes the other format. A single one gets a twin that does."""
    if case.listed_twice or case.huge_size:
        return case
    if len(case.params) == 1:
        case = replace(_with_gradients(case, lambda grads: grads * 2), params=case.params * 2)
    formats = [other if n % 2 == parity else case.fmt for n in range(len(case.params))]
    params = (
        replace(p, values=_cast(p.values, f)) for p, f in zip(case.params, formats, strict=True)
    )
    recast = _with_gradients(case, lambda grads: list(map(_recast, grads, formats)))
    return replace(recast, params=tuple(params))


def led_by(other: Format, case: Case) -> Case:
    """Only a small first parameter has the other format, so the case keeps its purpose."""
    ones = np.ones((1,) * case.params[0].values.ndim, dtype_of(other))
    led = _with_gradients(case, lambda grads: [Gradient(ones), *grads])
    return replace(led, params=(Tensor(ones), *case.params))


def _with_gradients(
    case: Case, change: Callable[[list[Gradient | None]], list[Gradient | None]]
) -> Case:
    steps = {each: replace(each, grads=tuple(change(list(each.grads)))) for each in set(case.steps)}
    operations = (steps[each] if isinstance(each, Step) else each for each in case.operations)
    return replace(case, operations=tuple(operations))


def _recast(grad: Gradient | None, fmt: Format) -> Gradient | None:
    if grad is None:
        return None
    previous = None if grad.previous is None else _cast(grad.previous, fmt)
    return replace(grad, values=_cast(grad.values, fmt), previous=previous)


@np.errstate(all="ignore")
def _cast(values: Array, fmt: Format) -> Array:
    is_already = values.dtype == dtype_of(fmt)
    return values if is_already else values.astype(np.float64).astype(dtype_of(fmt))
