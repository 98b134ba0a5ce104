"""What the fast optimizers share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from steplaw.fast.blocks import Sweeper
from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Optimizer, Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array
from steplaw.numbers.precision import UNDECLARED, Contract, Precision
from steplaw.rules import BUILT_IN


@dataclass
class Batch(Slot):
    """Stands for slots that are alike, so that they take one step. It has the first one's state."""

    slots: list[Slot] = field(default_factory=list)
    grads: list[Array] = field(default_factory=list)


class Blockwise(Optimizer):
    _rebuilt = Optimizer._rebuilt | {"_sweeper"}

    def _set_up(self, defaults: Options, profile: str, seed: int) -> None:
        super()._set_up(defaults, profile, seed)
        self._sweeper = Sweeper(self._profile)  # it may refuse, which a step must not

    def _contract(self, precision: Contract | None) -> Precision:
        if precision:
            raise ValueError(
                "steplaw.fast computes in each parameter's own format, and keeps no contract; "
                f"for precision=..., use steplaw.optim.{BUILT_IN[self.definition.page].class_name}"
            )
        return UNDECLARED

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
        slots = slot.slots if isinstance(slot, Batch) else [slot]
        used = {name: value for name, value in initial.items() if value is not None}
        for name, value in used.items():
            if name not in slot.state:
                with np.errstate(all="ignore"):
                    start = narrowed(value, slot.array.dtype)
                for each in slots:
                    each.state[name] = np.full_like(each.array, start)
        if isinstance(slot, Batch):
            state = {name: [each.state[name] for each in slots] for name in used}
            self._sweeper.run_many(step, [each.array for each in slots], slot.grads, state)
        else:
            self._sweeper.run(step, slot.array, grads, {name: slot.state[name] for name in used})


def zero_if(needed: float) -> float | None:
    """The initial value of state that only exists while an option is on."""
    return 0.0 if needed else None
