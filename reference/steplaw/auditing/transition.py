"""One step of some cells, and the range of what it may give. Nothing here knows PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from steplaw.bound.contract import ContractBound, contract_bound
from steplaw.bound.enclosure import Range
from steplaw.bound.ranges import exactly, flat, spread
from steplaw.bound.step import PARAM, Bounds, Inputs, at_rest, bound
from steplaw.fast.blockwise import Blockwise
from steplaw.fast.rounding import narrowed
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.formats import FLOAT32, Format, narrowest
from steplaw.numbers.precision import COMPENSATED, MASTER, UNDECLARED, Precision
from steplaw.rules.options import Values
from steplaw.rules.rule import Rule
from steplaw.rules.start import starting_state

GRAD = "grad"
BLOCK_CELLS = 1 << 19  # enough to repay a call of the fast path, while its copies stay small


@dataclass(frozen=True, eq=False)
class Setting:
    """What one group's step should do."""

    rule: Rule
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
        if rule.uses.couples_cells:
            return rule.cell_state
        used = starting_state(rule, self.values, FLOAT32, (1,))
        return tuple(name for name in rule.cell_state if name in used)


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
    # Where sparse entries are summed or applied one by one: how far that may take each input.
    slack: Mapping[str, Array] = field(default_factory=dict)
    of_whole: Bounds | None = None  # for some of such cells, which cannot be run alone

    @cached_property
    def contract(self) -> ContractBound:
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
        return contract_bound(fmt, precision, coarser=options if is_coarser else None)

    @property
    def may_hide_parameter(self) -> bool:
        update = self.contract.update
        return update in (MASTER, COMPENSATED) or (update is None and self.keeps_more)

    @property
    def size(self) -> int:
        return self.before[PARAM].size

    @cached_property
    def coupled_bounds(self) -> Bounds | None:
        if self.shape is None or self.grad is None:
            return None
        return self.of_whole or _bounds_of_step(self, self.grad, carried_before(self))

    def take(self, cells: slice | Array) -> "Transition":
        is_whole = isinstance(cells, slice) and cells.indices(self.size) == (0, self.size, 1)
        if is_whole and isinstance(self.after[PARAM], np.ndarray):
            return self
        return replace(
            self,
            of_whole=self.coupled_bounds and self.coupled_bounds.of_cells(self.setting.rule, cells),
            seams=(),
            grad=None if self.grad is None else self.grad[cells],
            before={name: values[cells] for name, values in self.before.items()},
            after={name: values[cells] for name, values in self.after.items()},
            slack={name: values[cells] for name, values in self.slack.items()},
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
    return spread(t.contract.behind(cells), cells.shape) if t.may_hide_parameter else exactly(cells)


def bounds_of(t: Transition, carried: Range | None = None) -> Bounds:
    if t.grad is None:
        state = unchanged(t)
        return at_rest(t.contract, state.pop(PARAM), state)
    return t.coupled_bounds or _bounds_of_step(t, t.grad, carried or carried_before(t))


@np.errstate(all="ignore")
def _bounds_of_step(t: Transition, grad: Array, carried: Range) -> Bounds:
    def loosened(name: str, known: Range) -> Range:
        return known._replace(error=known.error + t.slack[name]) if name in t.slack else known

    rule, g = t.setting.rule, t.contract.gradient(grad, None if t.grad_scale == 1 else t.grad_scale)
    if GRAD in t.slack:
        g = t.contract.ar.inexact(*loosened(GRAD, g.range()))
    state = {name: loosened(name, exactly(x)) for name, x in t.before.items() if name != PARAM}
    state |= {
        n: Range(*(y.reshape(x.shape) for y in exactly(x))) for n, x in t.small_before.items()
    }
    seen_formats = {name: format_of(x.dtype) for name, x in t.after.items()}
    bounds = bound(
        rule,
        t.contract,
        t.setting.values,
        Inputs(
            loosened(PARAM, carried), [g], state, t.steps + 1, (-1,) if t.shape is None else t.shape
        ),
        tensor_size=t.quantized_cells,
        state_formats=None if t.setting.precision.state else seen_formats,
        measures_move=t.contract.fmt.is_half,
    )
    if t.quantized_cells and not t.has_whole_blocks:  # their scales are not known
        return bounds._replace(
            state={n: x for n, x in bounds.state.items() if n in rule.small_state}
        )
    return bounds


def unchanged(t: Transition) -> dict[str, Array]:
    """A skipped step changes nothing, though it may create state at its initial value."""
    setting, shape = t.setting, t.shape or (1,)
    starts = starting_state(setting.rule, setting.values, t.contract.fmt, shape)
    initial = {name: starts[name].value if name in starts else 0.0 for name in t.after}
    fresh = {n: np.broadcast_to(narrowed(initial[n], x.dtype), t.size) for n, x in t.after.items()}
    return {**fresh, **t.before}
