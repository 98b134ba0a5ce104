"""What the fast optimizers share."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from steplaw.fast.blocks import Sweeper
from steplaw.fast.kernels import Kernels
from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Optimizer, Options, Slot
from steplaw.numbers.arrays import Array


class Blockwise(Optimizer):
    @cached_property
    def _sweeper(self) -> Sweeper:
        return Sweeper(self._profile)

    def _with_choices(self, options: Options) -> Options:
        return {**options, "chosen": self.definition.chosen}

    def _kernels_for_whole(self, param: Array) -> Kernels:
        """For a rule that cannot go block by block. This scratch is too large to keep."""
        kernels = Kernels(param.dtype, self._profile)
        kernels.fit(param.shape)
        return kernels

    def _sweep(
        self, step: Callable[..., object], slot: Slot, *grads: Array, **initial: float | None
    ) -> None:
        """Calls `step(kernels, p, *grads, **state)` on each block of one parameter.

        A keyword names a piece of state and the value that it starts from. None leaves it out.
        """
        if not slot.array.size:
            return
        state = {}
        for name, value in initial.items():
            if value is not None:
                if name not in slot.state:
                    with np.errstate(all="ignore"):
                        slot.state[name] = np.full_like(
                            slot.array, narrowed(value, slot.array.dtype)
                        )
                state[name] = slot.state[name]
        self._sweeper.run(step, slot.array, grads, state)


def zero_if(needed: float) -> float | None:
    """The initial value of state that only exists while an option is on."""
    return 0.0 if needed else None
