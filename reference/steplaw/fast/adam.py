"""PyTorch's Adam and AdamW (spec/adam.md, spec/adamw.md)."""

import math
from functools import partial
from typing import ClassVar

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.kernels import Kernels
from steplaw.interface import adaptive
from steplaw.interface.optimizer import Options, Slot
from steplaw.interface.tensors import Array


class _AdamFamily(Batched):
    _decouples_decay: ClassVar[bool]

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, options, self._decouples_decay, slot.steps)
        largest = zero_if(options["amsgrad"])
        self._sweep(step, slot, grad, exp_avg=0.0, exp_avg_sq=0.0, max_exp_avg_sq=largest)


class Adam(adaptive.Adam, _AdamFamily):
    """PyTorch's Adam."""

    _decouples_decay = False


class AdamW(adaptive.AdamW, _AdamFamily):
    """PyTorch's AdamW."""

    _decouples_decay = True


def _step(
    o: Options,
    decoupled: bool,
    t: int,
    k: Kernels,
    p: Array,
    g: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    max_exp_avg_sq: Array | None = None,
) -> None:
    (beta1, beta2), (move, denominator) = o["betas"], k.spare
    g = k.loss_gradient(p, g, 0.0 if decoupled else o["weight_decay"], o["maximize"])
    m = k.lerp(exp_avg, g, 1 - beta1)
    v = k.accumulate(beta2, exp_avg_sq, k.multiply(1 - beta2, g, out=denominator), g)
    if max_exp_avg_sq is not None:
        v = np.maximum(max_exp_avg_sq, v, out=max_exp_avg_sq)
    k.divide(k.sqrt(v, out=denominator), math.sqrt(1 - math.pow(beta2, t)), out=denominator)
    k.add(denominator, o["eps"], out=denominator)
    k.multiply(o["lr"] / (1 - math.pow(beta1, t)), m, out=move)
    if decoupled and o["weight_decay"]:
        k.multiply(p, 1 - o["lr"] * o["weight_decay"], out=p)
    k.subtract(p, k.divide(move, denominator, out=move), out=p)
