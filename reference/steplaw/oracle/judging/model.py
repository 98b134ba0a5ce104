"""Follows a case with the rule run on the error bound."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from steplaw.interface.tensors import Array
from steplaw.numbers.enclosure import Cells, Enclosure, EnclosureArithmetic, Range
from steplaw.numbers.half_enclosure import bound_for
from steplaw.oracle.case import Case, Configure, Frame, Gradient, Idle, Operation, Step, Values
from steplaw.oracle.rule import Cell, Fault, Rule
from steplaw.rules.common import lift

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


def bounded_options(rule: Rule, ar: EnclosureArithmetic, values: Values) -> Any:
    lifted = lift(rule.options_type, values, ar.scalar)
    rates = {o.name: ar.decay_rate(getattr(lifted, o.name)) for o in rule.options if o.decay_rate}
    return replace(lifted, **rates) if rates else lifted


def model_of(rule: Rule, case: Case, fault: Fault = NO_FAULT, flushes: bool = True) -> "Model":
    return (rule.model or Model)(rule, case, fault, flushes)


class Model:
    """What the parameters and the state may be, as flat ranges, after each operation."""

    def __init__(self, rule: Rule, case: Case, fault: Fault, flushes: bool) -> None:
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
        self.set_options(case.options)

    def set_options(self, options: Values) -> None:
        self.options = options
        self._values = self.fault.options(options)
        self.lifted = bounded_options(self.rule, self.ar, self._values)
        self.finite_options = bool(np.isfinite(list(options.values())).all())

    def follow(self, operation: Operation) -> None:
        self.poisoned, self.grads_left = {}, {}
        (self.fault.apply or Model.apply)(self, operation)

    def apply(self, operation: Operation) -> None:
        if isinstance(operation, Configure):
            self.set_options({**self.options, **operation.changes})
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
        pool = self.rule.pool
        together = [grads] if pool and pool.spans_parameters else [{i: grads[i]} for i in grads]
        for group in filter(None, together):
            shared, poisoned = self._pooled(group) if pool else (self.lifted, False)
            for position, grad in group.items():
                index = 0 if self.case.listed_twice else position
                self.counts[index] += count
                self._update(index, grad, shared, poisoned or not self.finite_options)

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
                    seen = self.ar.shown(flat(shown))._replace(may_overflow=known.may_overflow)
                    self.state[index][name] = select(seen.error < known.error, seen, known)

    def forget(self, names: Collection[str], counts: bool) -> None:
        for state in self.state:
            for name in names:
                state.pop(name, None)
        if counts:
            self.counts = [0] * len(self.counts)

    def expected_state(self, index: int) -> dict[str, Range]:
        return self.state[index] | dict.fromkeys(self.rule.counters, exactly(self.counts[index]))

    def _pooled(self, grads: dict[int, Gradient]) -> tuple[Any, bool]:
        pool = self.rule.pool
        assert pool is not None
        first = next(iter(grads))
        before = self.state[first].get(pool.state, exactly(pool.initial(self._values)))
        cells = [self.fault.pooled(grad).values.reshape(-1) for grad in grads.values()]
        blocks = (self.ar.cells(each[block]) for each in cells for block in _blocks(each.size))
        schedule = self.fault.schedule or pool.schedule
        shared = schedule(self.ar, self.lifted, self.ar.within(before), blocks)
        total = Range(*map(np.atleast_1d, getattr(shared, pool.state).stored()))
        for state in self.state if pool.spans_parameters else [self.state[first]]:
            state[pool.state] = total
        return shared, not all(np.isfinite(each).all() for each in cells)

    def _update(self, index: int, grad: Gradient, shared: Any, all_poisoned: bool) -> None:
        param, state = self.params[index], self.state[index]
        size = param.value.size
        pooled = self.rule.pool.state if self.rule.pool else None
        started = [name for name in state if name != pooled]
        values = grad.values.reshape(-1)
        previous = None if grad.previous is None else grad.previous.reshape(-1)
        poisoned = self.poisoned[index] = np.zeros(size, bool)
        for cells, source in _visits(grad, size):
            if grad.rows is not None:  # a repeated row sees the state that it has just made
                started = [name for name in state if name != pooled]
            p, g = self._read(param, cells), self.ar.cells(values[source])
            h = g if previous is None else self.ar.cells(previous[source])
            poisoned[cells] = all_poisoned | ~(np.isfinite(p.value) & np.isfinite(g.value))
            before = {name: self._read(state[name], cells) for name in started}
            cell = Cell(p, g, h, before, self.counts[index], self.clock)
            stepped = (self.fault.update or self.rule.update)(self.ar, shared, cell)
            writes = [(param, stepped.param)]
            for name, enclosure in stepped.state.items():
                if enclosure is not before.get(name):
                    if name not in state:
                        state[name] = exactly(np.zeros(size))
                    writes.append((state[name], enclosure))
            if stepped.grad is not None:
                left = self.grads_left.get(index) or exactly(values)
                self.grads_left[index] = left
                writes.append((left, stepped.grad))
            for target, result in [(target, enclosure.stored()) for target, enclosure in writes]:
                for array, part in zip(target, result, strict=True):
                    array[cells] = part

    def _read(self, known: Range, cells: slice) -> Enclosure:
        return self.ar.within(Range(*(array[cells].copy() for array in known)))


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, size, BLOCK))


def _visits(grad: Gradient, size: int) -> Iterator[tuple[slice, slice]]:
    """Cells of the parameter, with the cells of the gradient that update them, in order."""
    if grad.rows is None:
        yield from ((block, block) for block in _blocks(size))
        return
    width = grad.values.size // grad.rows.size
    for position, row in enumerate(grad.rows.reshape(-1).tolist()):
        yield slice(row * width, (row + 1) * width), slice(position * width, (position + 1) * width)
