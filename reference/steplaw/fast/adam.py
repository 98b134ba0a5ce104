"""PyTorch's Adam and AdamW (spec/adam.md, spec/adamw.md)."""

import math
from functools import partial

import numpy as np

from steplaw.fast.batches import Batched
from steplaw.fast.blockwise import zero_if
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class _AdamFamily(Batched):
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        step = partial(_step, self._with_choices(options), slot.steps)
        largest = zero_if(options["amsgrad"])
        self._sweep(step, slot, grad, exp_avg=0.0, exp_avg_sq=0.0, max_exp_avg_sq=largest)


class Adam(signatures.Adam, _AdamFamily):
    """PyTorch's Adam."""


class AdamW(signatures.AdamW, _AdamFamily):
    """PyTorch's AdamW."""


def _step(
    o: Options,
    t: int,
    k: Kernels,
    p: Array,
    g: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    max_exp_avg_sq: Array | None = None,
) -> None:
    (beta1, beta2), (move, denominator) = o["betas"], k.spare
    g = loss_gradient(o, k, p, g)
    m, v = moments(o, k, g, exp_avg, exp_avg_sq)
    chosen = o["chosen"]
    weight1 = 1.0 if chosen["correction"] in ("none", "second") else 1 - math.pow(beta1, t)
    weight2 = 1.0 if chosen["correction"] in ("none", "first") else 1 - math.pow(beta2, t)
    if max_exp_avg_sq is not None:
        if chosen["amsgrad"] == "corrected":
            v, weight2 = k.divide(v, weight2, out=denominator), 1.0
        v = np.maximum(max_exp_avg_sq, v, out=max_exp_avg_sq)
    match chosen["eps"]:
        case "outside":
            k.divide(k.sqrt(v, out=denominator), math.sqrt(weight2), out=denominator)
            k.add(denominator, o["eps"], out=denominator)
        case "inside-root":
            k.add(k.divide(v, weight2, out=denominator), o["eps"], out=denominator)
            k.sqrt(denominator, out=denominator)
        case "before-correction":
            k.add(k.sqrt(v, out=denominator), o["eps"], out=denominator)
            k.divide(denominator, math.sqrt(weight2), out=denominator)
    k.multiply(o["lr"] / weight1, m, out=move)
    shrink_before(o, k, p)
    k.subtract(p, k.divide(move, denominator, out=move), out=p)
    shrink_after(o, k, p)


def moments(o: Options, k: Kernels, g: Array, m: Array, v: Array) -> tuple[Array, Array]:
    """Advances both averages in place, through the second spare block."""
    beta1, beta2 = o["betas"]
    k.lerp(m, g, 1 - beta1)
    return m, k.accumulate(beta2, v, k.multiply(1 - beta2, g, out=k.spare[1]), g)
