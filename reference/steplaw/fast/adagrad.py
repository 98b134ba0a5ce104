"""PyTorch's AdaGrad (spec/adagrad.md)."""

from functools import partial

from steplaw.fast.batches import Batched
from steplaw.fast.kernels import Kernels
from steplaw.interface import adaptive
from steplaw.interface.optimizer import Options, Slot
from steplaw.interface.tensors import Array


class Adagrad(adaptive.Adagrad, Batched):
    """PyTorch's Adagrad."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, options, slot.steps)
        self._sweep(step, slot, grad, sum=options["initial_accumulator_value"])


def _step(o: Options, t: int, k: Kernels, p: Array, g: Array, sum: Array) -> None:
    move, denominator = k.spare
    g = k.loss_gradient(p, g, o["weight_decay"], o["maximize"])
    k.multiply_add(g, g, sum, out=sum)
    k.add(k.sqrt(sum, out=denominator), o["eps"], out=denominator)
    k.multiply(o["lr"] / (1 + (t - 1) * o["lr_decay"]), g, out=move)
    k.subtract(p, k.divide(move, denominator, out=move), out=p)
