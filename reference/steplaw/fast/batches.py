"""Steps small tensors together, since a NumPy call costs as much as a few thousand cells."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from steplaw.fast.blocks import block_cells
from steplaw.fast.blockwise import Blockwise
from steplaw.interface.optimizer import Options, Slot
from steplaw.numbers.arrays import Array, Tensor

SMALL_CELLS = 1 << 12  # above this, copying in and out costs more than the calls that it saves
FEWEST_TOGETHER = 3


class Batched(Blockwise):
    """For a rule that treats every cell alone, and only reads its gradient."""

    def step(self, grads: Sequence[Tensor | None]) -> None:
        """Takes one gradient for each parameter, in order. None skips the parameter."""
        admitted = self._admit(grads)
        any_order = _apart([slot.array for slot, _, _ in admitted], [g for _, g, _ in admitted])
        alike = defaultdict(list)
        for entry in admitted:
            slot, _, options = entry
            if any_order and 0 < slot.array.size <= SMALL_CELLS:
                same_options = tuple(map(id, options.values()))  # equality would take -0.0 for 0.0
                alike[same_options, slot.array.dtype, slot.steps, *slot.state].append(entry)
            else:
                self._step_alone(*entry)
        for entries in alike.values():
            largest = max(slot.array.size for slot, _, _ in entries)
            count = max(1, block_cells(entries[0][0].array) // largest)
            for start in range(0, len(entries), count):
                self._step_together(entries[start : start + count])

    def _step_alone(self, slot: Slot, grad: Array, options: Options) -> None:
        slot.steps += 1
        self._update(slot, grad, options)
        self._publish(slot)

    def _step_together(self, entries: list[tuple[Slot, Array, Options]]) -> None:
        if len(entries) < FEWEST_TOGETHER:
            for entry in entries:
                self._step_alone(*entry)
            return
        slots, grads, options = zip(*entries, strict=True)
        cells = _joined([slot.array for slot in slots])
        state = {name: _joined([slot.state[name] for slot in slots]) for name in slots[0].state}
        whole = Slot(cells, cells, state, slots[0].steps)
        self._step_alone(whole, _joined(grads), options[0])
        for slot, end in zip(slots, accumulate(slot.array.size for slot in slots), strict=True):
            part, shape = slice(end - slot.array.size, end), slot.array.shape
            slot.array[...] = cells[part].reshape(shape)
            for name, values in state.items():
                slot.state[name] = values[part].reshape(shape).copy()
            slot.steps += 1
            self._publish(slot)


def _apart(params: list[Array], grads: list[Array]) -> bool:
    """Whether no parameter can share memory with another, or with a gradient."""
    distinct = set(map(id, params))
    return (
        len(distinct) == len(params)
        and distinct.isdisjoint(map(id, grads))
        and all(each.flags.owndata for each in params + grads)
    )


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])
