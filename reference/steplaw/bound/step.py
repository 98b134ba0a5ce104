"""The judge of one step. `check`, `verify`, `audit` and the vectors all ask it.

`bound` says what a step may give, and `compare` holds what was seen against that. Neither keeps or
changes anything. NumPy's warnings about inf and NaN are the caller's to silence.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.allowed import Allowed
from steplaw.bound.contract import ContractBound
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.moves import move_of
from steplaw.numbers import grid
from steplaw.numbers.arithmetic import Arithmetic
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import Format
from steplaw.numbers.totals import with_totals
from steplaw.rules.options import Options, Values, lift
from steplaw.rules.rule import Rule
from steplaw.rules.step import Stepped

PARAM = "param"
BLOCK = 1 << 14  # cells at a time, so that temporaries stay small


class Inputs(NamedTuple):
    """What a step reads of some cells. All but the small state are flat."""

    param: Range  # as it is carried from step to step (contract.py)
    grads: Sequence[Enclosure]  # one, or two for a rule that takes two
    state: Mapping[str, Range]
    t: int
    shape: tuple[int, ...] = (-1,)  # of the tensor, for a rule that uses shapes

    def of_cells(self, rule: Rule, cells: slice | Array) -> "Inputs":
        state = {
            n: x if n in rule.small_state else ranges.cut(x, cells) for n, x in self.state.items()
        }
        grads = [g.ar.rearranged(g, lambda values: values[cells]) for g in self.grads]
        return Inputs(ranges.cut(self.param, cells), grads, state, self.t)


class Bounds(NamedTuple):
    """What the step may give."""

    contract: ContractBound
    param: Range  # what is there to be stored
    state: Mapping[str, Range]  # as it is stored
    has_non_finite_input: Array  # only there does a non-finite result bind a subject
    finite_options: bool = True
    grad: Range | None = None  # what the rule itself leaves in the gradient
    move_size: Array | None = None
    grids: Mapping[str, Format] = {}  # of state that is declared to be stored in a half format

    @property
    def visible(self) -> Range:
        """What the parameter's own array may hold."""
        return self.contract.visible(self.param)

    @property
    def allowed(self) -> Allowed:
        return Allowed.of(self.visible, self.has_non_finite_input, self.finite_options)

    def of_cells(self, rule: Rule, cells: slice | Array) -> "Bounds":
        state = {
            n: ranges.cut(x, cells) for n, x in self.state.items() if n not in rule.small_state
        }
        param, non_finite = ranges.cut(self.param, cells), self.has_non_finite_input[cells]
        moves = None if self.move_size is None else self.move_size[cells]
        return Bounds(self.contract, param, state, non_finite, self.finite_options, move_size=moves)


class Comparison(NamedTuple):
    quantity: str  # PARAM, or the name of some state
    expected: Range
    seen: Array
    wrong: Array


def bound(
    rule: Rule,
    contract: ContractBound,
    options: Values,
    inputs: Inputs,
    *,
    totals_over: Inputs | None = None,
    tensor_size: int | None = None,
    state_formats: Mapping[str, Format] | None = None,
    measures_move: bool = False,
) -> Bounds:
    """`totals_over` and `tensor_size` speak of the whole tensor, where `inputs` are a part of it.

    `state_formats` are those in which state was seen to be kept, with no word on how it is rounded.
    """
    size, values = inputs.param.value.size, rule.resolved(options, contract.fmt)
    step = partial(_stepped, rule, contract, bounded_options(rule, contract.ar, values))
    blocks = [inputs]
    if size > BLOCK and not rule.uses.shapes:
        blocks = [inputs.of_cells(rule, slice(at, at + BLOCK)) for at in range(0, size, BLOCK)]
    summed = [totals_over] if totals_over else blocks
    needs_totals = rule.uses.totals and (totals_over is not None or len(blocks) > 1)
    knowing = with_totals(contract.ar, [partial(step, x) for x in summed] if needs_totals else [])
    parts = [_results(rule, contract, x, *step(x, knowing()), measures_move) for x in blocks]
    bounds = parts[0] if len(parts) == 1 else _joined(rule, parts)

    finite_options = all(map(math.isfinite, values.values()))
    non_finite = ~np.isfinite(inputs.grads[0].value)
    if not finite_options or rule.uses.couples_cells:
        non_finite = np.full(size, not finite_options or non_finite.any())
    cells = size if tensor_size is None else tensor_size
    state = {**inputs.state, **bounds.state}
    return bounds._replace(
        state={n: _stored(rule, contract, n, x, cells, state_formats) for n, x in state.items()},
        has_non_finite_input=non_finite | ~np.isfinite(inputs.param.value),
        finite_options=finite_options,
        grids={} if state_formats else contract.state_grids(rule.cell_state, cells),
    )


def at_rest(contract: ContractBound, param: Array, state: Mapping[str, Array]) -> Bounds:
    """For a step that must change nothing."""
    exact = {name: ranges.exactly(values) for name, values in state.items()}
    return Bounds(contract, ranges.exactly(param), exact, np.ones(param.size, bool))


def compare(bounds: Bounds, param: Array, state: Mapping[str, Array]) -> Iterator[Comparison]:
    """The parameter, and then each piece of state that is shown with the size that it has here."""
    seen, expected = ranges.flat(param), bounds.visible
    binding = bounds.has_non_finite_input, bounds.finite_options
    yield Comparison(PARAM, expected, seen, Allowed.of(expected, *binding).refuses(seen))
    is_alive = np.isfinite(seen)  # beside a parameter that is lost, any state will do
    for name, known in bounds.state.items():
        shown = ranges.flat(state.get(name, ()))
        if not shown.size or known.value.size not in (1, shown.size):
            continue
        expected, is_by_cell = ranges.spread(known, known.value.shape), shown.size == seen.size
        wrong = Allowed.of(expected, *(binding if is_by_cell else ())).refuses(shown)
        if name in bounds.grids:
            wrong |= np.isfinite(shown) & (grid.rounded(shown, bounds.grids[name]) != shown)
        yield Comparison(
            name, expected, shown, wrong & (is_alive if is_by_cell else is_alive.all())
        )


def bounded_options(rule: Rule, ar: EnclosureArithmetic, values: Values) -> Options:
    # As text, the values differ where 0.0 equals -0.0.
    return _bounded_options(rule, ar, tuple(values.items()), repr(values))


@lru_cache(64)
def _bounded_options(
    rule: Rule, ar: EnclosureArithmetic, values: tuple[tuple[str, float], ...], _: str
) -> Options:
    lifted = lift(rule.options_type, dict(values), ar.scalar, rule.chosen)
    held = {o.name: getattr(lifted, o.name) for o in rule.options if o.decay_rate}
    return replace(
        lifted, **{n: ar.decay_rate(rate) for n, rate in held.items() if rate is not None}
    )


def _stepped(
    rule: Rule, contract: ContractBound, o: Options, inputs: Inputs, ar: Arithmetic[Enclosure]
) -> tuple[Enclosure, Mapping[str, Enclosure], Stepped[Enclosure]]:
    """With the parameter and the state as the step has read them."""

    def shaped(x: Enclosure) -> Enclosure:
        return (
            ar.rearranged(x, lambda cells: cells.reshape(inputs.shape)) if rule.uses.shapes else x
        )

    p = shaped(contract.parameter(inputs.param))
    g, *second = map(shaped, inputs.grads)
    state = {name: contract.state(known) for name, known in inputs.state.items()}
    state = {name: x if name in rule.small_state else shaped(x) for name, x in state.items()}
    return p, state, rule.step(ar, o, p, g, state, inputs.t, *second)


def _results(
    rule: Rule,
    contract: ContractBound,
    inputs: Inputs,
    p: Enclosure,
    read: Mapping[str, Enclosure],
    stepped: Stepped[Enclosure],
    measures_move: bool,
) -> Bounds:
    shape, state = np.shape(p.value), dict(inputs.state)
    for name, new in stepped.state.items():
        if name in rule.small_state:
            state[name] = Range(*np.broadcast_arrays(*new.stored()))
        elif new is not read.get(name):
            state[name] = ranges.spread(new.stored(), shape)
    carried = Range(*(x.reshape(shape) for x in inputs.param)) if rule.uses.shapes else inputs.param
    param = ranges.spread(contract.result(carried, p, stepped.param), shape)
    grad = None if stepped.grad is None else contract.stored_gradient(stepped.grad)
    return Bounds(
        contract,
        param,
        state,
        np.zeros(0, bool),
        grad=grad and ranges.spread(grad, shape),
        move_size=_flat_cells(move_of(p, stepped.param).size, shape) if measures_move else None,
    )


def _flat_cells(values: Cells, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(values, shape).reshape(-1)


def _joined(rule: Rule, parts: list[Bounds]) -> Bounds:
    def whole(of_part: Callable[[Bounds], Range | None]) -> Range:
        return ranges.joined([known for part in parts if (known := of_part(part))])

    first, state = parts[0], dict(parts[0].state)
    for name in state.keys() - set(rule.small_state):
        state[name] = ranges.joined([part.state[name] for part in parts])
    moves = [part.move_size for part in parts if part.move_size is not None]
    return first._replace(
        param=whole(lambda part: part.param),
        state=state,
        grad=first.grad and whole(lambda part: part.grad),
        move_size=np.concatenate(moves) if moves else None,
    )


def _stored(
    rule: Rule,
    contract: ContractBound,
    name: str,
    known: Range,
    cells: int,
    formats: Mapping[str, Format] | None,
) -> Range:
    if name in rule.small_state:
        return contract.stored_small_state(known)
    if formats and name in formats:
        return contract.rounded_either_way(known, formats[name])
    return contract.stored_state(known, cells, name in rule.uses.unsigned_state)
