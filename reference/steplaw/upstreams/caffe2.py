"""Caffe2's Storm and SparseStorm operators, as functions of their input tensors."""

import math
from typing import NamedTuple

import numpy as np

from steplaw.interface.interrupts import signals_held
from steplaw.interface.signatures import Caffe2Storm
from steplaw.numbers.arrays import Array
from steplaw.upstreams.common import Backend, float32_tensor, optimizers

__all__ = ["Outputs", "sparse_storm", "storm"]


class Outputs(NamedTuple):
    param: Array
    moment: Array
    grad_sq_sum: Array


@signals_held()
def storm(
    param: Array,
    moment: Array,
    grad_sq_sum: Array,
    grad: Array,
    lr: Array,
    *,
    momentum: float = 10.0,
    beta: float = 0.1,
    in_place: bool = False,
    backend: Backend = "optim",
) -> Outputs:
    """One dense step. Element counts must agree; shapes need not."""
    outputs = _checked(Outputs(param, moment, grad_sq_sum), grad, lr, in_place)
    if grad.size != param.size:
        raise ValueError(f"grad has {grad.size} elements, but param has {param.size}")
    if not in_place:
        outputs = Outputs(param.copy(), moment.copy(), grad_sq_sum.copy())
    optimizer = _resumed(outputs, lr, momentum, beta, backend)
    optimizer.step([grad.reshape(param.shape)])
    return _with_state_of(optimizer, outputs)


@signals_held()
def sparse_storm(
    param: Array,
    moment: Array,
    grad_sq_sum: Array,
    grad: Array,
    indices: Array,
    lr: Array,
    *,
    momentum: float = 10.0,
    beta: float = 0.1,
    in_place: bool = True,
    backend: Backend = "optim",
) -> Outputs:
    """Steps the rows that `indices` lists, in order. `grad` has a block for each index.

    Indices are int32 or int64, of any rank. A repeated row is stepped once for each mention, at
    one rate. With no indices nothing changes, not even the sum.
    """
    if not in_place:
        raise ValueError("SparseStorm works in place only")
    outputs = _checked(Outputs(param, moment, grad_sq_sum), grad, lr, in_place)
    _check_blocks(param, grad, indices)
    optimizer = _resumed(outputs, lr, momentum, beta, backend)
    if indices.size:
        optimizer.step_sparse([(indices, grad.reshape(indices.shape + param.shape[1:]))])
    return _with_state_of(optimizer, outputs)


def _checked(tensors: Outputs, grad: Array, lr: Array, in_place: bool) -> Outputs:
    for name, tensor in tensors._asdict().items():
        float32_tensor(tensor, name, written=in_place)
    float32_tensor(grad, "grad")
    float32_tensor(lr, "lr")
    if tensors.moment.size != tensors.param.size:
        counts = f"{tensors.moment.size} elements, but param has {tensors.param.size}"
        raise ValueError(f"moment has {counts}")
    for name, tensor in {"grad_sq_sum": tensors.grad_sq_sum, "lr": lr}.items():
        if tensor.size != 1:
            raise ValueError(f"{name} must have one element, not {tensor.size}")
    return tensors


def _check_blocks(param: Array, grad: Array, indices: Array) -> None:
    if not isinstance(indices, np.ndarray) or indices.dtype not in (np.int32, np.int64):
        found = getattr(indices, "dtype", type(indices).__name__)
        raise ValueError(f"indices must be an array of int32 or int64, not {found}")
    if param.ndim == 0 or grad.ndim < indices.ndim:
        raise ValueError("param needs a dimension of rows, and grad the dimensions of indices")
    block, grad_block = math.prod(param.shape[1:]), math.prod(grad.shape[indices.ndim :])
    if block != grad_block:
        raise ValueError(f"a block of grad has {grad_block} elements, but a row of param {block}")
    # Caffe2 returns early on no indices. Otherwise it lacks this check, and spills into other rows.
    rows = math.prod(grad.shape[: indices.ndim])
    if indices.size and rows != indices.size:
        raise ValueError(f"grad has {rows} rows for {indices.size} indices")


def _resumed(
    tensors: Outputs, lr: Array, momentum: float, beta: float, backend: Backend
) -> Caffe2Storm:
    optimizer_type: type[Caffe2Storm] = optimizers(backend).Caffe2Storm
    optimizer = optimizer_type([tensors.param], lr.item(), momentum, beta)
    state = {
        "moment": tensors.moment.reshape(tensors.param.shape),
        "grad_sq_sum": tensors.grad_sq_sum.reshape(()),
    }
    optimizer.load({**optimizer.save(), "state": [state]})
    return optimizer


def _with_state_of(optimizer: Caffe2Storm, outputs: Outputs) -> Outputs:
    (state,) = optimizer.state()
    outputs.moment[...] = state["moment"].reshape(outputs.moment.shape)
    outputs.grad_sq_sum[...] = state["grad_sq_sum"]
    return outputs
