"""The reference class of any rule, under any contract."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import new_class
from typing import Any, ClassVar

import numpy as np

from steplaw.interface.optimizer import Options, Params, Slot
from steplaw.interface.steps import StepsTogether, TakesRows, WritesGradients
from steplaw.numbers.arrays import Array, as_matching, dtype_of, format_of
from steplaw.numbers.precision import Precision
from steplaw.optim.runner import Part, Runner
from steplaw.optim.stores import HIDDEN, Store, cast
from steplaw.rules.rule import Rule


class Reference(Runner):
    """`precision` is a contract to keep, and `seed` that of its stochastic rounding."""

    _more_keywords: ClassVar[Mapping[str, Any]] = {"precision": None, "seed": 0}
    _grad_scale: float | None = None

    def _start(self, params: Params, profile: str, **options: Any) -> None:
        contract, self._seed = options.pop("precision"), options.pop("seed")
        super()._start(params, profile, **options)
        if not isinstance(contract, Precision):
            contract = Precision.of(contract, {format_of(s.array.dtype) for s in self._slots()})
        self._precision: Precision = contract
        if hidden := HIDDEN.get(self._precision.update or ""):
            self._hidden_state = (hidden,)

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._run([Part(slot, ..., [grad], slot.steps, self._grad_scale)], options)

    def _store_of(self, slot: Slot) -> Store:
        return Store(self.definition, self._precision, slot)

    def _as_gradient(self, slot: Slot, grad: object, what: str) -> Array:
        fmt = self._precision.grad or format_of(slot.array.dtype)
        return as_matching(grad, dtype_of(fmt), slot.array.shape, what)

    def _working_dtype(self, slot: Slot) -> np.dtype[Any]:
        return (
            dtype_of(self._store_of(slot).working_format) if self._precision else slot.array.dtype
        )

    def _state_dtype(self, slot: Slot, name: str) -> np.dtype[Any]:
        return dtype_of(self._store_of(slot).format_of_state(name))

    @np.errstate(all="ignore")
    def _run(self, parts: list[Part], options: Options) -> dict[str, Array]:
        """Gives the new reduced state."""
        if not self._precision and not parts[0].grad_scale:
            return self._run_in_one_format(parts, options)
        stores = {id(part.slot): self._store_of(part.slot) for part in parts}
        slots = {key: store.widened() for key, store in stores.items()}
        working = format_of(next(iter(slots.values())).array.dtype)

        def widened(part: Part) -> Part:
            grads = [cast(g.astype(float) / (part.grad_scale or 1), working) for g in part.grads]
            return replace(part, slot=slots[id(part.slot)], grads=grads)

        wide = list(map(widened, parts))
        reduced = self._run_in_one_format(wide, options)
        if (writes := self.definition.writes_gradients) and writes(options):
            parts[0].grads[0][...] = cast(wide[0].grads[0], format_of(parts[0].grads[0].dtype))
        places = {id(slot): place for place, slot in enumerate(self._slots())}
        for key, store in stores.items():
            store.store(slots[key], np.random.default_rng([self._seed, places[key], parts[0].t]))
        return {name: store.stored_state(name, each) for name, each in reduced.items()}


class _Scaling(Reference):
    def step(
        self, grads: Sequence[Any], grad_scale: float | None = None, found_inf: bool = False
    ) -> None:
        """Divides the gradients by `grad_scale`. With `found_inf`, it changes nothing."""
        if grad_scale is not None and not 0 < grad_scale < math.inf:
            raise ValueError(f"grad_scale must be a number above zero, not {grad_scale}")
        if not found_inf:
            self._grad_scale = grad_scale
            super().step(grads)


class _Rows(TakesRows, _Scaling):
    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None:
        listed = enumerate(rows.tolist())
        self._run(
            [Part(slot, (row, ...), [grad[n, ...]], slot.steps) for n, row in listed], options
        )


class _Together(StepsTogether, Reference):
    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        count = 2 if self.definition.takes_two_gradients else 1
        parts = [Part(slot, ..., grads[:count], slot.steps + 1) for slot, *grads in admitted]
        if not self.definition.totals_span_parameters:
            for part in parts:
                self._run([part], options)
            return
        shared = self._run(parts, options)
        for slot in self._slots():
            slot.state |= {name: each.copy() for name, each in shared.items()}


class _Writing(WritesGradients, Reference):
    pass


def reference_class(rule: Rule) -> type[Reference]:
    base: type[Reference] = _Scaling
    if not rule.takes_groups:
        base = _Together
    elif rule.takes_sparse:
        base = _Rows
    elif rule.writes_gradients:
        base = _Writing
    made = new_class(rule.class_name or "Reference", (base,), {"rule": rule})
    made.__doc__, made.__module__ = f"{rule.summary}.", "steplaw.optim"
    return made
