"""Caffe2's Storm and SparseStorm operators (spec/storm.caffe2.md)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steplaw.fast.blocks import Sweeper
from steplaw.fast.blockwise import Blockwise
from steplaw.fast.kernels import Kernels
from steplaw.fast.norms import inverse_cbrt, sum_of_squares
from steplaw.fast.rounding import narrowed
from steplaw.fast.rows import run_rows
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array


class Caffe2Storm(signatures.Caffe2Storm, Blockwise):
    """Caffe2's Storm (`step`) and SparseStorm (`step_sparse`). A negative lr descends."""

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        state = _started(slot, options)
        dense_step(self._sweeper, options, slot.array, state["moment"], state["grad_sq_sum"], grad)

    def _update_rows(self, slot: Slot, rows: Array, grad: Array, options: Options) -> None:
        state = _started(slot, options)
        sparse_step(
            self._sweeper, options, slot.array, state["moment"], state["grad_sq_sum"], grad, rows
        )


def dense_step(
    sweeper: Sweeper, o: Options, param: Array, moment: Array, grad_sq_sum: Array, grad: Array
) -> None:
    """Updates `param`, `moment` and the one cell of `grad_sq_sum` in place."""
    step = _scheduled(sweeper, o, grad_sq_sum, grad)
    sweeper.run(step, param, [grad], {"moment": moment})


def sparse_step(
    sweeper: Sweeper,
    o: Options,
    param: Array,
    moment: Array,
    grad_sq_sum: Array,
    grad: Array,
    rows: Array,
) -> None:
    """The same for the listed rows, as `checked_sparse` returns them. At least one is listed."""
    step = _scheduled(sweeper, o, grad_sq_sum, grad)
    run_rows(sweeper, step, param, rows, grad, {"moment": moment})


def _scheduled(
    sweeper: Sweeper, o: Options, grad_sq_sum: Array, grad: Array
) -> Callable[..., None]:
    """Adds the gradient to the sum of squares, and returns the step at the rate that follows."""
    dtype = grad.dtype
    wide = np.dtype(np.float64) if sweeper.profile.widens else dtype
    with np.errstate(all="ignore"):
        lr, momentum, beta = (narrowed(o[name], dtype) for name in ("lr", "momentum", "beta"))
        grad_sq_sum += sum_of_squares(sweeper, grad)
        root = inverse_cbrt(float(beta + grad_sq_sum.reshape(())), wide)
        rate = narrowed(float(lr.astype(wide) * root), dtype)
        keep = wide.type(1) - (momentum * rate * rate).astype(wide)
    return partial(_step, float(rate), float(keep))


def _step(rate: float, keep: float, k: Kernels, p: Array, g: Array, moment: Array) -> None:
    k.subtract(moment, g, out=moment)
    if k.profile.widens:
        kept, wide_g = k.wide
        kept[...], wide_g[...] = moment, g
        k.narrow(np.add(np.multiply(kept, keep, out=kept), wide_g, out=kept), out=moment)
    else:
        k.multiply_add(keep, moment, g, out=moment)
    k.multiply_add(rate, moment, p, out=p)


def _started(slot: Slot, options: Options) -> dict[str, Array]:
    if "grad_sq_sum" not in slot.state:
        with np.errstate(all="ignore"):
            slot.state["grad_sq_sum"] = narrowed(options["grad_sq_init"], slot.array.dtype)
    if "moment" not in slot.state:
        # Unlike `zeros_like`, this touches no page, so a sparse step never pays for the table.
        slot.state["moment"] = np.zeros(slot.array.shape, slot.array.dtype)
    return slot.state
