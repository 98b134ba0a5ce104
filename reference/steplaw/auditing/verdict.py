"""Judges what one step did to some cells. Nothing here knows PyTorch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Optimizer
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.enclosure import EnclosureArithmetic, Range
from steplaw.numbers.formats import Format
from steplaw.numbers.half_enclosure import bound_for
from steplaw.oracle.judging.allowed import Allowed, Answer, resolution_of
from steplaw.oracle.judging.model import BLOCK, bounded_options
from steplaw.oracle.rule import Cell, CheckedRule

PARAM = "param"
_SCREENED_AT_ONCE = 1 << 18  # cells, so that the fast path's copies stay small


@dataclass(frozen=True, eq=False)
class Setting:
    """What one group's step should do."""

    rule: CheckedRule
    fast: type[Any] | None  # without one, every cell is bounded
    profile: str  # the likeliest rounding; a wrong guess costs only time
    options: Mapping[str, Any]  # under the constructor's keywords
    options_format: Format  # below float64 if an option is a tensor, whose arithmetic rounds


@dataclass(frozen=True, eq=False)
class Transition:
    """Flat cells of one format, before and after a step: `PARAM`, and state by its name."""

    setting: Setting
    steps: int  # taken before this one
    grad: Array | None  # None where the step must change nothing
    grad_scale: float  # what the step has to divide the gradient by
    before: Mapping[str, Array]
    after: Mapping[str, Array]
    keeps_more: bool = False  # it has other state too, perhaps a wider copy of the parameter

    @property
    def size(self) -> int:
        return self.before[PARAM].size

    def take(self, cells: slice | Array) -> "Transition":
        return replace(
            self,
            grad=None if self.grad is None else self.grad[cells],
            before={name: values[cells] for name, values in self.before.items()},
            after={name: values[cells] for name, values in self.after.items()},
        )


class Comparison(NamedTuple):
    """One quantity in some cells."""

    quantity: str
    cells: Array
    expected: Array
    got: Array
    error: Array
    bound: Array
    answers: Array


def judge(transition: Transition) -> Iterator[Comparison]:
    """Bounds only the cells that differ from the fast path, which is itself a legal evaluation."""
    for start in range(0, transition.size, _SCREENED_AT_ONCE):
        part = transition.take(slice(start, start + _SCREENED_AT_ONCE))
        suspects = start + np.flatnonzero(_differs(part))
        for first in range(0, suspects.size, BLOCK):
            yield from compare(transition, suspects[first : first + BLOCK])


@np.errstate(all="ignore")
def compare(transition: Transition, cells: Array) -> list[Comparison]:
    """The error and the bound of each quantity in these cells."""
    t = transition.take(cells)
    # State that has overflowed is no poison: dividing by it may give 0 or NaN, both legally.
    inputs = list(t.before.values()) if t.grad is None else [t.before[PARAM], t.grad]
    poisoned = ~np.isfinite(inputs).all(axis=0)
    finite_options = bool(np.isfinite(np.hstack(list(t.setting.options.values()))).all())
    poisoned |= not finite_options
    dead = ~np.isfinite(t.after[PARAM])
    comparisons = []
    for name, known in _ranges(t).items():
        got = t.after[name].astype(np.float64) if name in t.after else np.full(t.size, np.nan)
        answers = Allowed.of(known, poisoned, finite_options).answers(got)
        if name != PARAM:
            answers[dead] = Answer.ALLOWED  # beside a parameter that is lost, any state will do
        value, is_wrong = np.broadcast_to(known.value, t.size), answers == Answer.NOT_ALLOWED
        is_finite = np.isfinite(got) & np.isfinite(value) & ((name == PARAM) | ~dead)
        error = np.where(is_finite, abs(got - value), np.where(is_wrong, np.inf, 0.0))
        bound = np.where(is_wrong & ~np.isfinite(value), 0.0, known.error)
        comparisons.append(Comparison(name, cells, value, got, error, bound, answers))
    return comparisons


@np.errstate(all="ignore")
def resolution(transition: Transition) -> float:
    """That of the first cells which have one. A cell that has rightly stood still has none."""
    for start in range(0, transition.size, BLOCK):
        part = transition.take(slice(start, start + BLOCK))
        moved = part.take(np.flatnonzero(part.before[PARAM] != part.after[PARAM]))
        if moved.size:
            before, fmt = moved.before[PARAM], format_of(moved.before[PARAM].dtype)
            finest = resolution_of(_ranges(moved)[PARAM], before.astype(np.float64), fmt)
            if finest < 1:
                return finest
    return math.inf


def _ranges(t: Transition) -> dict[str, Range]:
    if t.grad is None:
        exact = np.float64(0), np.False_
        return {name: Range(x.astype(np.float64), *exact) for name, x in _at_rest(t).items()}
    rule, options = t.setting.rule, t.setting.options
    fmt = format_of(t.grad.dtype)
    ar = bound_for(fmt)
    if t.setting.options_format.precision < fmt.precision:
        ar = EnclosureArithmetic(replace(fmt, precision=t.setting.options_format.precision))
    values = {**rule.assumed, **rule.values_of(options)}
    g = ar.cells(t.grad) if t.grad_scale == 1 else ar.cells(t.grad) / ar.scalar(t.grad_scale)
    state = {name: ar.cells(cells) for name, cells in t.before.items()}
    p = state.pop(PARAM)
    if t.keeps_more:
        p = ar.within(ar.shown(p.value))
    cell = Cell(p, g, g, state, t.steps + 1, t.steps + 1)
    stepped = rule.update(ar, bounded_options(rule, ar, values), cell)
    return {name: each.stored() for name, each in {PARAM: stepped.param, **stepped.state}.items()}


def _at_rest(t: Transition) -> Mapping[str, Array]:
    """A skipped step changes nothing, though it may create state at its initial value."""
    initial = t.setting.options.get("initial_accumulator_value", 0.0)
    fresh = np.broadcast_to(narrowed(initial, t.before[PARAM].dtype), t.size)
    return {**dict.fromkeys(t.after, fresh), **t.before}


@np.errstate(all="ignore")
def _differs(t: Transition) -> Array:
    """The cells where the bits of any quantity are not those predicted."""
    predicted = _at_rest(t) if t.grad is None else _fast_step(t, t.grad)
    if predicted is None or not predicted.keys() <= t.after.keys():
        return np.ones(t.size, bool)
    differs, word = np.zeros(t.size, bool), f"u{t.before[PARAM].itemsize}"
    for name, values in predicted.items():
        differs |= values.view(word) != t.after[name].view(word)
    return differs


def _fast_step(t: Transition, grad: Array) -> dict[str, Array] | None:
    if t.setting.fast is None:
        return None
    state = dict(t.before)
    param = state.pop(PARAM).copy()
    if t.grad_scale != 1:
        grad = (grad.astype(np.float64) / t.grad_scale).astype(grad.dtype)
    try:
        optimizer: Optimizer = t.setting.fast(
            [param], profile=t.setting.profile, **t.setting.options
        )
        optimizer.load(optimizer.save() | {"steps": [t.steps], "state": [state]})
        optimizer.step([grad])
    except ValueError:  # a group or a scheduler can set what a constructor would refuse
        return None
    return {PARAM: param, **optimizer.save()["state"][0]}
