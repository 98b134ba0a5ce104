"""PyTorch's AdaGrad (spec/adagrad.md)."""

from functools import partial

from steplaw.fast.batches import Batched
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Adagrad(signatures.Adagrad, Batched):
    """PyTorch's Adagrad."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, self._with_choices(options), slot.steps)
        self._sweep(step, slot, grad, sum=options["initial_accumulator_value"])


def _step(o: Options, t: int, k: Kernels, p: Array, g: Array, sum: Array) -> None:
    move, denominator = k.spare
    g = loss_gradient(o, k, p, g)
    k.multiply_add(g, g, sum, out=sum)
    root_and_eps(o, k, sum, denominator)
    k.multiply(o["lr"] / (1 + (t - 1) * o["lr_decay"]), g, out=move)
    shrink_before(o, k, p)
    k.subtract(p, k.divide(move, denominator, out=move), out=p)
    shrink_after(o, k, p)


def root_and_eps(o: Options, k: Kernels, x: Array, out: Array) -> None:
    if o["chosen"]["eps"] == "inside-root":
        k.sqrt(k.add(x, o["eps"], out=out), out=out)
    else:
        k.add(k.sqrt(x, out=out), o["eps"], out=out)
