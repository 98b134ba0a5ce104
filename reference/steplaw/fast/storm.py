"""STORM as published (spec/storm.md)."""

from functools import partial

import numpy as np

from steplaw.fast.blockwise import Blockwise
from steplaw.fast.kernels import Kernels
from steplaw.fast.norms import inverse_cbrt, sum_of_squares
from steplaw.fast.rounding import narrowed
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Storm(signatures.Storm, Blockwise):
    """STORM as published, with two gradients a step."""

    def _update_all(self, admitted: list[tuple[Slot, Array, Array]], options: Options) -> None:
        first = admitted[0][0]
        dtype = first.array.dtype
        with np.errstate(all="ignore"):
            k, w, c = (narrowed(options[name], dtype) for name in ("k", "w", "c"))
            before = first.state.get("grad_sq_sum", np.zeros((), dtype))
            total = before + sum_of_squares(self._sweeper, *(grad for _, grad, _ in admitted))
            previous, step_size = (k * inverse_cbrt(float(w + s), dtype) for s in (before, total))
            keep = dtype.type(1) - c * previous * previous
        for slot, grad, previous_grad in admitted:
            step = partial(_step, float(step_size), float(keep), "estimate" not in slot.state)
            self._sweep(step, slot, grad, previous_grad, estimate=0.0)
        for slot in self._listing:
            slot.state["grad_sq_sum"] = np.array(total)


def _step(
    step_size: float,
    keep: float,
    first: bool,
    k: Kernels,
    p: Array,
    g: Array,
    h: Array,
    estimate: Array,
) -> None:
    if first:
        estimate[...] = g
    else:
        k.multiply_add(keep, k.subtract(estimate, h, out=estimate), g, out=estimate)
    k.multiply_add(-step_size, estimate, p, out=p)
