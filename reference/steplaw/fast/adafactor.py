"""PyTorch's Adafactor (spec/adafactor.md).

Where a floor wins over a cell, it is still an option, and stays in float64 until it meets one.
"""

import math

import numpy as np

from steplaw.fast.blockwise import Blockwise
from steplaw.fast.decay import decay_kind, loss_gradient, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.fast.norms import sum_along, sum_of_squares
from steplaw.fast.rounding import narrowed
from steplaw.interface.optimizer import Options, Slot
from steplaw.numbers.arrays import Array
from steplaw.rules import BUILT_IN


class Adafactor(Blockwise, rule=BUILT_IN["adafactor"]):
    """PyTorch's Adafactor."""

    @np.errstate(all="ignore")
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        if not (p := slot.array).size:
            return
        o, k = self._with_choices(self.definition.values_of(options)), self._kernels_for_whole(p)
        g = loss_gradient(o, k, p, grad)
        v = _second_moment(o, k, slot, g)
        root = np.sqrt(v)
        if o["chosen"]["eps"] == "floor":
            floor = np.float64(o["eps1"] * o["eps1"])
            root = np.where(v <= floor, narrowed(math.sqrt(floor), p.dtype), root)
        u = k.divide(g, root, out=k.spare[1])
        if decay_kind(o) == "before-rms":
            k.multiply(p, 1 - o["lr"] * o["weight_decay"], out=p)
        step_size, shrink = self._step_size(o, p, slot.steps)
        if decay_kind(o) == "by-step-size":
            k.multiply(p, shrink, out=p)
        shrink_before(o, k, p)
        clipping = np.maximum(self._rms(u) / narrowed(o["d"], p.dtype), np.ones((), p.dtype))
        k.multiply_add(-float(narrowed(step_size, p.dtype) / clipping), u, p, out=p)

    def _step_size(self, o: Options, p: Array, t: int) -> tuple[float, float]:
        """With the factor of a weight decay that follows it."""
        kind = o["chosen"]["rate"]
        rate = min(o["lr"], 1 / math.sqrt(t)) if kind == "relative" else o["lr"]
        if kind != "as-given":
            size = self._rms(p)
            if not float(size) < o["eps2"]:
                scaled = narrowed(rate, p.dtype) * size
                share = scaled * narrowed(o["weight_decay"], p.dtype)
                return float(scaled), float(np.ones((), p.dtype) - share)
            rate *= o["eps2"]
        return rate, 1 - rate * o["weight_decay"]

    def _rms(self, x: Array) -> Array:
        total = sum_of_squares(self._sweeper, x)
        return np.asarray(np.sqrt(total / narrowed(x.size, x.dtype)))


def _second_moment(o: Options, k: Kernels, slot: Slot, g: Array) -> Array:
    beta = 1 - math.pow(slot.steps, o["beta2_decay"])

    def averaged(name: str, new: Array) -> Array:
        if name not in slot.state:
            slot.state[name] = np.zeros(new.shape, new.dtype)
        k.fit(new.shape)
        k.lerp(slot.state[name], new, 1 - beta)
        k.fit(g.shape)
        return slot.state[name]

    square = k.multiply(g, g, out=k.spare[1])
    if o["chosen"]["eps"] == "added":
        k.add(square, o["eps1"], out=square)
    if not (axes := _factored_axes(o["chosen"]["factors"], g.shape)):
        return averaged("variance", square)
    rows = averaged("row_var", _mean(square, axes[1]))
    columns = averaged("col_var", _mean(square, axes[0]))
    mean = _mean(rows, axes[0])
    if o["chosen"]["eps"] == "floor":
        mean = np.where(mean <= np.float64(o["eps1"]), narrowed(o["eps1"], g.dtype), mean)
    return k.multiply(rows / mean, columns, out=square)


def _factored_axes(kind: str, shape: tuple[int, ...]) -> list[int]:
    """Two axes in order, or none."""
    axes = list(range(len(shape)))
    if kind == "largest-from-128":
        pairs, shortest = [sorted(np.argsort(shape, kind="stable")[-2:].tolist())], 128
    elif kind == "over-16":
        pairs, shortest = [axes[:2], axes[-2:]], 17
    else:
        pairs, shortest = [axes[-2:]], 1
    return next((pair for pair in pairs if sum(shape[n] >= shortest for n in pair) == 2), [])


def _mean(x: Array, axis: int) -> Array:
    return sum_along(x, axis) / narrowed(x.shape[axis], x.dtype)
