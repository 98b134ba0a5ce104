"""The kinds of step that some rules have beside the usual one."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import (
    Array,
    Tensor,
    as_array,
    as_parameter,
    checked_sparse,
    write_back,
)

Rows: TypeAlias = tuple[Sequence[int] | Array, Tensor]  # row indices, and a gradient row for each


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
        """Takes one gradient or None for each parameter, and may overwrite the gradients."""
        listed, overwritten = self._listed(grads), []
        self._with_gradients(listed)
        for index, slot, grad, options in listed:
            if self.overwrites_gradient(options):
                check_overwritable(grad, slot.tensor, f"gradient {index}")
                overwritten.append(grad)
        with self._whole(*overwritten):
            for _, slot, grad, options in listed:
                self._step_overwriting(slot, grad, options)

    def _step_overwriting(self, slot: Slot, tensor: Tensor, options: Options) -> None:
        # Read only now, since the same gradient may have served an earlier parameter.
        grad = as_array(tensor, "gradient")
        self._step_each([(slot, grad, options)])
        if isinstance(tensor, list) and self.overwrites_gradient(options):
            write_back(tensor, grad)


class TakesRows(Optimizer):
    def step_sparse(self, grads: Sequence[Rows | None]) -> None:
        """Takes `(row indices, a gradient row for each)` or None for each parameter."""
        admitted = []
        for index, slot, pair, options in self._listed(grads):
            what = f"gradient {index}"
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"{what} must be a pair of indices and rows")
            admitted.append((slot, *checked_sparse(slot.array, pair[0], pair[1], what), options))
        with self._whole():
            for slot, rows, grad, options in admitted:
                if rows.size:
                    slot.steps += 1
                    self._update_rows(slot, rows, grad, options)
                    slot.publish()

    @abstractmethod
    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None: ...


class StepsTogether(Optimizer):
    """For a rule with totals over all parameters, or with two gradients: one format, one group."""

    def _add_group(self, params: object, options: Options) -> None:
        if self._groups:
            raise ValueError(f"{self.rule} steps all parameters together, and has no groups")
        super()._add_group(params, options)
        if len({slot.dtype for slot in self._listing}) > 1:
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
        with self._whole():
            self._count_missed(grads)
            if admitted:
                self._update_all(admitted, self._groups[0].options)
            for slot, _, _ in admitted:
                slot.steps += 1
                slot.publish()

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        raise AssertionError("all parameters are updated together")

    @abstractmethod
    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        """Also leaves state that they share in every slot, those without a gradient included."""
