"""PyTorch's SGD (spec/sgd.md)."""

from functools import partial

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.kernels import Kernels
from steplaw.interface import sgd as interface
from steplaw.interface.optimizer import Options, Slot
from steplaw.interface.tensors import Array


class SGD(interface.SGD, Batched):
    """PyTorch's SGD.

    >>> import numpy as np
    >>> weights = np.zeros(2, np.float32)
    >>> SGD([weights], lr=1, momentum=0.5, nesterov=True).step([np.ones(2, np.float32)])
    >>> weights.tolist()
    [-1.5, -1.5]
    """

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, options, "momentum_buffer" not in slot.state)
        self._sweep(step, slot, grad, momentum_buffer=zero_if(options["momentum"]))


def _step(
    o: Options, first: bool, k: Kernels, p: Array, g: Array, momentum_buffer: Array | None = None
) -> None:
    g = k.loss_gradient(p, g, o["weight_decay"], o["maximize"])
    if momentum_buffer is not None:
        g = with_momentum(o, first, k, g, momentum_buffer)
    k.multiply_add(-o["lr"], g, p, out=p)


def with_momentum(o: Options, first: bool, k: Kernels, g: Array, buffer: Array) -> Array:
    """Advances the buffer. The direction returned is the buffer, or the second spare block."""
    if first:
        buffer[...] = g
    else:
        k.accumulate(o["momentum"], buffer, 1.0 - o["dampening"], g)
    return k.multiply_add(o["momentum"], buffer, g, out=k.spare[1]) if o["nesterov"] else buffer
