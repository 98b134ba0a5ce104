"""Judges what one step did to some cells. Nothing here knows PyTorch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from steplaw.auditing.staging import StagedArithmetic
from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Optimizer
from steplaw.interface.tensors import Array, format_of
from steplaw.numbers.enclosure import Range
from steplaw.numbers.formats import FLOAT32, Format
from steplaw.oracle.judging.model import BLOCK
from steplaw.oracle.rule import Cell, Rule
from steplaw.rules.common import lift

PARAM = "param"
_SCREENED_AT_ONCE = 1 << 18  # cells, so that the fast path's copies stay small
_precision = attrgetter("precision")


@dataclass(frozen=True, eq=False)
class Setting:
    """What one group's step should do."""

    rule: Rule
    fast: type[Any]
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
    """One quantity in some cells. A cell is wrong exactly where its error is above its bound."""

    quantity: str
    cells: Array
    expected: Array
    got: Array
    error: Array
    bound: Array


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
    poisoned |= not np.isfinite(np.hstack(list(t.setting.options.values()))).all()
    dead = ~np.isfinite(t.after[PARAM])
    comparisons = []
    for name, (value, bound, may_overflow) in _ranges(t).items():
        got = t.after[name].astype(np.float64) if name in t.after else np.full(t.size, np.nan)
        invented = ~np.isfinite(got) & np.isfinite(value) & np.isfinite(bound) & ~may_overflow
        swallowed = np.isfinite(got) & ~np.isfinite(value) & poisoned
        error = np.where(np.isfinite(got) & np.isfinite(value), abs(got - value), 0.0)
        error[invented | swallowed] = np.inf
        if name != PARAM:
            error[dead] = 0  # beside a parameter that is lost, any state will do
        value, bound = np.broadcast_to(value, t.size), np.where(swallowed, 0.0, bound)
        comparisons.append(Comparison(name, cells, value, got, error, bound))
    return comparisons


def _ranges(t: Transition) -> dict[str, Range]:
    if t.grad is None:
        exact = np.float64(0), np.False_
        return {name: Range(x.astype(np.float64), *exact) for name, x in _at_rest(t).items()}
    rule, options = t.setting.rule, t.setting.options
    fmt = format_of(t.grad.dtype)
    scalars = min(max(fmt, FLOAT32, key=_precision), t.setting.options_format, key=_precision)
    ar: Any = StagedArithmetic(fmt, scalars)  # `update` is the rule itself, which takes any numbers
    values: dict[str, Any] = {}
    for spelling in rule.spelled_for(options):
        values.update(
            zip(spelling.options, spelling.decode(options[spelling.keyword]), strict=True)
        )
    lifted = lift(rule.options_type, values, ar.scalar)
    rates = {o.name: ar.decay_rate(getattr(lifted, o.name)) for o in rule.options if o.decay_rate}
    g = ar.cells(t.grad) if t.grad_scale == 1 else ar.cells(t.grad) / ar.scalar(t.grad_scale)
    state = {name: ar.cells(cells) for name, cells in t.before.items()}
    cell = Cell(state.pop(PARAM), g, g, state, t.steps + 1, t.steps + 1)
    stepped: Any = rule.update(ar, replace(lifted, **rates), cell)
    return {name: each.x.range() for name, each in {PARAM: stepped.param, **stepped.state}.items()}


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
