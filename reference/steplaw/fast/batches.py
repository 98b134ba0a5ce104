"""Finds the parameters that take the same step, so that it is worked out once for them all."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from steplaw.fast.blockwise import Blockwise, Leader
from steplaw.fast.sweeps import are_apart
from steplaw.interface.optimizer import Options, Slot
from steplaw.numbers.arrays import Array, Tensor

Entry: TypeAlias = tuple[Slot, Array, Options]


class Batched(Blockwise):
    """For a rule that treats every cell alone, and only reads its gradient.

    Nothing here calls a function for each array: that would cost more than a small one's step.
    """

    def step(self, grads: Sequence[Tensor | None]) -> None:
        """Takes one gradient for each parameter, in order. None skips the parameter."""
        if len(self._listing) == 1 or len(self._by_identity) < len(self._listing):
            super().step(grads)  # a parameter that is listed twice takes two different steps
            return
        admitted = self._admit(grads)
        for slot, _, _ in admitted:
            slot.steps += 1
        stepped = [entry for entry in admitted if entry[0].array.size]
        for entries in self._alike(stepped):
            self._step_together(entries)
        for slot, _, _ in admitted:
            if slot.array is not slot.tensor:
                self._publish(slot)
        if stepped:
            self._share_state(stepped[0][0], self._slots())

    def _with_gradients(self, listed: list[tuple[int, Slot, Any, Options]]) -> list[Entry]:
        matching = [
            (slot, grad, options)
            for _, slot, grad, options in listed
            if type(grad) is np.ndarray
            and grad.dtype == slot.array.dtype
            and grad.shape == slot.array.shape
        ]
        return matching if len(matching) == len(listed) else super()._with_gradients(listed)

    def _alike(self, entries: list[Entry]) -> list[list[Entry]]:
        """Only neighbours are put together, unless the order cannot matter."""
        distinct = {id(options): options for _, _, options in entries}
        # By identity, since equality would take -0.0 for 0.0.
        same = {key: tuple(map(id, options.values())) for key, options in distinct.items()}
        keys: list[Any] = [(same[id(o)], s.array.dtype, s.steps, *s.state) for s, _, o in entries]
        for name in self.tensor_state:
            values = [name in s.state and s.state[name].tobytes() for s, _, _ in entries]
            keys = list(zip(keys, values, strict=True))
        runs, start = [], 0
        for key, equal in groupby(keys):
            runs.append((key, entries[start : (start := start + len(list(equal)))]))
        if len(dict(runs)) == len(runs) or not are_apart(
            [slot.array for slot, _, _ in entries], [grad for _, grad, _ in entries]
        ):
            return [run for _, run in runs]
        merged = defaultdict(list)
        for key, run in runs:
            merged[key] += run
        return list(merged.values())

    def _step_together(self, entries: list[Entry]) -> None:
        first, grad, options = entries[0]
        if len(entries) == 1:
            self._update(first, grad, options)
            return
        slots, grads = [slot for slot, _, _ in entries], [grad for _, grad, _ in entries]
        self._update(
            Leader(first.tensor, first.array, first.state, first.steps, slots, grads), grad, options
        )
        for name in first.state.keys() & self.tensor_state:
            for slot in slots[1:]:
                slot.state[name] = first.state[name].copy()
