"""PyTorch's Adamax (spec/adamax.md)."""

import math
from functools import partial

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Adamax(signatures.Adamax, Batched):
    """PyTorch's Adamax."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, self._with_choices(options), slot.steps)
        self._sweep(step, slot, grad, exp_avg=0.0, exp_inf=0.0)


def _step(
    o: Options, t: int, k: Kernels, p: Array, g: Array, exp_avg: Array, exp_inf: Array
) -> None:
    (beta1, beta2), (move, size), chosen = o["betas"], k.spare, o["chosen"]
    g = loss_gradient(o, k, p, g)
    m = k.lerp(exp_avg, g, 1 - beta1)
    np.abs(g, out=size)
    if chosen["eps"] == "in-maximum":
        k.add(size, o["eps"], out=size)
    u = k.multiply(beta2, exp_inf, out=exp_inf)
    np.maximum(size, u, out=size)
    np.copyto(u, size, where=size != u)  # NumPy's maximum of +0 and -0 may be either
    denominator = k.add(u, o["eps"], out=size) if chosen["eps"] == "outside" else u
    weight = 1 - math.pow(beta1, t) if chosen["correction"] == "first" else 1.0
    k.multiply(o["lr"] / weight, m, out=move)
    shrink_before(o, k, p)
    k.subtract(p, k.divide(move, denominator, out=move), out=p)
    shrink_after(o, k, p)
