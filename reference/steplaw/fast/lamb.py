"""LAMB (spec/lamb.md)."""

import math
from functools import partial

import numpy as np

from steplaw.fast.adam import moments
from steplaw.fast.blocks import Sweeper
from steplaw.fast.blockwise import Blockwise
from steplaw.fast.decay import decay_kind, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.fast.norms import sums_of_squares
from steplaw.fast.rounding import narrowed
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Lamb(signatures.Lamb, Blockwise):
    """LAMB, as Optax defines it."""

    @np.errstate(all="ignore")
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        o, p, u = self._with_choices(options), slot.array, np.empty_like(slot.array)
        rate, correction = o["lr"], o["chosen"]["correction"]
        weights = [1 - math.pow(beta, slot.steps) for beta in o["betas"]]
        if correction == "in-rate":
            rate = rate * math.sqrt(weights[1]) / weights[0]
        direction = partial(_direction, o, weights if correction == "both" else [1.0, 1.0])
        self._sweep(direction, slot, grad, u, exp_avg=0.0, exp_avg_sq=0.0)
        ratio = _trust_ratio(o, self._sweeper, p, u)
        self._sweep(
            partial(_move, float(narrowed(rate, p.dtype) * narrowed(ratio, p.dtype))), slot, u
        )


def _direction(
    o: Options,
    weights: list[float],
    k: Kernels,
    p: Array,
    g: Array,
    u: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
) -> None:
    """Fills u, and applies a decoupled decay, which comes before the norms."""
    m, v = moments(o, k, g, exp_avg, exp_avg_sq)
    denominator = k.divide(v, weights[1], out=k.spare[1])
    k.add(k.sqrt(denominator, out=denominator), o["eps"], out=denominator)
    k.divide(k.divide(m, weights[0], out=u), denominator, out=u)
    if decay_kind(o) == "in-update":
        k.multiply_add(o["weight_decay"], p, u, out=u)
    shrink_before(o, k, p)


def _trust_ratio(o: Options, sweeper: Sweeper, p: Array, u: Array) -> float:
    trust = o["chosen"]["trust"]
    if trust == "with-decay" and not o["weight_decay"]:
        return 1.0
    p_norm, u_norm = np.sqrt(sums_of_squares(sweeper, [p], [u]))
    if p_norm == 0 or (u_norm == 0 and not np.isnan(p_norm)):
        return 1.0
    ratio = float(p_norm / u_norm)
    return float(np.clip(ratio, 0.01, 10)) if trust == "clamped" else ratio


def _move(step_size: float, k: Kernels, p: Array, u: Array) -> None:
    k.multiply_add(-step_size, u, p, out=p)
