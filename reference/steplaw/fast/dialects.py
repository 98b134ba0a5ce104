"""The SGDs of BendTorch, ExecuTorch and auto-diff (spec/sgd-dialects.md)."""

from functools import partial

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import Blockwise, zero_if
from steplaw.fast.kernels import Kernels
from steplaw.fast.sgd import with_momentum
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class TapeSGD(signatures.TapeSGD, Batched):
    """BendTorch's step, `p - lr * g`."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._sweep(partial(_add_scaled, -options["lr"]), slot, grad)


class AutodiffSGD(signatures.AutodiffSGD, Batched):
    """auto-diff's step, `p + lr * g`."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._sweep(partial(_add_scaled, options["lr"]), slot, grad)


def _add_scaled(scale: float, k: Kernels, p: Array, g: Array) -> None:
    k.multiply_add(scale, g, p, out=p)


class ExecuTorchSGD(signatures.ExecuTorchSGD, Blockwise):
    """ExecuTorch's step, which overwrites the caller's gradient."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(
            _executorch_step, self._with_choices(options), "momentum_buffer" not in slot.state
        )
        # The sweep would copy a gradient that interleaves with its parameter, and lose the writes.
        apart = grad.copy() if np.may_share_memory(grad, slot.array) else grad
        self._sweep(step, slot, apart, momentum_buffer=zero_if(options["momentum"]))
        if apart is not grad and self.overwrites_gradient(options):
            grad[...] = apart


def _executorch_step(
    o: Options, first: bool, k: Kernels, p: Array, g: Array, momentum_buffer: Array | None = None
) -> None:
    if o["weight_decay"]:
        k.multiply_add(o["weight_decay"], p, g, out=g)
    direction = g
    if momentum_buffer is not None:
        direction = with_momentum(o, first, k, g, momentum_buffer)
        if o["nesterov"]:
            g[...] = direction
    _add_scaled(-o["lr"], k, p, direction)
