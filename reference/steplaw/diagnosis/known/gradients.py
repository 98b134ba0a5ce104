"""Steps that are skipped, and gradients that are changed before they are used."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from steplaw.bound.ranges import exactly, flat, select
from steplaw.cases.case import Gradient, Step
from steplaw.cases.following import Advance, with_results
from steplaw.cases.position import Position
from steplaw.diagnosis.hypothesis import Detour, Hypothesis
from steplaw.diagnosis.known.detours import at_steps, each_alone, instead, narrowed
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import Format
from steplaw.numbers.totals import knowing


def _idle_at_rate_zero(onward: Advance, position: Position, step: Step) -> Position:
    is_idle = position.options[0][position.rule.rate.name] == 0
    return position._replace(stepped={}) if is_idle else onward(position, step)


def _saturating(onward: Advance, position: Position, step: Step) -> Position:
    position, largest, results = onward(position, step), position.case.fmt.largest, {}
    for index, bounds in position.stepped.items():
        clipped = exactly(np.clip(bounds.param.value, -largest, largest))
        results[index] = bounds._replace(
            param=select(abs(bounds.param.value) > largest, clipped, bounds.param)
        )
    return with_results(position, results)


def rounded_to(fmt: Format) -> Hypothesis:
    id, text = f"gradient-in-{fmt.name}", f"gradients are rounded to {fmt.name}"
    rounding = _revaluing(lambda g, _: narrowed(g, fmt))
    return Hypothesis(id, text, "conformance#the-error-bound", detour=rounding)


def _regrading(change: Callable[[Gradient, Position, int], Gradient | None]) -> Detour:
    def changed(position: Position, step: Step) -> Step:
        grads = (g and change(g, position, index) for index, g in enumerate(step.grads))
        return replace(step, grads=tuple(grads))

    return instead(changed)


def _revaluing(change: Callable[[Array, Format], Array]) -> Detour:
    return _regrading(
        lambda g, at, _: replace(g, values=change(g.values.astype(float), at.case.fmt))
    )


def _skipping(is_skipped: Callable[[Array], object]) -> Detour:
    return _regrading(lambda g, *_: None if is_skipped(flat(g.values)) else g)


def _zeros(position: Position, index: int) -> Gradient:
    zeros = np.zeros_like(position.case.params[index].values)
    return Gradient(zeros, previous=zeros if position.rule.takes_two_gradients else None)


def _with_zeros_in_gaps(position: Position, step: Step) -> Step:
    joined = [each.group < len(position.options) for each in position.params]
    grads = (g or (_zeros(position, i) if joined[i] else None) for i, g in enumerate(step.grads))
    return replace(step, grads=tuple(grads))


def _up_to_a_gap(position: Position, step: Step) -> Step:
    return replace(
        step, grads=tuple(g if all(step.grads[:i]) else None for i, g in enumerate(step.grads))
    )


def _skipping_zero_cells(onward: Advance, position: Position, step: Step) -> Position:
    after, results = onward(position, step), {}
    for index, bounds in after.stepped.items():
        grad, old = step.grads[index], position.params[index]
        if grad is not None and grad.rows is None:
            is_skipped, state = flat(grad.values) == 0, dict(bounds.state)
            for name in old.state.keys() & set(position.rule.cell_state):
                state[name] = select(is_skipped, old.state[name], state[name])
            results[index] = bounds._replace(
                param=select(is_skipped, old.cells, bounds.param), state=state
            )
    return with_results(after, results)


def _made_finite(grad: Array, fmt: Format) -> Array:
    return np.nan_to_num(grad, posinf=fmt.largest, neginf=-fmt.largest)


# Loss scaling


def _zeros_if_skipped(position: Position, step: Step) -> Step:
    zeros = tuple(g and _zeros(position, index) for index, g in enumerate(step.grads))
    return Step(zeros) if step.found_inf else step


def _taken_in_part(keeps_state: bool, onward: Advance, position: Position, step: Step) -> Position:
    after = onward(position, replace(step, found_inf=False))
    if not step.found_inf:
        return after
    pairs = zip(position.params, after.params, strict=True)
    params = (
        new._replace(cells=old.cells, state=old.state if keeps_state else new.state)
        for old, new in pairs
    )
    return position._replace(params=tuple(params), stepped={})


def _multiplying(position: Position, step: Step) -> Step:
    return replace(step, grad_scale=step.grad_scale and 1 / step.grad_scale)


# Sparse rows


def _merged(grad: Gradient, *_: object) -> Gradient:
    if grad.rows is None or not grad.rows.size:
        return grad
    rows, places = np.unique(grad.rows.reshape(-1), return_inverse=True)
    listed = grad.values.astype(float).reshape(grad.rows.size, -1)
    values = np.zeros((rows.size, listed.shape[1]))
    np.add.at(values, places, listed)
    return Gradient(values, rows=rows)


def _with_absent_rows(grad: Gradient, position: Position, index: int) -> Gradient:
    if grad.rows is None or not grad.rows.size:
        return grad
    absent = np.setdiff1d(np.arange(len(position.case.params[index].values)), grad.rows)
    listed = grad.values.astype(float).reshape(grad.rows.size, -1)
    values = np.concatenate([listed, np.zeros((absent.size, listed.shape[1]))])
    return Gradient(values, rows=np.append(grad.rows, absent))


def _summing_squares(of: Callable[[Gradient], Gradient], then: Detour | None = None) -> Detour:
    """The rule's total is taken of another gradient than the one that it steps with."""

    def detour(onward: Advance, position: Position, step: Step) -> Position:
        def with_total(position: Position, _: Step, index: int) -> Position:
            grad, ar, rule = step.grads[index], position.params[index].contract.ar, position.rule
            assert grad is not None
            cells = ar.cells(flat(of(grad).values))
            told = partial(knowing, ar, [ar.total(cells * cells)])
            return position._replace(rule=rule.altered(lambda _, *rest: rule.step(told(), *rest)))

        return each_alone(with_total)(partial(then, onward) if then else onward, position, step)

    return at_steps(detour)


DETOURS: dict[str, Detour] = {
    "any/no-update": at_steps(lambda onward, position, step: position._replace(stepped={})),
    "any/rate-zero-skipped": at_steps(_idle_at_rate_zero),
    "any/saturates": at_steps(_saturating),
    "gradients/missing-as-zero": instead(_with_zeros_in_gaps),
    "gradients/stops-at-missing": instead(_up_to_a_gap),
    "gradients/zero-skipped": _skipping(lambda g: not g.any()),
    "gradients/zero-cells-skipped": at_steps(_skipping_zero_cells),
    "gradients/gradient-norm-clipped": _revaluing(lambda g, _: g / np.fmax(np.linalg.norm(g), 1)),
    "gradients/nan-zeroed": _revaluing(lambda g, _: np.where(np.isnan(g), 0, g)),
    "gradients/non-finite-zeroed": _revaluing(lambda g, _: np.where(np.isfinite(g), g, 0)),
    "gradients/non-finite-replaced": _revaluing(_made_finite),
    "gradients/non-finite-skipped": _skipping(lambda g: not np.isfinite(g).all()),
    "gradients/grad-scale-ignored": instead(lambda _, step: replace(step, grad_scale=None)),
    "gradients/found-inf-ignored": instead(lambda _, step: replace(step, found_inf=False)),
    "gradients/scaler-ignored": instead(lambda _, step: Step(step.grads) if step.scaling else step),
    "gradients/grad-scale-multiplies": instead(_multiplying),
    "gradients/skip-is-zero": instead(_zeros_if_skipped),
    "gradients/skip-counted": at_steps(partial(_taken_in_part, True)),
    "gradients/skip-updates-state": at_steps(partial(_taken_in_part, False)),
    "storm.caffe2/rows-merged": _regrading(_merged),
    "storm.caffe2/rows-merged.after-summing": _summing_squares(lambda g: g, _regrading(_merged)),
    "storm.caffe2/squares-after-merging": _summing_squares(_merged),
    "storm.caffe2/absent-rows-move": _regrading(_with_absent_rows),
    "storm.caffe2/absent-rows-move.merged": _regrading(
        lambda g, *at: _with_absent_rows(_merged(g), *at)
    ),
}
