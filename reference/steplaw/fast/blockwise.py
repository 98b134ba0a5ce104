"""What the fast optimizers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from steplaw.fast.blocks import Sweeper
from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Optimizer, Options, Params, Slot
from steplaw.numbers.arrays import Array


@dataclass
class Leader(Slot):
    """Stands for slots that are alike, so that they take one step. It has the first one's state."""

    slots: list[Slot] = field(default_factory=list)
    grads: list[Array] = field(default_factory=list)


class Blockwise(Optimizer):
    def _start(self, params: Params, profile: str, **defaults: Any) -> None:
        super()._start(params, profile, **defaults)
        self._sweeper = Sweeper(self._profile)  # it may refuse, which a step must not

    @cached_property
    def _sweeper(self) -> Sweeper:
        """For an optimizer that was pickled before it had one."""
        return Sweeper(self._profile)

    def _with_choices(self, options: Options) -> Options:
        return {**options, "chosen": self.definition.chosen}

    def _sweep(
        self, step: Callable[..., object], slot: Slot, *grads: Array, **initial: float | None
    ) -> None:
        """Calls `step(kernels, p, *grads, **state)` on each block of one parameter.

        A keyword names a piece of state and the value that it starts from. None leaves it out.
        """
        if not slot.array.size:
            return
        slots = slot.slots if isinstance(slot, Leader) else [slot]
        used = {name: value for name, value in initial.items() if value is not None}
        for name, value in used.items():
            if name not in slot.state:
                with np.errstate(all="ignore"):
                    start = narrowed(value, slot.array.dtype)
                for each in slots:
                    each.state[name] = np.full_like(each.array, start)
        if isinstance(slot, Leader):
            state = {name: [each.state[name] for each in slots] for name in used}
            self._sweeper.run_many(step, [each.array for each in slots], slot.grads, state)
        else:
            self._sweeper.run(step, slot.array, grads, {name: slot.state[name] for name in used})


def zero_if(needed: float) -> float | None:
    """The initial value of state that only exists while an option is on."""
    return 0.0 if needed else None
