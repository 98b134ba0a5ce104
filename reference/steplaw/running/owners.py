"""Shows a partitioned trainer to the engine as an optimizer of one parameter."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.rules.regression import REGRESSION

[ACCUMULATOR], COUNTERS = REGRESSION.cell_state, REGRESSION.counters


class Owners:
    def __init__(
        self,
        build: Callable[..., Any],
        params: list[Array],
        inputs: Array,
        targets: Array,
        placement: list[list[int]],
        **options: object,
    ) -> None:
        [self._weights], self._placement = params, placement
        self._shares = [self._weights[held] for held in placement]
        self._trainer = build(
            list(self._shares),
            inputs=inputs.copy(),
            targets=targets.copy(),
            placement=[list(held) for held in placement],
            **options,
        )
        self._gather()

    def step(self, _: object) -> None:
        self._trainer.step()
        self._gather()

    def configure(self, **options: object) -> None:
        self._trainer.configure(**options)

    def save(self) -> object:
        return self._trainer.save()

    def load(self, saved: object) -> None:
        self._trainer.load(saved)
        self._gather()

    def state(self) -> list[dict[str, object]]:
        """The accumulators by coordinate, and each counter by owner."""
        shown = list(self._trainer.state())
        whole: dict[str, Any] = {n: [s[n] for s in shown if n in s] for n in COUNTERS}
        owners = [pair for pair in zip(self._placement, shown, strict=True) if pair[0]]
        if all(ACCUMULATOR in state for _, state in owners):
            whole[ACCUMULATOR] = np.empty(self._weights.size)
            for held, state in owners:
                whole[ACCUMULATOR][held] = state[ACCUMULATOR]
        return [whole]

    def _gather(self) -> None:
        for held, share in zip(self._placement, self._shares, strict=True):
            self._weights[held] = share
