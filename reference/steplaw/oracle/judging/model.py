"""Follows a case with the rule run on the error bound."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.enclosure import Cells, Enclosure, EnclosureArithmetic, Range
from steplaw.numbers.moves import move_of
from steplaw.numbers.totals import with_totals
from steplaw.oracle.case import (
    AddGroup,
    Case,
    Configure,
    Frame,
    Gradient,
    Idle,
    Operation,
    Step,
    Tensor,
    Values,
    reconfigured,
)
from steplaw.oracle.judging.ranges import between, exactly, flat, select
from steplaw.oracle.judging.storing import storing_for
from steplaw.oracle.rule import Cell, CheckedRule, Fault
from steplaw.rules.options import lift
from steplaw.rules.rule import Stepped

BLOCK = 1 << 14  # cells at a time, so that temporaries stay small
MOST_IDLE_STEPS = 64  # that are followed one by one
NO_FAULT = Fault("", "", "")


def bounded_options(rule: CheckedRule, ar: EnclosureArithmetic, values: Values) -> Any:
    lifted = lift(rule.options_type, values, ar.scalar)
    held = ((o.name, getattr(lifted, o.name)) for o in rule.options if o.decay_rate)
    return replace(lifted, **{name: ar.decay_rate(rate) for name, rate in held if rate is not None})


class _Span(NamedTuple):
    """Cells of one parameter, with the cells of the gradient that update them."""

    parameter: int
    grad: Gradient
    cells: slice
    source: slice


_Piece = list[_Span]  # what one run of the step takes


@np.errstate(all="ignore")
def exact_run(rule: CheckedRule, options: Values, start: Array, steps: Iterable[Step]) -> Array:
    """Where one parameter is after each step, in float64."""
    model, places = model_of(rule, Case(options, (Tensor(start.astype(np.float64)),), ())), []
    for step in steps:
        model.follow(step)
        places.append(model.params[0].value.copy())
    return np.array(places)


def decay_of(rule: CheckedRule, options: Values) -> float:
    """How far a parameter of 1 moves in a first step whose gradient is zero."""
    one = np.ones((1,) * min(rule.ranks or [1]))
    return float(abs(exact_run(rule, options, one, [Step((Gradient(0 * one),))]).item() - 1))


def model_of(
    rule: CheckedRule, case: Case, fault: Fault = NO_FAULT, flushes: bool = True
) -> "Model":
    return (rule.model or Model)(rule, case, fault, flushes)


class Model:
    """What the parameters and the state may be, as flat ranges, after each operation."""

    def __init__(self, rule: CheckedRule, case: Case, fault: Fault, flushes: bool) -> None:
        self.rule, self.case, self.fault = rule, case, fault
        coarser = fault.narrows_to if fault.is_vague else None
        self.storing = [
            storing_for(format_of(p.values.dtype), case.precision, flushes, case.dyadic, coarser)
            for p in case.params
        ]
        self.params = [exactly(param.values) for param in case.params]
        self.state: list[dict[str, Range]] = [{} for _ in case.params]
        self.counts = [0] * len(case.params)
        self.clock = 0
        # Of the last operation: the parameters it stepped, with the cells that had an inf or a
        # NaN among their inputs; and what the rule itself leaves in the gradients.
        self.poisoned: dict[int, Array] = {}
        self.grads_left: dict[int, Range] = {}
        self.move_sizes: dict[int, Array] = {}  # only for a check that has a statistic
        self._keeps_moves = rule.check_of(case).statistic is not None
        self._grad_scale: float | None = None
        self.chosen = {**rule.chosen, **fault.choices}
        self.group_of = [n for n, size in enumerate(case.group_sizes) for _ in range(size)]
        self.set_options([case.options])

    def set_options(self, options: list[Values]) -> None:
        """Those of each group."""
        self.options = options
        self._lifted: dict[object, object] = {}
        self.finite_options = all(np.isfinite(list(each.values())).all() for each in options)

    def options_for(self, index: int) -> object:
        """As that parameter's step is given them."""
        key = group, storing = min(self.group_of[index], len(self.options) - 1), self.storing[index]
        if key not in self._lifted:
            values = self.fault.options(self.rule.resolved(self.options[group], storing.fmt))
            bounded = bounded_options(self.rule, storing.ar, values)
            self._lifted[key] = replace(bounded, chosen=self.chosen)
        return self._lifted[key]

    def visible(self, index: int) -> Range:
        """What that parameter's own array may hold."""
        return self.storing[index].visible(self.params[index])

    def follow(self, operation: Operation) -> None:
        self.poisoned, self.grads_left, self.move_sizes = {}, {}, {}
        (self.fault.apply or Model.apply)(self, operation)

    def apply(self, operation: Operation) -> None:
        if isinstance(operation, Configure):
            self.set_options(reconfigured(self.options, operation))
        elif isinstance(operation, AddGroup):
            self.set_options([*self.options, {**self.case.options, **operation.options}])
        elif isinstance(operation, Idle):
            self._wait(operation)
        elif isinstance(operation, Step):
            self.step(operation)

    def _wait(self, idle: Idle) -> None:
        """Once the state stands still, only the count goes on.

        State that is still fading is taken to fade on, and any other becomes unknown.
        """
        left, before = idle.count, list[dict[str, Array]]()
        for _ in range(min(left - 1, MOST_IDLE_STEPS)):
            before = [{name: x.value.copy() for name, x in each.items()} for each in self.state]
            self.step(idle)
            left -= 1
            pairs = zip(before, self.state, strict=True)
            if all((x.value == old.get(n, 0)).all() for old, new in pairs for n, x in new.items()):
                break
        else:
            for old, new in zip(before, self.state, strict=True) if left > 1 else ():
                new.update({name: _much_later(old[name], known) for name, known in new.items()})
        self.step(idle, left)

    def step(self, step: Step, count: int = 1) -> None:
        if step.found_inf:
            return
        self.clock += count
        self._grad_scale = step.grad_scale
        grads = {
            index: grad
            for index, grad in enumerate(step.grads)
            if grad is not None and (grad.rows is None or grad.rows.size)
        }
        is_shared = self.chosen.get("count") == "shared"
        if is_shared:
            self.counts = [
                self.clock - count * (index in grads) for index in range(len(self.counts))
            ]
        for together in self._apart(grads):
            for index in together:
                self.counts[index] += count
            self._update(together)
        stepped = [index for index, grad in grads.items() if grad.values.size]
        for name in self.rule.state_of_kind("follows_count") if is_shared and stepped else ():
            for state in self.state if name in self.state[stepped[0]] else ():
                state[name] = Range(*map(np.array, self.state[stepped[0]][name]))

    def _apart(self, grads: dict[int, Gradient]) -> list[dict[int, Gradient]]:
        """Small tensors at the same point of the same rule are joined, which is much quicker."""
        if self.case.listed_twice:
            return [{0: grad} for grad in grads.values()]
        if self.rule.totals_span_parameters:
            return [grads] if grads else []
        if self.rule.needs.couples_cells or self.rule.small_state or self.fault.apply:
            return [{index: grad} for index, grad in grads.items()]
        alike: dict[object, dict[int, Gradient]] = {}
        for index, grad in grads.items():
            key = self.group_of[index], self.storing[index], self.counts[index], *self.state[index]
            is_small = grad.rows is None and grad.values.size < BLOCK
            alike.setdefault(key if is_small else index, {})[index] = grad
        return list(alike.values())

    def restart(self, frame: Frame) -> None:
        """Goes on from what the subject shows."""
        for index, poisoned in self.poisoned.items():
            storing, cells = self.storing[index], flat(frame.params[index])
            self.params[index] = storing.after_seeing(self.params[index], cells, poisoned)
            for name, shown in frame.state[index].items() if frame.state else ():
                known = self.state[index].get(name)
                if known is not None and known.value.size == shown.size:
                    value, error, _ = storing.shown_state(flat(shown), shown.size)
                    shape = known.value.shape
                    seen = Range(value.reshape(shape), error.reshape(shape), known.may_overflow)
                    self.state[index][name] = select(seen.error < known.error, seen, known)

    def forget(self, names: Collection[str], counts: bool) -> None:
        for state in self.state:
            for name in names:
                state.pop(name, None)
        if counts:
            self.counts = [0] * len(self.counts)

    def expected_state(self, index: int) -> dict[str, Range]:
        state = {name: Range(*map(np.ravel, known)) for name, known in self.state[index].items()}
        return state | dict.fromkeys(self.rule.counters, exactly(self.counts[index]))

    def _update(self, grads: dict[int, Gradient]) -> None:
        rule, reduced = self.rule, dict[str, Range]()
        started = {index: list(self.state[index]) for index in grads}
        is_poisoned = not self.finite_options or (
            rule.needs.couples_cells
            and not all(np.isfinite(g.values).all() for g in grads.values())
        )
        self.poisoned |= {i: np.full(self.params[i].value.size, is_poisoned) for i in grads}
        totalled = {index: self.fault.totalled(grad) for index, grad in grads.items()}
        begun = self._pieces(totalled) if rule.needs.totals else []
        if len(begun) == 1 and totalled == grads:
            begun = []  # one piece takes its own totals, and so is stepped only once
        ar = self.storing[next(iter(grads))].ar
        knowing = with_totals(ar, [partial(self._stepped, each, started) for each in begun])
        for piece in self._pieces(grads):
            index, is_row = piece[0].parameter, piece[0].grad.rows is not None
            # A repeated row sees the state that it has just made.
            names = {index: list(self.state[index])} if is_row else started
            reduced |= self._write(piece, *self._stepped(piece, names, knowing()))
        for state in self.state if rule.totals_span_parameters else (self.state[i] for i in grads):
            state |= {name: Range(*map(np.array, known)) for name, known in reduced.items()}
        for index in grads if self.case.precision else ():
            self.store_state(index)

    def store_state(self, index: int) -> None:
        state = self.state[index]
        for name, known in state.items():
            if name in self.rule.cell_state:
                is_unsigned = name in self.rule.needs.unsigned_state
                stored = self.storing[index].stored_state(known, known.value.size, is_unsigned)
            else:
                stored = self.storing[index].stored_small_state(known)
            state[name] = Range(*map(np.array, np.broadcast_arrays(*stored)))

    def _pieces(self, grads: dict[int, Gradient]) -> list[_Piece]:
        pieces = [
            [_Span(index, grad, *visit)]
            for index, grad in grads.items()
            for visit in _visits(grad, self.params[index].value.size, self.rule.needs.shapes)
        ]
        are_joined = len(grads) > 1 and not self.rule.totals_span_parameters
        return [[span for [span] in pieces]] if are_joined else pieces

    def _joined(self, piece: _Piece, parts: Iterable[Array]) -> Array:
        shape = self.case.params[piece[0].parameter].values.shape
        return np.concatenate(list(parts)).reshape(shape if self.rule.needs.shapes else -1)

    def _cut(self, piece: _Piece, range_of: Callable[[int], Range]) -> Range:
        """The piece's cells, of a range that each of its parameters has."""
        cut = ([x[span.cells] for x in range_of(span.parameter)] for span in piece)
        return Range(*(self._joined(piece, parts) for parts in zip(*cut, strict=True)))

    def _stepped(
        self, piece: _Piece, started: dict[int, list[str]], ar: Any
    ) -> tuple[Range, Cell, Stepped[Enclosure]]:
        """With the parameter as it was carried, and all that the step has read."""
        first = piece[0].parameter
        storing = self.storing[first]

        def read_state(name: str) -> Enclosure:
            if name in self.rule.small_state:
                return storing.state(self.state[first][name])
            return storing.state(self._cut(piece, lambda index: self.state[index][name]))

        def read_gradient(values_of: Callable[[Gradient], Any]) -> Enclosure:
            parts = (np.ravel(values_of(span.grad))[span.source] for span in piece)
            return storing.gradient(self._joined(piece, parts), self._grad_scale)

        g = h = read_gradient(lambda grad: grad.values)
        if piece[0].grad.previous is not None:
            h = read_gradient(lambda grad: grad.previous)
        carried = self._cut(piece, lambda index: self.params[index])
        state = {name: read_state(name) for name in started[first]}
        cell = Cell(storing.parameter(carried), g, h, state, self.counts[first], self.clock)
        update = self.fault.update or self.rule.update
        return carried, cell, update(ar, self.options_for(first), cell)

    def _write(
        self, piece: _Piece, carried: Range, cell: Cell, stepped: Stepped[Enclosure]
    ) -> dict[str, Range]:
        """Gives the reduced state, which is written only once every piece has read the old."""
        storing, shape = self.storing[piece[0].parameter], np.shape(cell.p.value)
        ends = [0, *accumulate(self.poisoned[span.parameter][span.cells].size for span in piece)]

        def parts(values: Cells) -> Iterator[tuple[_Span, Array]]:
            if np.shape(values) != shape:
                values = np.broadcast_to(values, shape)
            cells = np.ravel(values)
            for span, start, end in zip(piece, ends, ends[1:], strict=False):
                yield span, cells[start:end]

        def write(result: Range, target_of: Callable[[_Span], Range]) -> None:
            for field, values in enumerate(result):
                for span, part in parts(values):
                    target_of(span)[field][span.cells] = part

        def state_of(name: str, span: _Span) -> Range:
            state = self.state[span.parameter]
            if name not in state:
                state[name] = exactly(np.zeros(self.params[span.parameter].value.size))
            return state[name]

        def gradient_of(span: _Span) -> Range:
            if span.parameter not in self.grads_left:
                self.grads_left[span.parameter] = exactly(span.grad.values)
            return self.grads_left[span.parameter]

        for span, part in parts(~(np.isfinite(cell.p.value) & np.isfinite(cell.g.value))):
            self.poisoned[span.parameter][span.cells] |= part
        for span, part in parts(move_of(cell.p, stepped.param).size) if self._keeps_moves else ():
            cells = self.params[span.parameter].value.size
            self.move_sizes.setdefault(span.parameter, np.zeros(cells))[span.cells] = part
        write(storing.result(carried, cell.p, stepped.param), lambda s: self.params[s.parameter])
        if stepped.grad is not None:
            write(storing.stored_gradient(stepped.grad), gradient_of)
        reduced = {}
        for name, result in stepped.state.items():
            if name in self.rule.small_state:
                reduced[name] = Range(*np.broadcast_arrays(*result.stored()))
            elif result is not cell.state.get(name):
                write(result.stored(), partial(state_of, name))
        return reduced


def _much_later(before: Array, now: Range) -> Range:
    is_still, fades = now.value == before, abs(now.value) < abs(before)
    faded = between(np.minimum(now.value - now.error, 0), np.maximum(now.value + now.error, 0))
    unknown = Range(now.value, np.inf, True)
    return select(
        is_still, now, select(fades, faded._replace(may_overflow=now.may_overflow), unknown)
    )


def _visits(grad: Gradient, size: int, whole: bool) -> Iterator[tuple[slice, slice]]:
    """Cells of the parameter, with the cells of the gradient that update them, in order."""
    if grad.rows is not None:
        width = grad.values.size // grad.rows.size
        for at, row in enumerate(grad.rows.reshape(-1).tolist()):
            yield slice(row * width, (row + 1) * width), slice(at * width, (at + 1) * width)
    elif whole:
        yield from [(slice(None), slice(None))] if size else ()
    else:  # an empty tensor has a total too
        blocks = (slice(start, start + BLOCK) for start in range(0, size or 1, BLOCK))
        yield from ((block, block) for block in blocks)
