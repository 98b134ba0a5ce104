"""Follows a case: each operation takes one position to the next, by way of the step-judge.

NumPy's warnings about inf and NaN are the caller's to silence.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.enclosure import Enclosure, Range
from steplaw.bound.step import Bounds, Inputs, bound
from steplaw.cases.case import (
    AddGroup,
    Case,
    Configure,
    Gradient,
    Idle,
    Operation,
    Resume,
    Step,
    reconfigured,
)
from steplaw.cases.position import Parameter, Position
from steplaw.numbers.arrays import Array, Cells
from steplaw.rules import counts
from steplaw.rules.rule import Rule

Advance: TypeAlias = Callable[[Position, Operation], Position]

MOST_IDLE_STEPS = 64  # that are followed one by one


def positions(rule: Rule, case: Case) -> Iterator[Position]:
    """After each operation, for a subject that is never looked at."""
    unfolded = accumulate(case.operations, advance, initial=Position.at_start(rule, case))
    next(unfolded)
    return unfolded


def advance(position: Position, operation: Operation) -> Position:
    position = position._replace(stepped={})
    match operation:
        case Configure():
            return position._replace(options=reconfigured(position.options, operation))
        case AddGroup(options=options):
            added = {**position.case.options, **options}
            return position._replace(options=[*position.options, added])
        case Resume(setting):
            return position._replace(setting={**position.setting, **setting})
        case Idle():
            return _waited(position, operation)
        case Step(found_inf=False):
            return _stepped(overwritten(position, operation), operation)
    return position


def overwritten(position: Position, step: Step) -> Position:
    """With what the caller has written to the parameters before this step."""
    changed = {}
    for index, grad in enumerate(step.grads):
        if grad is not None and grad.onto is not None:
            param = position.params[index]
            # What a compensated sum holds back is still there.
            cells = param.contract.behind(ranges.flat(grad.onto))
            changed[index] = param._replace(cells=ranges.spread(cells, (grad.onto.size,)))
    return position.with_parameters(changed) if changed else position


def gradients_of(position: Position, step: Step) -> dict[int, list[Enclosure]]:
    """Flat, for each parameter that has any."""
    if position.setting:
        return {0: [gradient_from(position, residual_of(position))]}
    gradients = {}
    for index, grad in enumerate(step.grads):
        if grad is not None and (grad.rows is None or grad.rows.size):
            given = [grad.values] if grad.previous is None else [grad.values, grad.previous]
            contract = position.params[index].contract
            gradients[index] = [contract.gradient(x.reshape(-1), step.grad_scale) for x in given]
    return gradients


def inputs_of(position: Position, index: int, grads: list[Enclosure]) -> Inputs:
    """For a parameter whose count has been advanced."""
    param, shape = position.params[index], position.case.params[index].values.shape
    return Inputs(param.cells, grads, param.state, param.steps, shape)


def _stepped(position: Position, step: Step, count: int = 1) -> Position:
    rule, gradients = position.rule, gradients_of(position, step)
    if position.case.listed_twice:
        for grads in gradients.values():
            position = _counted(position, [0], count)
            position = with_results(position, {0: bounds_of(position, 0, grads)})
        return position
    counting = [
        index
        for index in range(len(position.params))
        if counts.advances(rule.count, index in gradients, position.has_joined(index))
    ]
    position = _counted(position, counting, count)
    whole = None
    if rule.uses.joint_totals and len(gradients) > 1:
        whole = _joined([inputs_of(position, *each) for each in gradients.items()], rule)
    results = {}
    for index, grads in gradients.items():
        grad = step.grads[index]
        if grad is not None and grad.rows is not None:
            results[index] = _bounds_of_rows(position, index, grad, grads)
        else:
            results[index] = bounds_of(position, index, grads, whole)
    return _sharing(with_results(position, results))


def bounds_of(
    position: Position, index: int, grads: list[Enclosure], whole: Inputs | None = None
) -> Bounds:
    return bound(
        position.rule,
        position.params[index].contract,
        position.options_of(index),
        inputs_of(position, index, grads),
        totals_over=whole,
        measures_move=position.measures_moves,
    )


def with_results(position: Position, results: Mapping[int, Bounds]) -> Position:
    changed = {
        index: position.params[index]._replace(cells=bounds.param, state=bounds.state)
        for index, bounds in results.items()
    }
    return position.with_parameters(changed)._replace(stepped={**position.stepped, **results})


def _counted(position: Position, indices: list[int], steps: int) -> Position:
    params = {index: position.params[index] for index in indices}
    return position.with_parameters(
        {i: x._replace(steps=x.steps + steps) for i, x in params.items()}
    )


def _sharing(position: Position) -> Position:
    """State that is made of a joint total, or of a shared count, is that of all who share it."""
    rule, params = position.rule, position.params
    names = rule.small_state if rule.uses.joint_totals else rule.shared_state
    if not names:
        return position
    circles = [each.group if rule.count == "group" else 0 for each in params]
    shared: dict[int, dict[str, Range]] = {}
    for index in sorted(position.stepped, key=lambda index: not params[index].cells.value.size):
        state = position.stepped[index].state
        shared.setdefault(circles[index], {name: state[name] for name in names if name in state})
    pairs = zip(params, circles, strict=True)
    return position._replace(
        params=tuple(x._replace(state={**x.state, **shared.get(circle, {})}) for x, circle in pairs)
    )


def _joined(parts: list[Inputs], rule: Rule) -> Inputs:
    """As one tensor, with the state that they all have."""
    first = parts[0]
    state = {name: x for name, x in first.state.items() if name in rule.small_state}
    for name in rule.cell_state:
        if all(name in each.state for each in parts):
            state[name] = ranges.joined([each.state[name] for each in parts])
    of_role = zip(*(each.grads for each in parts), strict=True)
    grads = [first.grads[0].ar.joined(each) for each in of_role]
    return Inputs(ranges.joined([each.param for each in parts]), grads, state, first.t)


def _bounds_of_rows(
    position: Position, index: int, grad: Gradient, grads: list[Enclosure]
) -> Bounds:
    """A row that is listed again sees what it has just become, so rows are stepped in rounds."""
    assert grad.rows is not None
    rule, param, rows = position.rule, position.params[index], grad.rows.reshape(-1)
    width, size = grad.values.size // rows.size, param.cells.value.size
    cells = (rows[:, None].astype(np.intp) * width + np.arange(width)).reshape(-1)
    zeros = dict.fromkeys(rule.cell_state, ranges.exactly(np.zeros(size)))
    table = Inputs(param.cells, [], zeros | dict(param.state), param.steps)
    listed = table.of_cells(rule, cells)._replace(grads=grads)
    visits = np.repeat(_earlier_visits(rows), width)
    for visit in range(visits.max() + 1):
        now = visits == visit
        inputs = table.of_cells(rule, cells[now])._replace(grads=listed.of_cells(rule, now).grads)
        bounds = bound(rule, param.contract, position.options_of(index), inputs, totals_over=listed)
        state = {n: ranges.replaced(table.state[n], cells[now], bounds.state[n]) for n in zeros}
        moved = ranges.replaced(table.param, cells[now], bounds.param)
        table = table._replace(param=moved, state={**table.state, **state})
    small = {name: x for name, x in bounds.state.items() if name in rule.small_state}
    is_spoiled = not (bounds.finite_options and np.isfinite(grads[0].value).all())
    non_finite = is_spoiled | ~np.isfinite(param.cells.value)
    return bounds._replace(
        param=table.param, state={**table.state, **small}, has_non_finite_input=non_finite
    )


def _earlier_visits(rows: Array) -> list[int]:
    seen, visits = Counter[int](), []
    for row in rows.tolist():
        visits.append(seen[row])
        seen[row] += 1
    return visits


def _waited(position: Position, idle: Idle) -> Position:
    """Once all else stands still, only the count goes on.

    What is still fading is taken to fade on, and anything else that changes becomes unknown.
    A user's rule that reads the count may stand still at one step and not at the next.
    """
    left, stays_still = idle.count, not (position.rule.is_own and position.rule.uses.count)
    for _ in range(min(left - 1, MOST_IDLE_STEPS)):
        before, position, left = position, _stepped(position, idle), left - 1
        pairs = list(zip(before.params, position.params, strict=True))
        if stays_still and all(_is_still(old, new) for old, new in pairs):
            return _stepped(position, idle, left)
    if left > 1:
        params = []
        for old, new in pairs:
            state = {name: _much_later(old.state[name], x) for name, x in new.state.items()}
            params.append(new._replace(cells=_much_later(old.cells, new.cells), state=state))
        position = position._replace(params=tuple(params))
    return _stepped(position, idle, left)


def _is_still(old: Parameter, new: Parameter) -> bool:
    pairs = [(old.cells, new.cells), *((old.state.get(name), x) for name, x in new.state.items())]
    return all((now.value == (before.value if before else 0)).all() for before, now in pairs)


def _much_later(before: Range, now: Range) -> Range:
    value, error, may_overflow = now
    faded = ranges.between(np.minimum(value - error, 0), np.maximum(value + error, 0), may_overflow)
    changed = ranges.select(abs(value) < abs(before.value), faded, Range(value, np.inf, True))
    return ranges.select(value == before.value, now, changed)


# Regression makes its own gradients, from the row that the count has come to.


def row_of(position: Position) -> tuple[Array, float]:
    """With its target."""
    inputs, targets = (np.asarray(position.setting[name]) for name in ("inputs", "targets"))
    at = position.params[0].steps % len(targets)
    return ranges.flat(inputs[at]), float(targets[at])


def residual_of(position: Position, coordinates: Cells = slice(None)) -> Enclosure:
    """From those coordinates, added in any order."""
    [weights], (row, target) = position.params, row_of(position)
    ar, visible = weights.contract.ar, weights.contract.visible(weights.cells)
    products = ar.within(ranges.cut(visible, coordinates)) * ar.cells(row[coordinates])
    return ar.sum([products]) - ar.cells(target)


def gradient_from(position: Position, residual: Enclosure) -> Enclosure:
    [weights], (row, target) = position.params, row_of(position)
    ar = weights.contract.ar
    gradient = residual * ar.cells(row)
    if np.isfinite([*weights.cells.value, *row, target]).all():
        is_finite = np.isfinite(gradient.value)
        if not is_finite.all():  # an overflow binds nothing: a wider evaluation has none
            return ar.inexact(*ranges.select(is_finite, gradient.range(), Range(0.0, np.inf, True)))
    return gradient
