"""PyTorch's Adafactor (spec/adafactor.md).

Where a floor wins over a cell, it is still an option, and stays in float64 until it meets one.
"""

import math
from functools import partial

import numpy as np

from steplaw.fast.blockwise import Blockwise
from steplaw.fast.decay import decay_kind, loss_gradient, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.fast.norms import sum_along, sums_of_squares
from steplaw.fast.rounding import narrowed
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Adafactor(signatures.Adafactor, Blockwise):
    """PyTorch's Adafactor."""

    @np.errstate(all="ignore")
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        if not (p := slot.array).size:
            return
        o, u = self._with_choices(self.definition.values_of(options)), np.empty_like(p)
        beta = 1 - math.pow(slot.steps, o["beta2_decay"])
        if axes := _factored_axes(o["chosen"]["factors"], p.shape):
            self._sweep(partial(_square, o), slot, grad, u)
            factors = (np.broadcast_to(x, p.shape) for x in self._factors(o, beta, slot, u, axes))
            self._sweep(partial(_factored_direction, o), slot, grad, u, *factors)
        else:
            self._sweep(partial(_full_direction, o, beta), slot, grad, u, variance=0.0)
        measured = [[u]] if o["chosen"]["rate"] == "as-given" else [[u], [p]]
        u_rms, *p_rms = np.sqrt(
            sums_of_squares(self._sweeper, *measured) / narrowed(p.size, p.dtype)
        )
        step_size, shrink = _step_size(o, slot.steps, *p_rms)
        clipping = np.maximum(u_rms / narrowed(o["d"], p.dtype), np.ones((), p.dtype))
        clipped = float(narrowed(step_size, p.dtype) / clipping)
        self._sweep(partial(_move, o, clipped, shrink), slot, u)

    def _factors(
        self, o: Options, beta: float, slot: Slot, square: Array, axes: list[int]
    ) -> tuple[Array, Array]:
        """Advances both averages. The product of the results is the second moment."""
        for name, axis in (("row_var", axes[1]), ("col_var", axes[0])):
            new = _mean(square, axis)
            if name not in slot.state:
                slot.state[name] = np.zeros(new.shape, new.dtype)
            self._sweeper.run(lambda k, x, y: k.lerp(x, y, 1 - beta), slot.state[name], [new], {})
        rows = slot.state["row_var"]
        mean = _mean(rows, axes[0])
        if o["chosen"]["eps"] == "floor":
            mean = np.where(mean <= np.float64(o["eps1"]), narrowed(o["eps1"], mean.dtype), mean)
        return rows / mean, slot.state["col_var"]


def _square(o: Options, k: Kernels, p: Array, g: Array, square: Array) -> Array:
    """Fills `square`, and returns the gradient of the loss."""
    g = loss_gradient(o, k, p, g)
    k.multiply(g, g, out=square)
    if o["chosen"]["eps"] == "added":
        k.add(square, o["eps1"], out=square)
    return g


def _full_direction(
    o: Options, beta: float, k: Kernels, p: Array, g: Array, u: Array, variance: Array
) -> None:
    g = _square(o, k, p, g, u)
    _direction(o, k, p, g, k.lerp(variance, u, 1 - beta), u)


def _factored_direction(
    o: Options, k: Kernels, p: Array, g: Array, u: Array, rows: Array, columns: Array
) -> None:
    _direction(o, k, p, loss_gradient(o, k, p, g), k.multiply(rows, columns, out=u), u)


def _direction(o: Options, k: Kernels, p: Array, g: Array, v: Array, u: Array) -> None:
    """Fills u, and applies a decay that comes before the norms."""
    root = k.sqrt(v, out=k.spare[1])
    if o["chosen"]["eps"] == "floor":
        floor = o["eps1"] * o["eps1"]
        np.copyto(root, narrowed(math.sqrt(floor), k.dtype), where=v <= np.float64(floor))
    k.divide(g, root, out=u)
    if decay_kind(o) == "before-rms":
        k.multiply(p, 1 - o["lr"] * o["weight_decay"], out=p)


def _step_size(o: Options, t: int, p_rms: Array | None = None) -> tuple[float, float]:
    """With the factor of a weight decay that follows it."""
    rate = min(o["lr"], 1 / math.sqrt(t)) if o["chosen"]["rate"] == "relative" else o["lr"]
    if p_rms is not None:
        if not float(p_rms) < o["eps2"]:
            scaled = narrowed(rate, p_rms.dtype) * p_rms
            share = scaled * narrowed(o["weight_decay"], p_rms.dtype)
            return float(scaled), float(np.ones((), p_rms.dtype) - share)
        rate *= o["eps2"]
    return rate, 1 - rate * o["weight_decay"]


def _move(o: Options, step_size: float, shrink: float, k: Kernels, p: Array, u: Array) -> None:
    if decay_kind(o) == "by-step-size":
        k.multiply(p, shrink, out=p)
    shrink_before(o, k, p)
    k.multiply_add(-step_size, u, p, out=p)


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
