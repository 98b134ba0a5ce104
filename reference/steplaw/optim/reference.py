"""The reference step of any rule, under any contract."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache

import numpy as np

from steplaw.interface.interrupts import undone_on_error
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.interface.steps import StepsTogether, TakesRows, WritesGradients
from steplaw.numbers.arrays import Array, Dtype, Tensor, as_array, as_matching, dtype_of, format_of
from steplaw.numbers.precision import Contract, Precision
from steplaw.optim.runner import Piece, Runner
from steplaw.optim.stores import HIDDEN, Store, cast
from steplaw.rules.rule import Rule


class Reference(Runner):
    _rebuilt = Runner._rebuilt | {"_grad_scale"}
    _grad_scale: float | None = None

    def _contract(self, precision: Contract | Precision | None) -> Precision:
        return precision if isinstance(precision, Precision) else super()._contract(precision)

    def _whole(self, *overwritten: Tensor) -> AbstractContextManager[None]:
        """A step on the soft-float can take minutes, so Ctrl-C undoes it and does not wait."""
        gradients = [Slot(each, as_array(each, "a gradient")) for each in overwritten]
        slots = [*self._listing, *gradients]
        before = [(slot, as_array(slot.tensor, "a parameter").copy()) for slot in slots]
        counts_and_states = [(slot.steps, slot.copy_of_state()) for slot in slots]

        def undo() -> None:
            for (slot, cells), (steps, state) in zip(before, counts_and_states, strict=True):
                slot.steps, slot.state = steps, state
                if slot.array is not slot.tensor:
                    slot.array = cells
                    slot.publish()
                elif slot.array.flags.writeable:
                    slot.array[...] = cells

        return undone_on_error(undo)

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._run([Piece(slot, ..., [grad], slot.steps, self._grad_scale)], options)

    def _store_of(self, slot: Slot) -> Store:
        return Store(self.definition, self._precision, slot)

    def _as_gradient(self, slot: Slot, grad: object, what: str) -> Array:
        fmt = self._precision.grad or format_of(slot.dtype)
        return as_matching(grad, dtype_of(fmt), slot.shape, what)

    def _working_dtype(self, slot: Slot) -> Dtype:
        return dtype_of(self._store_of(slot).working_format) if self._precision else slot.dtype

    def _state_dtype(self, slot: Slot, name: str) -> Dtype:
        return dtype_of(self._store_of(slot).format_of_state(name))

    def _state_like_param(self) -> tuple[str, ...]:
        hidden = HIDDEN.get(self._precision.update or "")
        return (*self.cell_state, hidden) if hidden else self.cell_state

    @np.errstate(all="ignore")
    def _run(self, pieces: list[Piece], options: Options) -> dict[str, Array]:
        """Gives the new reduced state."""
        if not self._precision and not pieces[0].grad_scale:
            return self._run_in_one_format(pieces, options)
        stores = {id(piece.slot): self._store_of(piece.slot) for piece in pieces}
        slots = {key: store.widened() for key, store in stores.items()}
        working = format_of(next(iter(slots.values())).dtype)

        def widened(piece: Piece) -> Piece:
            grads = [cast(g.astype(float) / (piece.grad_scale or 1), working) for g in piece.grads]
            return replace(piece, slot=slots[id(piece.slot)], grads=grads)

        wide = list(map(widened, pieces))
        reduced = self._run_in_one_format(wide, options)
        if (writes := self.definition.writes_gradients) and writes(options):
            pieces[0].grads[0][...] = cast(wide[0].grads[0], format_of(pieces[0].grads[0].dtype))
        places = {id(slot): place for place, slot in enumerate(self._listing)}
        for key, store in stores.items():
            store.store(slots[key], np.random.default_rng([self._seed, places[key], pieces[0].t]))
        return {name: store.stored_state(name, each) for name, each in reduced.items()}


class OneByOne(Reference):
    """For a rule that steps each parameter alone, and only reads its gradient."""

    def step(
        self,
        grads: Sequence[Tensor | None],
        grad_scale: float | None = None,
        found_inf: bool = False,
    ) -> None:
        """Takes one gradient for each parameter, in order. None skips the parameter.

        The gradients are divided by `grad_scale`. With `found_inf`, nothing changes.
        """
        if grad_scale is not None and not 0 < grad_scale < math.inf:
            raise ValueError(f"grad_scale must be a number above zero, not {grad_scale}")
        if not found_inf:
            self._grad_scale = grad_scale
            super().step(grads)


class RowByRow(TakesRows, OneByOne):
    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None:
        listed = enumerate(rows.tolist())
        self._run(
            [Piece(slot, (row, ...), [grad[n, ...]], slot.steps) for n, row in listed], options
        )


class AllTogether(StepsTogether, Reference):
    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        count = 2 if self.definition.takes_two_gradients else 1
        pieces = [Piece(slot, ..., grads[:count], slot.steps + 1) for slot, *grads in admitted]
        if not self.definition.uses.joint_totals:
            for piece in pieces:
                self._run([piece], options)
            return
        shared = self._run(pieces, options)
        for slot in self._listing:
            slot.state |= {name: each.copy() for name, each in shared.items()}


class _OfAnyRule(Reference):
    """Its options are known only at run time."""

    def configure(self, *, group: int | None = None, **options: object) -> None:
        self._configure(group, options)

    def add_group(self, params: Iterable[Tensor], **options: object) -> None:
        self._add_group(params, options)


@cache
def reference_class(rule: Rule) -> type[Reference]:
    kind: type[Reference | WritesGradients] = OneByOne
    if not rule.takes_groups:
        kind = AllTogether
    elif rule.takes_sparse:
        kind = RowByRow
    elif rule.writes_gradients:
        kind = WritesGradients
    base: type[Reference] = type("Reference", (kind, _OfAnyRule), {})
    return base._for_rule(rule, rule.class_name or "Reference")
