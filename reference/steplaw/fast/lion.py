"""Lion (spec/lion.md)."""

from functools import partial

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Lion(signatures.Lion, Batched):
    """Lion, as its authors define it."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._sweep(partial(_step, self._with_choices(options)), slot, grad, exp_avg=0.0)


def _step(o: Options, k: Kernels, p: Array, g: Array, exp_avg: Array) -> None:
    (beta1, beta2), direction = o["betas"], k.spare[1]
    g = loss_gradient(o, k, p, g)
    direction[...] = exp_avg
    np.sign(k.accumulate(beta1, direction, 1 - beta1, g), out=direction)
    k.add(direction, 0.0, out=direction)  # in bfloat16, the sign of -0 is -0
    k.accumulate(beta2, exp_avg, 1 - beta2, g)
    shrink_before(o, k, p)
    k.multiply_add(-o["lr"], direction, p, out=p)
    shrink_after(o, k, p)
