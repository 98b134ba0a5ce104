"""Judges what one step did to some cells. Nothing here knows PyTorch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Optimizer
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.enclosure import Range
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import COMPENSATED, MASTER, UNDECLARED, Precision
from steplaw.oracle.judging.allowed import Allowed, Answer, resolution_of
from steplaw.oracle.judging.model import BLOCK, bounded_options
from steplaw.oracle.judging.ranges import exactly, flat
from steplaw.oracle.judging.storing import Storing, storing_for
from steplaw.oracle.rule import Cell, CheckedRule
from steplaw.rules.options import Values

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
    precision: Precision = UNDECLARED

    @cached_property
    def values(self) -> Values:
        return {**self.rule.assumed, **self.rule.values_of(self.options)}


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
    quantized_cells: int = 0  # the size of the tensor, if a code takes its state
    has_whole_blocks: bool = True
    # Of one parameter: its shape, if the rule couples its cells, and state that is smaller.
    shape: tuple[int, ...] | None = None
    small_before: Mapping[str, Array] = field(default_factory=dict)
    small_after: Mapping[str, Array] = field(default_factory=dict)
    of_whole: Mapping[str, Range] | None = None  # for some of such cells, which cannot be run alone

    @property
    def storing(self) -> Storing:
        fmt, precision = format_of(self.before[PARAM].dtype), self.setting.precision
        options = self.setting.options_format
        is_coarser = options.precision < (precision.arithmetic or fmt).precision
        return storing_for(fmt, precision, coarser=options if is_coarser else None)

    @property
    def may_hide_parameter(self) -> bool:
        update = self.storing.update
        return update in (MASTER, COMPENSATED) or (update is None and self.keeps_more)

    @property
    def size(self) -> int:
        return self.before[PARAM].size

    @cached_property
    def coupled_ranges(self) -> Mapping[str, Range] | None:
        if self.shape is None or self.grad is None:
            return None
        return self.of_whole or _stepped(self, self.grad, carried_before(self))

    def take(self, cells: slice | Array) -> "Transition":
        if isinstance(cells, slice) and cells.indices(self.size) == (0, self.size, 1):
            return self
        of_cells = {
            n: x
            for n, x in (self.coupled_ranges or {}).items()
            if n not in self.setting.rule.small_state
        }
        return replace(
            self,
            of_whole={n: Range(*(x[cells] for x in known)) for n, known in of_cells.items()},
            grad=None if self.grad is None else self.grad[cells],
            before={name: values[cells] for name, values in self.before.items()},
            after={name: values[cells] for name, values in self.after.items()},
            has_whole_blocks=self.has_whole_blocks
            and (isinstance(cells, slice) or bool(np.all(np.diff(cells) == 1))),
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
def compare_small_state(t: Transition) -> Iterator[Comparison]:
    """Beside a parameter that is lost, any state will do."""
    if not t.small_after or t.grad is None or not np.isfinite(t.after[PARAM]).all():
        return
    ranges = ranges_of(t if t.shape is not None else t.take(slice(1)))
    for name, seen in t.small_after.items():
        if (known := ranges.get(name)) and known.value.size == (got := seen.reshape(-1)).size:
            answers, error = Allowed.of(known).answers(got), np.nan_to_num(abs(got - known.value))
            cells = np.arange(got.size)
            yield Comparison(name, cells, known.value, got, error, known.error, answers)


@np.errstate(all="ignore")
def compare(transition: Transition, cells: Array) -> list[Comparison]:
    """The error and the bound of each quantity in these cells."""
    t = transition.take(cells)
    # State that has overflowed is no poison: dividing by it may give 0 or NaN, both legally.
    inputs = list(t.before.values()) if t.grad is None else [t.before[PARAM], t.grad]
    poisoned = ~np.all([np.isfinite(each) for each in inputs], axis=0)
    finite_options = bool(np.isfinite(list(t.setting.values.values())).all())
    poisoned |= not finite_options
    dead = ~np.isfinite(t.after[PARAM])
    comparisons = []
    ranges = {n: x for n, x in ranges_of(t).items() if n not in t.setting.rule.small_state}
    ranges[PARAM] = t.storing.visible(ranges[PARAM])
    for name, known in ranges.items():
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
            finest = resolution_of(
                ranges_of(moved)[PARAM], flat(moved.before[PARAM]), moved.storing
            )
            if finest < 1:
                return finest
    return math.inf


def carried_before(t: Transition) -> Range:
    """All that can be known of the parameter from this one step."""
    cells = flat(t.before[PARAM])
    return t.storing.behind(cells) if t.may_hide_parameter else exactly(cells)


def ranges_of(t: Transition, carried: Range | None = None) -> dict[str, Range]:
    """Of the state as it is stored, and of the parameter as it is there to be stored."""
    if t.grad is None:
        return {name: exactly(cells) for name, cells in _at_rest(t).items()}
    return dict(t.coupled_ranges or _stepped(t, t.grad, carried or carried_before(t)))


@np.errstate(all="ignore")
def _stepped(t: Transition, grad: Array, carried: Range) -> dict[str, Range]:
    rule, storing, shape = t.setting.rule, t.storing, (t.size,) if t.shape is None else t.shape

    def shaped(known: Range, shape: tuple[int, ...]) -> Range:
        return Range(*(x.reshape(shape) for x in np.broadcast_arrays(*known)))

    def of_cells(known: Range) -> Range:
        return Range(*(np.broadcast_to(x, shape).reshape(-1) for x in known))

    g = storing.gradient(grad.reshape(shape), None if t.grad_scale == 1 else t.grad_scale)
    before = {name: shaped(exactly(x), shape) for name, x in t.before.items() if name != PARAM}
    before |= {name: shaped(exactly(x), x.shape) for name, x in t.small_before.items()}
    state, carried = {name: storing.state(x) for name, x in before.items()}, shaped(carried, shape)
    cell = Cell(storing.parameter(carried), g, g, state, t.steps + 1, t.steps + 1)
    o = bounded_options(rule, storing.ar, rule.resolved(t.setting.values, storing.fmt))
    stepped = rule.update(storing.ar, o, cell)
    ranges = {PARAM: of_cells(storing.result(carried, cell.p, stepped.param))}
    for name, each in stepped.state.items():
        if name in rule.small_state:
            ranges[name] = shaped(storing.stored_small_state(each.stored()), (-1,))
        elif t.has_whole_blocks or not t.quantized_cells:
            is_unsigned, known = name in rule.needs.unsigned_state, of_cells(each.stored())
            ranges[name] = storing.stored_state(known, t.quantized_cells, is_unsigned)
    return ranges


def _at_rest(t: Transition) -> Mapping[str, Array]:
    """A skipped step changes nothing, though it may create state at its initial value."""
    initial = t.setting.options.get("initial_accumulator_value", 0.0)
    fresh = {n: np.broadcast_to(narrowed(initial, x.dtype), t.size) for n, x in t.after.items()}
    return {**fresh, **t.before}


@np.errstate(all="ignore")
def _differs(t: Transition) -> Array:
    """The cells where the bits of any quantity are not those predicted."""
    predicted = _at_rest(t) if t.grad is None else _fast_step(t, t.grad)
    if predicted is None or not predicted.keys() <= t.after.keys():
        return np.ones(t.size, bool)
    differs = np.zeros(t.size, bool)
    for name, values in predicted.items():
        word = f"u{values.itemsize}"
        differs |= values.view(word) != t.after[name].view(word)
    return differs


def _fast_step(t: Transition, grad: Array) -> dict[str, Array] | None:
    if t.setting.fast is None or t.setting.precision:
        return None
    state = dict(t.before)
    param = state.pop(PARAM).copy()
    state |= {name: each.astype(param.dtype) for name, each in t.small_before.items()}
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
    [state] = optimizer.save()["state"]
    return {PARAM: param, **{name: x for name, x in state.items() if name in optimizer.cell_state}}
