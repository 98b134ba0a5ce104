"""The ways in which a case can be made smaller or plainer.

Hypothesis shrinks only what it drew itself, and most failures come from the fixed cases.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from math import copysign
from typing import Any, TypeAlias

import numpy as np

from steplaw.cases.case import Case, Configure, Gradient, Idle, LaidOut, Step
from steplaw.cases.narrowing import is_within_its_domain, within
from steplaw.diagnosis.shrink import smallest, windows
from steplaw.judging.symptoms import FailedRun, Symptom
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.running.subject import is_refused

Move: TypeAlias = Callable[[Case, Symptom], Iterator[Case]]


def shrunk(
    rule: Rule,
    failure: FailedRun,
    offered: Collection[str],
    attempt: Callable[[Case], FailedRun | None],
) -> FailedRun:
    def options(case: Case, _: Symptom) -> Iterator[Case]:
        return (each for each in _options(rule, case, offered) if not is_refused(rule, each))

    def of_failure(move: Move) -> Callable[[FailedRun], Iterator[Case]]:
        return lambda each: filter(partial(_is_valid, rule), move(each.case, each.symptom))

    moves: list[Move] = [_ending, _parameters, _storage, _cells, options, _operations, _values]
    if failure.case.setting:  # it ties the tensors together, so they cannot be cut one by one
        moves = [_ending, options, _operations]
    return smallest(failure, list(map(of_failure, moves)), attempt, lambda case: case.cost)


def _is_valid(rule: Rule, case: Case) -> bool:
    tensors = [param.values for param in case.params]
    if not is_within_its_domain(case) or any(
        rule.ranks and x.ndim not in rule.ranks for x in tensors
    ):
        return False
    if not rule.takes_empty and not all(x.size for x in tensors):
        return False
    pairs = zip(case.operations, case.group_options(), strict=False)
    return all((op.group or 0) < len(groups) for op, groups in pairs if isinstance(op, Configure))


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
        if isinstance(each, Step) and each.grad_scale:
            unscaled = replace(each, grad_scale=None)
            yield replace(
                case, operations=(*operations[:index], unscaled, *operations[index + 1 :])
            )
        if isinstance(each, Idle) and each.count > 1:
            shorter = replace(each, count=each.count // 8 or 1)
            yield replace(case, operations=(*operations[:index], shorter, *operations[index + 1 :]))


def _parameters(case: Case, symptom: Symptom) -> Iterator[Case]:
    count, blamed = len(case.params), symptom.parameter or 0
    every = list(range(count))
    choices = [[blamed], every[: count // 2], every[count // 2 :], every[: blamed + 1]]
    choices += [every[:i] + every[i + 1 :] for i in every[:4]]
    for kept in dict.fromkeys(map(tuple, choices)):
        if 0 < len(kept) < count and not case.listed_twice and len(case.group_sizes) == 1:
            yield case.with_parameters(kept)


def one_parameter(case: Case, symptom: Symptom) -> Case | None:
    """The blamed parameter alone, if there are others."""
    is_among_others = len(case.params) > 1 and len(case.group_sizes) == 1
    return case.with_parameters([symptom.parameter or 0]) if is_among_others else None


def one_cell(rule: Rule, case: Case, symptom: Symptom) -> Case | None:
    """With the blamed cell in place of its tensor, if there are others."""
    index, cell = symptom.parameter or 0, symptom.cell or 0
    fewest = max(case.domain.cells, case.domain.smallest_side)
    if case.params[index].values.size <= fewest or any(step.sparse for step in case.steps):
        return None
    alone = _reshaped(case, index, _slicing(slice(cell, cell + 1), flat=True))
    return within(rule, case.domain, alone)


def _storage(case: Case, _: Symptom) -> Iterator[Case]:
    plain = "contiguous"
    if case.neighbour:
        yield replace(case, neighbour=None)
    if case.overwrites:
        yield case.without_overwriting()
    if case.reuses_gradients:
        yield replace(case, reuses_gradients=False)
    if any(param.layout != plain for param in case.params):
        yield replace(case, params=tuple(LaidOut(param.values) for param in case.params))
    if any(grad.layout != plain for grad in case.gradients()):
        yield case.with_gradients(lambda s: [g and replace(g, layout=plain) for g in s.grads])


def _reshaped(case: Case, index: int, cut: Callable[[Array], Array]) -> Case:
    return case.with_tensors(lambda i, values: cut(values) if i == index else values)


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
        if size:
            position = tuple(map(int, np.unravel_index(cell % size, shape)))
            yield from (_reshaped(case, index, _slicing(key)) for key in windows(shape, position))


def _slicing(key: Any, flat: bool = False) -> Callable[[Array], Array]:
    return lambda values: (values.reshape(-1) if flat else values)[key]


def _options(rule: Rule, case: Case, offered: Collection[str]) -> Iterator[Case]:
    for option in reversed([each for each in rule.options if each.name in offered]):
        value = case.options[option.name]
        plainer: list[float] = [] if option.off is None else [option.off]
        if option.is_searched and not (option.is_flag or option.is_count):
            low, high = option.ordinary
            plainer += [v for v in (copysign(1, low), copysign(0.5, low)) if low <= v <= high]
        plainer += option.dyadic[:1] if option.is_count else ()
        for candidate in plainer:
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

            def change(
                step: Step, old: Gradient = grad, new: Array = values
            ) -> list[Gradient | None]:
                return [replace(old, values=new) if each is old else each for each in step.grads]

            yield case.with_gradients(change)
