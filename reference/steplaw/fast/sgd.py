"""PyTorch's SGD (spec/sgd.md)."""

from functools import partial

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class SGD(signatures.SGD, Batched):
    """PyTorch's SGD.

    >>> import numpy as np
    >>> weights = np.zeros(2, np.float32)
    >>> SGD([weights], lr=1, momentum=0.5, nesterov=True).step([np.ones(2, np.float32)])
    >>> weights.tolist()
    [-1.5, -1.5]
    """

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, self._with_choices(options), "momentum_buffer" not in slot.state)
        self._sweep(step, slot, grad, momentum_buffer=zero_if(options["momentum"]))


def _step(
    o: Options, first: bool, k: Kernels, p: Array, g: Array, momentum_buffer: Array | None = None
) -> None:
    g = loss_gradient(o, k, p, g)
    shrink_before(o, k, p)
    if momentum_buffer is None:
        k.multiply_add(-o["lr"], g, p, out=p)
    elif o["chosen"]["lr"] == "in-buffer":
        scaled = k.multiply(o["lr"], g, out=k.spare[0])
        k.subtract(p, with_momentum(o, first, k, scaled, momentum_buffer), out=p)
    else:
        k.multiply_add(-o["lr"], with_momentum(o, first, k, g, momentum_buffer), p, out=p)
    shrink_after(o, k, p)


def with_momentum(o: Options, first: bool, k: Kernels, g: Array, buffer: Array) -> Array:
    """Advances the buffer. The direction returned is the buffer, or the second spare block."""
    chosen, weight = o["chosen"], 1.0 - o["dampening"]
    if chosen["momentum"] == "averages":
        weight *= 1.0 - o["momentum"]
    if first and chosen["first-step"] == "copied":
        buffer[...] = g
    else:
        k.accumulate(o["momentum"], buffer, weight, g)
    if not o["nesterov"]:
        return buffer
    if chosen["nesterov"] == "weighted":
        g = k.multiply(weight, g, out=k.spare[1])
    return k.multiply_add(o["momentum"], buffer, g, out=k.spare[1])
