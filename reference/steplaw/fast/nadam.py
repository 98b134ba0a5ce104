"""PyTorch's NAdam (spec/nadam.md)."""

import math
from functools import partial

import numpy as np

from steplaw.fast.adam import moments
from steplaw.fast.batches import Batched
from steplaw.fast.decay import loss_gradient, shrink_after, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.fast.rounding import narrowed
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class NAdam(signatures.NAdam, Batched):
    """PyTorch's NAdam."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        if slot.array.size:
            o = self._with_choices(options)
            step = partial(_step, o, slot.steps, *_scheduled(o, slot))
            self._sweep(step, slot, grad, exp_avg=0.0, exp_avg_sq=0.0)


@np.errstate(all="ignore")
def _scheduled(o: Options, slot: Slot) -> tuple[float, float]:
    """Advances `mu_product`, and returns the rates of the gradient and of the momentum."""
    beta1, t, schedule, dtype = o["betas"][0], slot.steps, o["chosen"]["schedule"], slot.array.dtype
    if schedule == "rising":
        mu, mu_next = (
            beta1 * (1 - math.pow(0.96, n * o["momentum_decay"]) / 2) for n in (t, t + 1)
        )
        before = slot.state.get("mu_product", np.ones((), dtype))
        slot.state["mu_product"] = np.array(before * narrowed(mu, dtype))
        product = float(slot.state["mu_product"])
        product_next = product * mu_next
    else:
        mu = mu_next = beta1
        product = math.pow(beta1, t)
        product_next = math.pow(beta1, t + 1) if schedule == "constant" else product
    # The product may have rounded to 1, and Python would refuse to divide by zero.
    rates = np.divide([o["lr"] * (1 - mu), o["lr"] * mu_next], [1 - product, 1 - product_next])
    return float(rates[0]), float(rates[1])


def _step(
    o: Options,
    t: int,
    gradient_rate: float,
    momentum_rate: float,
    k: Kernels,
    p: Array,
    g: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
) -> None:
    move, denominator = k.spare
    g = loss_gradient(o, k, p, g)
    m, v = moments(o, k, g, exp_avg, exp_avg_sq)
    k.divide(v, 1 - math.pow(o["betas"][1], t), out=denominator)
    k.add(k.sqrt(denominator, out=denominator), o["eps"], out=denominator)
    shrink_before(o, k, p)
    for rate, term in ((gradient_rate, g), (momentum_rate, m)):
        k.subtract(p, k.divide(k.multiply(rate, term, out=move), denominator, out=move), out=p)
    shrink_after(o, k, p)
