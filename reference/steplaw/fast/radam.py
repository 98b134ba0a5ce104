"""PyTorch's RAdam (spec/radam.md)."""

import math
from functools import partial

from steplaw.fast.adam import moments
from steplaw.fast.batches import Batched
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class RAdam(signatures.RAdam, Batched):
    """PyTorch's RAdam."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, self._with_choices(options), slot.steps)
        self._sweep(step, slot, grad, exp_avg=0.0, exp_avg_sq=0.0)


def _step(
    o: Options, t: int, k: Kernels, p: Array, g: Array, exp_avg: Array, exp_avg_sq: Array
) -> None:
    (beta1, beta2), (move, adaptive) = o["betas"], k.spare
    m, v = moments(o, k, loss_gradient(o, k, p, g), exp_avg, exp_avg_sq)
    k.multiply(k.divide(m, 1 - math.pow(beta1, t), out=move), o["lr"], out=move)
    faded, limit = math.pow(beta2, t), 2 / (1 - beta2) - 1
    if (rho := limit - 2 * t * faded / (1 - faded)) > 5:
        correction = math.sqrt(1 - faded)
        k.sqrt(v, out=adaptive)
        if o["chosen"]["eps"] == "outside":
            k.divide(adaptive, correction, out=adaptive)
        k.divide(1.0, k.add(adaptive, o["eps"], out=adaptive), out=adaptive)
        if o["chosen"]["eps"] == "before-correction":
            k.multiply(adaptive, correction, out=adaptive)
        rectifier = math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        k.multiply(k.multiply(move, adaptive, out=move), rectifier, out=move)
    shrink_before(o, k, p)
    k.subtract(p, move, out=p)
    shrink_after(o, k, p)
