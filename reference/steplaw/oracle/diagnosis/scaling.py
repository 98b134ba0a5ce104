"""The faults of loss scaling."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steplaw.numbers.enclosure import Range
from steplaw.oracle.case import Operation, Step
from steplaw.oracle.judging.model import Model
from steplaw.oracle.rule import Fault


def _fault(id: str, text: str, take: Callable[[Model, Step], None]) -> Fault:
    def apply(model: Model, operation: Operation) -> None:
        if isinstance(operation, Step) and operation.scaling:
            take(model, operation)
        else:
            model.apply(operation)

    return Fault(id, text, "precision#loss-scaling", apply=apply)


def _misreading(id: str, text: str, change: Callable[[Step], Step]) -> Fault:
    return _fault(id, text, lambda model, step: model.step(change(step)))


def _counting(model: Model, step: Step) -> None:
    for index, grad in enumerate(step.grads):
        model.counts[index] += step.found_inf and grad is not None
    model.clock += step.found_inf
    model.step(step)


def _updating_state(model: Model, step: Step) -> None:
    params = [Range(*map(np.array, known)) for known in model.params]
    model.step(replace(step, found_inf=False))
    if step.found_inf:
        model.params, model.poisoned = params, {}


def _with_zeros(step: Step) -> Step:
    zeros = tuple(g and replace(g, values=np.zeros_like(g.values)) for g in step.grads)
    return Step(zeros) if step.found_inf else step


OF_SCALING = (
    _misreading(
        "grad-scale-ignored", "grad_scale is ignored", lambda s: replace(s, grad_scale=None)
    ),
    _misreading("found-inf-ignored", "found_inf is ignored", lambda s: replace(s, found_inf=False)),
    _misreading(
        "scaler-ignored", "grad_scale and found_inf are both ignored", lambda s: Step(s.grads)
    ),
    _misreading(
        "grad-scale-multiplies",
        "the gradient is multiplied by grad_scale, and not divided",
        lambda step: replace(step, grad_scale=step.grad_scale and 1 / step.grad_scale),
    ),
    _misreading("skip-is-zero", "on found_inf, it steps with a gradient of zero", _with_zeros),
    _fault("skip-counted", "a step that is skipped for found_inf is still counted", _counting),
    _fault("skip-updates-state", "on found_inf, the state is still updated", _updating_state),
)
