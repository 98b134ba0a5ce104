"""One step of some cells, and the range of what it may give. Nothing here knows PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from steplaw.fast.blockwise import Blockwise
from steplaw.fast.rounding import narrowed
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.enclosure import Range
from steplaw.numbers.formats import FLOAT32, Format, narrowest
from steplaw.numbers.precision import COMPENSATED, MASTER, UNDECLARED, Precision
from steplaw.oracle.judging.model import bounded_options
from steplaw.oracle.judging.ranges import exactly, flat, neighbours
from steplaw.oracle.judging.storing import Storing, storing_for
from steplaw.oracle.rule import Cell, CheckedRule
from steplaw.rules.options import Values

PARAM, GRAD, COUNTER = "param", "grad", "step"
BLOCK_CELLS = 1 << 19  # enough to repay a call of the fast path, while its copies stay small


@dataclass(frozen=True, eq=False)
class Setting:
    """What one group's step should do."""

    rule: CheckedRule
    fast: Callable[..., Blockwise] | None  # without one, every cell is bounded
    profile: str  # the likeliest rounding; a wrong guess costs only time
    options: Mapping[str, Any]  # under the constructor's keywords
    options_format: Format  # below float64 if an option is a tensor, whose arithmetic rounds
    precision: Precision = UNDECLARED

    @cached_property
    def values(self) -> Values:
        return {**self.rule.assumed, **self.rule.values_of(self.options)}

    @cached_property
    def state_in_use(self) -> tuple[str, ...]:
        """Of that with the parameter's cells. A momentum buffer is not, while momentum is off."""
        rule = self.rule
        if rule.needs.couples_cells:
            return rule.cell_state
        return _state_in_use(rule, frozenset(name for name, x in self.values.items() if x))


@dataclass(frozen=True, eq=False)
class Transition:
    """Flat cells of one format, before and after a step: `PARAM`, and state by its name."""

    setting: Setting
    steps: int  # taken before this one
    grad: Array | None  # None where the step must change nothing
    grad_scale: float  # what the step has to divide the gradient by
    before: Mapping[str, Array]
    after: Mapping[str, Any]  # of large tensors, these give arrays only to `take`
    keeps_more: bool = False  # it has other state too, perhaps a wider copy of the parameter
    quantized_cells: int = 0  # the size of the tensor, if a code takes its state
    has_whole_blocks: bool = True
    seams: tuple[int, ...] = ()  # where one large tensor of `after` ends, and no slice may cross
    # Of one parameter: its shape, if the rule couples its cells, and state that is smaller.
    shape: tuple[int, ...] | None = None
    small_before: Mapping[str, Array] = field(default_factory=dict)
    small_after: Mapping[str, Array] = field(default_factory=dict)
    of_whole: Mapping[str, Range] | None = None  # for some of such cells, which cannot be run alone

    @cached_property
    def storing(self) -> Storing:
        """Under the contract, to which are added the formats that the gradient and state have."""
        fmt, precision = format_of(self.before[PARAM].dtype), self.setting.precision
        state = [format_of(x.dtype) for n, x in {**self.before, **self.after}.items() if n != PARAM]
        grad = fmt if self.grad is None else format_of(self.grad.dtype)
        if not precision.grad and grad != fmt:
            precision = replace(precision, grad=grad)
        if state and not precision.state and {narrowest(*state), grad} != {fmt}:
            precision = replace(precision, state=narrowest(*state))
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
        is_whole = isinstance(cells, slice) and cells.indices(self.size) == (0, self.size, 1)
        if is_whole and isinstance(self.after[PARAM], np.ndarray):
            return self
        of_cells = {
            n: x
            for n, x in (self.coupled_ranges or {}).items()
            if n not in self.setting.rule.small_state
        }
        return replace(
            self,
            of_whole={n: Range(*(x[cells] for x in known)) for n, known in of_cells.items()},
            seams=(),
            grad=None if self.grad is None else self.grad[cells],
            before={name: values[cells] for name, values in self.before.items()},
            after={name: values[cells] for name, values in self.after.items()},
            has_whole_blocks=self.has_whole_blocks
            and (isinstance(cells, slice) or bool(np.all(np.diff(cells) == 1))),
        )

    def blocks(self) -> Iterator[tuple[int, "Transition"]]:
        """Each with the number of its first cell."""
        for first, end in pairwise([0, *self.seams, self.size]):
            for start in range(first, end, BLOCK_CELLS):
                yield start, self.take(slice(start, min(start + BLOCK_CELLS, end)))


def carried_before(t: Transition) -> Range:
    """All that can be known of the parameter from this one step."""
    cells = flat(t.before[PARAM])
    return t.storing.behind(cells) if t.may_hide_parameter else exactly(cells)


def ranges_of(t: Transition, carried: Range | None = None) -> dict[str, Range]:
    """Of the state as it is stored, and of the parameter as it is there to be stored."""
    if t.grad is None:
        return {name: exactly(cells) for name, cells in at_rest(t).items()}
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
        elif name in t.after and not t.setting.precision.state:  # so it may be rounded either way
            known, fmt = of_cells(each.stored()), format_of(t.after[name].dtype)
            is_narrow = fmt.precision < storing.ar.fmt.precision
            ranges[name] = neighbours(known, fmt) if is_narrow else known
        elif t.has_whole_blocks or not t.quantized_cells:
            is_unsigned, known = name in rule.needs.unsigned_state, of_cells(each.stored())
            ranges[name] = storing.stored_state(known, t.quantized_cells, is_unsigned)
    return ranges


@cache
@np.errstate(all="ignore")
def _state_in_use(rule: CheckedRule, on: frozenset[str]) -> tuple[str, ...]:
    values = {o.name: o.dyadic[0] if o.name in on or o.off is None else o.off for o in rule.options}
    ar = storing_for(FLOAT32, UNDECLARED).ar
    one = ar.cells(np.ones(1))
    stepped = rule.update(ar, bounded_options(rule, ar, values), Cell(one, one, one, {}, 1, 1))
    return tuple(name for name in rule.cell_state if name in stepped.state)


def at_rest(t: Transition) -> Mapping[str, Array]:
    """A skipped step changes nothing, though it may create state at its initial value."""
    initial = t.setting.options.get("initial_accumulator_value", 0.0)
    fresh = {n: np.broadcast_to(narrowed(initial, x.dtype), t.size) for n, x in t.after.items()}
    return {**fresh, **t.before}
