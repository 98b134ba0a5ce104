"""The kinds of step that some rules have beside the usual one."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options, Slot
from steplaw.numbers.arrays import (
    Array,
    Tensor,
    as_array,
    as_parameter,
    checked_sparse,
    write_back,
)


def check_overwritable(grad: Tensor, param: Tensor, what: str) -> None:
    """Refuses a gradient that a step could not write to, or only by harming `param`."""
    if grad is param or np.shares_memory(as_parameter(grad, what), param):
        raise ValueError(f"{what} shares memory with its parameter, and this step overwrites both")
    array = np.asarray(grad)
    if _overlaps_itself(array):
        raise ValueError(f"{what} has cells that share memory, and this step overwrites each")


def _overlaps_itself(array: Array) -> bool:
    if array.flags.forc:
        return False
    addresses = np.tensordot(array.strides, np.indices(array.shape), 1)
    return bool(np.unique(addresses).size < array.size)


class WritesGradients(Optimizer):
    @classmethod
    def overwrites_gradient(cls, options: Options) -> bool:
        assert cls.definition.writes_gradients
        return cls.definition.writes_gradients(options)

    def step(self, grads: Sequence[Tensor | None]) -> None:
        admitted = self._admit(grads)
        given = [(index, grad) for index, grad in enumerate(grads) if grad is not None]
        for (index, tensor), (slot, _, options) in zip(given, admitted, strict=True):
            if self.overwrites_gradient(options):
                check_overwritable(tensor, slot.tensor, f"gradient {index}")
        for (_, tensor), (slot, _, options) in zip(given, admitted, strict=True):
            self._step_overwriting(slot, tensor, options)

    def _step_overwriting(self, slot: Slot, tensor: Tensor, options: Options) -> None:
        # Read only now, since the same gradient may have served an earlier parameter.
        grad = as_array(tensor, "gradient")
        slot.steps += 1
        self._update(slot, grad, options)
        self._publish(slot)
        if isinstance(tensor, list) and self.overwrites_gradient(options):
            write_back(tensor, grad)


class TakesRows(Optimizer):
    def step_sparse(self, grads: Sequence[tuple[Any, Tensor] | None]) -> None:
        """Takes `(row indices, a gradient row for each)` or None for each parameter."""
        admitted = []
        for index, slot, pair, options in self._listed(grads):
            what = f"gradient {index}"
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"{what} must be a pair of indices and rows")
            admitted.append((slot, *checked_sparse(slot.array, pair[0], pair[1], what), options))
        for slot, rows, grad, options in admitted:
            if rows.size:
                slot.steps += 1
                self._update_rows(slot, rows, grad, options)
                self._publish(slot)

    @abstractmethod
    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None: ...


class StepsTogether(Optimizer):
    """For a rule with totals over all parameters, or with two gradients: one format, one group."""

    def add_group(self, params: Any = None, **options: Any) -> None:
        if self._groups:
            raise ValueError(f"{self.rule} steps all parameters together, and has no groups")
        super().add_group(params, **options)
        if len({slot.array.dtype for slot in self._slots()}) > 1:
            raise ValueError(f"{self.rule} steps all parameters together, so they need one format")

    def step(
        self,
        grads: Sequence[Tensor | None],
        previous_grads: Sequence[Tensor | None] | None = None,
    ) -> None:
        """Takes one sample's gradients at the present and at the previous parameters.

        A parameter's first step has no previous point, and ignores `previous_grads`.
        """
        if previous_grads is not None and len(previous_grads) != len(grads):
            raise ValueError(f"{len(previous_grads)} previous gradients for {len(grads)} gradients")
        admitted = []
        for index, slot, given, _ in self._listed(grads):
            grad = previous = self._as_gradient(slot, given, f"gradient {index}")
            if previous_grads is not None and previous_grads[index] is not None:
                previous = self._as_gradient(
                    slot, previous_grads[index], f"previous gradient {index}"
                )
            elif slot.steps and slot.array.size and self.definition.takes_two_gradients:
                raise ValueError(f"parameter {index} needs its gradient at the previous point")
            admitted.append((slot, grad, previous))
        if admitted:
            self._update_all(admitted, self._groups[0].options)
        for slot, _, _ in admitted:
            slot.steps += 1
            self._publish(slot)

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        raise AssertionError("all parameters are updated together")

    @abstractmethod
    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        """Also leaves state that they share in every slot, those without a gradient included."""
