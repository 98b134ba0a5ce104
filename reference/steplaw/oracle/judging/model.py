"""Follows a case with the rule run on the error bound."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.numbers.enclosure import Cells, Enclosure, EnclosureArithmetic, Range
from steplaw.numbers.half_enclosure import bound_for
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
    Values,
    reconfigured,
)
from steplaw.oracle.rule import Cell, CheckedRule, Fault
from steplaw.rules.options import lift
from steplaw.rules.rule import Stepped

BLOCK = 1 << 14  # cells at a time, so that temporaries stay small
MOST_IDLE_STEPS = 64  # that are followed one by one
NO_FAULT = Fault("", "", "")


def flat(values: Any) -> Array:
    return np.asarray(values).astype(np.float64).reshape(-1)


def exactly(values: Any) -> Range:
    cells = flat(values)
    return Range(cells, np.zeros(cells.size), np.zeros(cells.size, bool))


def select(mask: Cells, chosen: Range, otherwise: Range) -> Range:
    return Range(*(np.where(mask, a, b) for a, b in zip(chosen, otherwise, strict=True)))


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


def model_of(
    rule: CheckedRule, case: Case, fault: Fault = NO_FAULT, flushes: bool = True
) -> "Model":
    return (rule.model or Model)(rule, case, fault, flushes)


class Model:
    """What the parameters and the state may be, as flat ranges, after each operation."""

    def __init__(self, rule: CheckedRule, case: Case, fault: Fault, flushes: bool) -> None:
        self.rule, self.case, self.fault = rule, case, fault
        self.ar = bound_for(case.fmt, flushes, tracks_grain=case.dyadic)
        if fault.is_vague and fault.narrows_to:
            coarser = replace(case.fmt, precision=fault.narrows_to.precision)
            self.ar = EnclosureArithmetic(coarser, flushes=flushes, tracks_grain=case.dyadic)
        self.params = [exactly(param.values) for param in case.params]
        self.state: list[dict[str, Range]] = [{} for _ in case.params]
        self.counts = [0] * len(case.params)
        self.clock = 0
        # Of the last operation: the parameters it stepped, with the cells that had an inf or a
        # NaN among their inputs; and what the rule itself leaves in the gradients.
        self.poisoned: dict[int, Array] = {}
        self.grads_left: dict[int, Range] = {}
        self.chosen = {**rule.chosen, **fault.choices}
        self.group_of = [n for n, size in enumerate(case.group_sizes) for _ in range(size)]
        self.set_options([case.options])

    def set_options(self, options: list[Values]) -> None:
        """Those of each group."""
        self.options = options
        bounded = (bounded_options(self.rule, self.ar, self.fault.options(o)) for o in options)
        self.lifted = [replace(each, chosen=self.chosen) for each in bounded]
        self.finite_options = all(np.isfinite(list(each.values())).all() for each in options)

    def follow(self, operation: Operation) -> None:
        self.poisoned, self.grads_left = {}, {}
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
        """Once the state stands still, only the count goes on. If it never does, it is unknown."""
        left = idle.count
        for _ in range(min(left - 1, MOST_IDLE_STEPS)):
            before = [{name: x.value.copy() for name, x in each.items()} for each in self.state]
            self.step(idle)
            left -= 1
            pairs = zip(before, self.state, strict=True)
            if all((x.value == old.get(n, 0)).all() for old, new in pairs for n, x in new.items()):
                break
        else:
            for known in (x for each in self.state for x in each.values() if left > 1):
                known.error[...], known.may_overflow[...] = np.inf, True
        self.step(idle, left)

    def step(self, step: Step, count: int = 1) -> None:
        self.clock += count
        grads = {
            index: grad
            for index, grad in enumerate(step.grads)
            if grad is not None and (grad.rows is None or grad.rows.size)
        }
        if self.chosen.get("count") == "shared":
            self.counts = [
                self.clock - count * (index in grads) for index in range(len(self.counts))
            ]
        for together in self._apart(grads):
            for index in together:
                self.counts[index] += count
            self._update(together)

    def _apart(self, grads: dict[int, Gradient]) -> list[dict[int, Gradient]]:
        """Small tensors at the same point of the same rule are joined, which is much quicker."""
        if self.case.listed_twice:
            return [{0: grad} for grad in grads.values()]
        if self.rule.totals_span_parameters:
            return [grads] if grads else []
        if self.rule.needs.couples_cells or self.fault.apply:
            return [{index: grad} for index, grad in grads.items()]
        alike: dict[object, dict[int, Gradient]] = {}
        for index, grad in grads.items():
            key = self.group_of[index], self.counts[index], *self.state[index]
            is_small = grad.rows is None and grad.values.size < BLOCK
            alike.setdefault(key if is_small else index, {})[index] = grad
        return list(alike.values())

    def restart(self, frame: Frame) -> None:
        """Goes on from what the subject shows, so that errors do not pile up along a run."""
        for index, poisoned in self.poisoned.items():
            expected, seen = self.params[index], self.ar.shown(flat(frame.params[index]))
            # An overflow binds nothing: a wider number that the subject keeps may come back.
            value = np.where(poisoned | np.isfinite(expected.value), expected.value, 0.0)
            unknown = expected._replace(value=value, error=np.inf)
            restarted = select(np.isfinite(seen.value), seen, unknown)
            self.params[index] = select(expected.error == 0, expected, restarted)
            for name, shown in frame.state[index].items() if frame.state else ():
                known = self.state[index].get(name)
                if known is not None and known.value.size == shown.size:
                    seen = self.ar.shown(flat(shown).reshape(known.value.shape))._replace(
                        may_overflow=known.may_overflow
                    )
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
        knowing = with_totals(self.ar, [partial(self._stepped, each, started) for each in begun])
        for piece in self._pieces(grads):
            index, is_row = piece[0].parameter, piece[0].grad.rows is not None
            # A repeated row sees the state that it has just made.
            names = {index: list(self.state[index])} if is_row else started
            reduced |= self._write(piece, *self._stepped(piece, names, knowing()))
        for state in self.state if rule.totals_span_parameters else (self.state[i] for i in grads):
            state |= {name: Range(*map(np.array, known)) for name, known in reduced.items()}

    def _pieces(self, grads: dict[int, Gradient]) -> list[_Piece]:
        pieces = [
            [_Span(index, grad, *visit)]
            for index, grad in grads.items()
            for visit in _visits(grad, self.params[index].value.size, self.rule.needs.shapes)
        ]
        are_joined = len(grads) > 1 and not self.rule.totals_span_parameters
        return [[span for [span] in pieces]] if are_joined else pieces

    def _stepped(
        self, piece: _Piece, started: dict[int, list[str]], ar: Any
    ) -> tuple[Cell, Stepped[Enclosure]]:
        first = piece[0].parameter
        shape = self.case.params[first].values.shape if self.rule.needs.shapes else (-1,)

        def joined(parts: Iterable[Array]) -> Array:
            return np.concatenate(list(parts)).reshape(shape)

        def read(ranges: Iterable[Range]) -> Enclosure:
            cut = (
                [x[span.cells] for x in known] for span, known in zip(piece, ranges, strict=True)
            )
            return self.ar.within(Range(*map(joined, zip(*cut, strict=True))))

        def read_state(name: str) -> Enclosure:
            if self.rule.state.get(name) == "reduced":
                return self.ar.within(self.state[first][name])
            return read(self.state[span.parameter][name] for span in piece)

        g = h = self.ar.cells(joined(s.grad.values.reshape(-1)[s.source] for s in piece))
        if piece[0].grad.previous is not None:
            h = self.ar.cells(
                joined(np.ravel(np.asarray(s.grad.previous))[s.source] for s in piece)
            )
        p = read(self.params[span.parameter] for span in piece)
        state = {name: read_state(name) for name in started[first]}
        cell = Cell(p, g, h, state, self.counts[first], self.clock)
        options = self.lifted[min(self.group_of[first], len(self.lifted) - 1)]
        return cell, (self.fault.update or self.rule.update)(ar, options, cell)

    def _write(self, piece: _Piece, cell: Cell, stepped: Stepped[Enclosure]) -> dict[str, Range]:
        """Gives the reduced state, which is written only once every piece has read the old."""

        def parts(values: Cells) -> Iterator[tuple[_Span, Array]]:
            cells, start = np.broadcast_to(values, np.shape(cell.p.value)).reshape(-1), 0
            for span in piece:
                end = start + self.poisoned[span.parameter][span.cells].size
                yield span, cells[start:end]
                start = end

        def write(result: Enclosure, target_of: Callable[[_Span], Range]) -> None:
            for field, values in enumerate(result.stored()):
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
        write(stepped.param, lambda span: self.params[span.parameter])
        if stepped.grad is not None:
            write(stepped.grad, gradient_of)
        reduced = {}
        for name, result in stepped.state.items():
            if self.rule.state.get(name) == "reduced":
                reduced[name] = Range(*np.broadcast_arrays(*result.stored()))
            elif result is not cell.state.get(name):
                write(result, partial(state_of, name))
        return reduced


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
