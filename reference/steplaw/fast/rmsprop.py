"""PyTorch's RMSprop (spec/rmsprop.md)."""

from functools import partial

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.kernels import Kernels
from steplaw.interface import adaptive
from steplaw.interface.optimizer import Options, Slot
from steplaw.interface.tensors import Array


class RMSprop(adaptive.RMSprop, Batched):
    """PyTorch's RMSprop."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._sweep(
            partial(_step, options),
            slot,
            grad,
            square_avg=0.0,
            grad_avg=zero_if(options["centered"]),
            momentum_buffer=zero_if(options["momentum"]),
        )


def _step(
    o: Options,
    k: Kernels,
    p: Array,
    g: Array,
    square_avg: Array,
    grad_avg: Array | None = None,
    momentum_buffer: Array | None = None,
) -> None:
    move, denominator = k.spare
    g = k.loss_gradient(p, g, o["weight_decay"], o["maximize"])
    v = k.accumulate(o["alpha"], square_avg, k.multiply(1 - o["alpha"], g, out=denominator), g)
    if grad_avg is not None:
        a = k.lerp(grad_avg, g, 1 - o["alpha"])
        v = k.multiply_add(np.negative(a, out=denominator), a, v, out=denominator)
    k.add(k.sqrt(v, out=denominator), o["eps"], out=denominator)
    if momentum_buffer is None:
        k.subtract(p, k.divide(k.multiply(o["lr"], g, out=move), denominator, out=move), out=p)
    else:
        b = k.multiply(o["momentum"], momentum_buffer, out=momentum_buffer)
        k.add(b, k.divide(g, denominator, out=move), out=b)
        k.multiply_add(-o["lr"], b, p, out=p)
