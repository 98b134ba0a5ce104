"""Finds the parameters that take the same step, so that it is worked out once for them all."""

from dataclasses import dataclass

import numpy as np

from steplaw.fast.blocks import are_apart
from steplaw.fast.blockwise import Batch, Blockwise
from steplaw.interface.optimizer import Admitted, Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array, Tensor


@dataclass(slots=True)
class _Run:
    options: Options
    kind: tuple[object, ...]  # all else that a step depends on, apart from the cells
    slots: list[Slot]
    grads: list[Array]


class Batched(Blockwise):
    """For a rule that treats every cell alone, and only reads its gradient.

    Nothing here calls a function for each array: that would cost more than a small one's step.
    """

    def _step_each(self, admitted: list[Admitted]) -> None:
        if len(self._listing) == 1 or len(self._by_identity) < len(self._listing):
            super()._step_each(admitted)  # a parameter that is listed twice takes two steps
            return
        for run in _merged(self._counted_in_runs(admitted)):
            self._step_together(run)
        for slot, _, _ in admitted:
            if slot.array is not slot.tensor:
                slot.publish()

    def _with_gradients(self, listed: list[tuple[int, Slot, Tensor, Options]]) -> list[Admitted]:
        matching = [
            (slot, grad, options)
            for _, slot, grad, options in listed
            if type(grad) is np.ndarray and grad.dtype is slot.dtype and grad.shape == slot.shape
        ]
        return matching if len(matching) == len(listed) else super()._with_gradients(listed)

    def _counted_in_runs(self, admitted: list[Admitted]) -> list[_Run]:
        """Counts the step of each, and puts neighbours together where they are alike."""
        runs: list[_Run] = []
        last, small = None, self.tensor_state
        for slot, grad, options in admitted:
            slot.steps += 1
            array, state = slot.array, slot.state
            if not array.size:
                continue
            kind: tuple[object, ...] = (slot.dtype, slot.steps, *state)
            for name in small:
                kind += (name in state and state[name].tobytes(),)
            if last is None or options is not last.options or kind != last.kind:
                runs.append(last := _Run(options, kind, [], []))
            last.slots.append(slot)
            last.grads.append(grad)
        return runs

    def _step_together(self, run: _Run) -> None:
        first, slots, grads = run.slots[0], run.slots, run.grads
        if len(slots) > 1:
            first = Batch(first.tensor, first.array, first.state, first.steps, slots, grads)
        self._update(first, grads[0], run.options)
        for name in first.state.keys() & self.tensor_state:
            for slot in slots[1:]:
                slot.state[name] = first.state[name].copy()


def _merged(runs: list[_Run]) -> list[_Run]:
    """Puts runs that are alike together too, if their order cannot matter."""
    merged: dict[object, _Run] = {}
    for run in runs:
        same_options = tuple(map(id, run.options.values()))  # equality would take -0.0 for 0.0
        whole = merged.setdefault((same_options, run.kind), _Run(run.options, run.kind, [], []))
        whole.slots += run.slots
        whole.grads += run.grads
    if len(merged) < len(runs) and are_apart(
        [slot.array for run in runs for slot in run.slots], [g for run in runs for g in run.grads]
    ):
        return list(merged.values())
    return runs
