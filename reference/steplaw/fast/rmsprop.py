"""PyTorch's RMSprop (spec/rmsprop.md)."""

from functools import partial

import numpy as np

from steplaw.fast.adagrad import root_and_eps
from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class RMSprop(signatures.RMSprop, Batched):
    """PyTorch's RMSprop."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._sweep(
            partial(_step, self._with_choices(options)),
            slot,
            grad,
            square_avg=1.0 if self.definition.chosen["starts"] == "at-one" else 0.0,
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
    g = loss_gradient(o, k, p, g)
    v = k.accumulate(o["alpha"], square_avg, k.multiply(1 - o["alpha"], g, out=denominator), g)
    if grad_avg is not None:
        a = k.lerp(grad_avg, g, 1 - o["alpha"])
        v = k.multiply_add(np.negative(a, out=denominator), a, v, out=denominator)
    root_and_eps(o, k, v, denominator)
    shrink_before(o, k, p)
    if momentum_buffer is None or o["chosen"]["lr"] == "in-buffer":
        move = k.divide(k.multiply(o["lr"], g, out=move), denominator, out=move)
        if momentum_buffer is not None:
            b = k.multiply(o["momentum"], momentum_buffer, out=momentum_buffer)
            move = k.add(b, move, out=b)
        k.subtract(p, move, out=p)
    else:
        b = k.multiply(o["momentum"], momentum_buffer, out=momentum_buffer)
        k.add(b, k.divide(g, denominator, out=move), out=b)
        k.multiply_add(-o["lr"], b, p, out=p)
    shrink_after(o, k, p)
