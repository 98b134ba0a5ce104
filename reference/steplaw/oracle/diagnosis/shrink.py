"""Makes a failing case as small and as plain as it can be while it still fails.

Hypothesis shrinks only what it drew itself, and most failures come from the fixed cases.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from math import copysign
from typing import Any, TypeAlias

import numpy as np

from steplaw.interface.tensors import Array
from steplaw.oracle.case import Case, Gradient, Idle, Step, Tensor
from steplaw.oracle.judging.symptoms import Symptom
from steplaw.oracle.rule import Rule
from steplaw.oracle.running.subject import is_refused

Move: TypeAlias = Callable[[Case, Symptom], Iterator[Case]]

BUDGET = 250_000  # in `Case.cost`, and so the same on every machine
COST_OF_A_RUN = 1000


def shrink(
    rule: Rule,
    case: Case,
    symptom: Symptom,
    offered: Collection[str],
    still_fails: Callable[[Case], Symptom | None],
) -> None:
    """The last case for which `still_fails` gives a symptom is the smallest found."""

    def options(case: Case, _: Symptom) -> Iterator[Case]:
        return (each for each in _options(rule, case, offered) if not is_refused(rule, each))

    # A setting ties the tensors together, so that they cannot be cut one by one.
    of_tensors: list[Move] = [] if case.setting else [_parameters, _storage, _cells]
    moves: list[Move] = [_ending, *of_tensors, options, _operations]
    moves += [] if case.setting else [_values]
    budget, improved = BUDGET, True
    while improved:
        improved = False
        for move in moves:
            candidates = move(case, symptom)
            while (candidate := next(candidates, None)) is not None:
                budget -= COST_OF_A_RUN + candidate.cost
                if budget < 0:
                    return
                if found := still_fails(candidate):
                    case, symptom, improved = candidate, found, True
                    candidates = move(case, symptom)


def _ending(case: Case, symptom: Symptom) -> Iterator[Case]:
    end = max(symptom.operation + 1, 1)
    if end < len(case.operations):
        yield replace(case, operations=case.operations[:end])


def _operations(case: Case, _: Symptom) -> Iterator[Case]:
    operations = case.operations
    length = len(operations) // 2
    while length:
        for start in range(0, len(operations), length)[:8]:
            yield replace(case, operations=operations[:start] + operations[start + length :])
        length //= 2
    for index, each in enumerate(operations):
        if isinstance(each, Idle) and each.count > 1:
            shorter = replace(each, count=each.count // 8 or 1)
            yield replace(case, operations=(*operations[:index], shorter, *operations[index + 1 :]))


def _with_gradients(case: Case, change: Callable[[Step], Any]) -> Case:
    operations = (
        replace(each, grads=tuple(change(each))) if isinstance(each, Step) else each
        for each in case.operations
    )
    return replace(case, operations=tuple(operations))


def _parameters(case: Case, symptom: Symptom) -> Iterator[Case]:
    count, blamed = len(case.params), symptom.parameter or 0
    every = list(range(count))
    choices = [[blamed], every[: count // 2], every[count // 2 :], every[: blamed + 1]]
    choices += [every[:i] + every[i + 1 :] for i in every[:4]]
    for kept in dict.fromkeys(map(tuple, choices)):
        if 0 < len(kept) < count and not case.listed_twice:

            def chosen(step: Step, kept: tuple[int, ...] = kept) -> list[Gradient | None]:
                return [step.grads[i] for i in kept]

            yield replace(_with_gradients(case, chosen), params=tuple(case.params[i] for i in kept))


def _storage(case: Case, _: Symptom) -> Iterator[Case]:
    plain = "contiguous"
    if case.reuses_gradients:
        yield replace(case, reuses_gradients=False)
    if any(param.layout != plain for param in case.params):
        yield replace(case, params=tuple(Tensor(param.values) for param in case.params))
    if any(grad.layout != plain for grad in case.gradients()):
        yield _with_gradients(case, lambda s: [g and replace(g, layout=plain) for g in s.grads])


def _reshaped(case: Case, index: int, cut: Callable[[Array], Array]) -> Case:
    def change(step: Step) -> Iterator[Gradient | None]:
        for i, grad in enumerate(step.grads):
            if grad is not None and i == index:
                previous = None if grad.previous is None else cut(grad.previous)
                grad = replace(grad, values=cut(grad.values), previous=previous)
            yield grad

    params = list(case.params)
    params[index] = replace(params[index], values=cut(params[index].values))
    return replace(_with_gradients(case, change), params=tuple(params))


def _cells(case: Case, symptom: Symptom) -> Iterator[Case]:
    if case.listed_twice or any(step.sparse for step in case.steps):
        return
    is_plain = all(each.layout == "contiguous" for each in (*case.params, *case.gradients()))
    for index, param in enumerate(case.params[:4]):
        shape, size = param.values.shape, param.values.size
        cell = (symptom.cell or 0) if index == symptom.parameter else 0
        if is_plain and size and shape != (1,):
            yield _reshaped(case, index, _slicing(slice(cell, cell + 1), flat=True))
        if is_plain and len(shape) > 1:
            yield _reshaped(case, index, _slicing(slice(None), flat=True))
        for axis, length in enumerate(shape):
            power = 1 << max(length - 1, 1).bit_length() - 1
            for shorter in sorted({2, cell + 1, length // 2, power, power + 1, length - 1}):
                if 0 < shorter < length:
                    yield _reshaped(
                        case, index, _slicing((slice(None),) * axis + (slice(shorter),))
                    )


def _slicing(key: Any, flat: bool = False) -> Callable[[Array], Array]:
    return lambda values: (values.reshape(-1) if flat else values)[key]


def _options(rule: Rule, case: Case, offered: Collection[str]) -> Iterator[Case]:
    for option in reversed(rule.options):
        value = case.options[option.name]
        plainer: list[float] = [] if option.off is None else [option.off]
        if not option.is_flag:
            low, high = option.ordinary
            plainer += [v for v in (copysign(1, low), copysign(0.5, low)) if low <= v <= high]
        for candidate in plainer if option.name in offered else ():
            if candidate == value:
                break
            yield replace(case, options={**case.options, option.name: candidate})


def _plainer(values: Array) -> Iterator[Array]:
    for plain in (0, 1):
        if (values == plain).all():
            return
        yield np.full_like(values, plain)
    wide = values.astype(np.float64)
    fraction, exponent = np.frexp(wide)
    if values.size == 1 and np.isfinite(wide).all():
        for nearer in (exponent // 2, exponent - 2 * np.sign(exponent), exponent):
            power = np.array(np.ldexp(np.sign(fraction) / 2, nearer)).astype(values.dtype)
            if power != values and abs(exponent) > 1:
                yield power


def _values(case: Case, _: Symptom) -> Iterator[Case]:
    if case.listed_twice or len(case.params) > 4 or len(case.operations) > 8:
        return
    for index, param in enumerate(case.params):
        for values in _plainer(param.values):
            params = list(case.params)
            params[index] = replace(param, values=values)
            yield replace(case, params=tuple(params))
    for grad in case.gradients():
        for values in _plainer(grad.values):

            def change(step: Step, old: Gradient = grad, new: Array = values) -> list[Any]:
                return [replace(old, values=new) if each is old else each for each in step.grads]

            yield _with_gradients(case, change)
