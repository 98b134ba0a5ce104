"""The two reference STORMs, whose step size depends on the whole gradient."""

from functools import partial

import numpy as np

from steplaw.interface import storm as interface
from steplaw.interface.optimizer import Options, Slot
from steplaw.interface.tensors import Array
from steplaw.numbers.rounded import Float, RoundedArithmetic
from steplaw.optim.cells import arithmetic_for, read, step_cells
from steplaw.rules import storm, storm_caffe2
from steplaw.rules.common import lift


class Caffe2Storm(interface.Caffe2Storm):
    """Caffe2's Storm (`step`) and SparseStorm (`step_sparse`). A negative lr descends."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        ar = arithmetic_for(slot.array, self._profile)
        self._move(ar, self._schedule(ar, slot, grad, options), slot.array, slot.state, grad)

    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None:
        ar = arithmetic_for(slot.array, self._profile)
        schedule = self._schedule(ar, slot, grad, options)
        moment = slot.state["moment"]
        for row, grad_row in zip(rows.tolist(), grad, strict=True):
            state = {"moment": moment[row, ...]}
            self._move(ar, schedule, slot.array[row, ...], state, np.asarray(grad_row))
            moment[row] = state["moment"]

    def _schedule(
        self, ar: RoundedArithmetic, slot: Slot, grad: Array, options: Options
    ) -> storm_caffe2.Schedule[Float]:
        initial: float = options["grad_sq_init"]
        before = ar.cell(float(slot.state.get("grad_sq_sum", initial)))
        o = lift(storm_caffe2.Options, options, ar.scalar)
        schedule = storm_caffe2.schedule(ar, o, before, read(ar, grad))
        slot.state["grad_sq_sum"] = np.array(schedule.grad_sq_sum.value).astype(slot.array.dtype)
        if "moment" not in slot.state:
            slot.state["moment"] = np.zeros(slot.array.shape, slot.array.dtype)
        return schedule

    def _move(
        self,
        ar: RoundedArithmetic,
        schedule: storm_caffe2.Schedule[Float],
        param: Array,
        state: dict[str, Array],
        grad: Array,
    ) -> None:
        step = partial(storm_caffe2.step, ar, schedule)
        step_cells(ar, step, param, [grad], state, self.cell_state)


class Storm(interface.Storm):
    """STORM as published, with two gradients a step."""

    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        first = admitted[0][0]
        ar = arithmetic_for(first.array, self._profile)
        before = ar.cell(float(first.state.get("grad_sq_sum", 0.0)))
        cells = [g for _, grad, _ in admitted for g in read(ar, grad)]
        schedule = storm.schedule(ar, lift(storm.Options, options, ar.scalar), before, cells)
        step = partial(storm.step, ar, schedule)
        for slot, grad, previous in admitted:
            step_cells(ar, step, slot.array, [grad, previous], slot.state, self.cell_state)
        for slot in self._slots():
            slot.state["grad_sq_sum"] = np.array(schedule.grad_sq_sum.value, slot.array.dtype)
