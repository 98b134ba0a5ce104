"""PyTorch's Adadelta (spec/adadelta.md)."""

from functools import partial

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Adadelta(signatures.Adadelta, Batched):
    """PyTorch's Adadelta."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, self._with_choices(options))
        self._sweep(step, slot, grad, square_avg=0.0, acc_delta=0.0)


def _step(o: Options, k: Kernels, p: Array, g: Array, square_avg: Array, acc_delta: Array) -> None:
    rho, delta, other = o["rho"], k.spare[1], np.empty_like(p)
    g = loss_gradient(o, k, p, g)
    k.accumulate(rho, square_avg, k.multiply(1 - rho, g, out=other), g)
    k.sqrt(k.add(acc_delta, o["eps"], out=delta), out=delta)
    k.sqrt(k.add(square_avg, o["eps"], out=other), out=other)
    k.multiply(k.divide(delta, other, out=delta), g, out=delta)
    k.accumulate(rho, acc_delta, k.multiply(1 - rho, delta, out=other), delta)
    shrink_before(o, k, p)
    k.multiply_add(-o["lr"], delta, p, out=p)
    shrink_after(o, k, p)
