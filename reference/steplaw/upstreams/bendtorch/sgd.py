"""BendTorch's SGD step over a tape."""

from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

import numpy as np

from steplaw.interface.interrupts import signals_held
from steplaw.rules.sgd_dialects import is_below_zero
from steplaw.upstreams.bendtorch.tape import Tape
from steplaw.upstreams.common import Backend, broadcast_shape, optimizers


class Status(IntEnum):
    """BendTorch's error codes. It has no number for success."""

    OK = 0
    INCOMPATIBLE_BROADCAST = 6
    UNKNOWN_NODE = 103
    NOT_LEAF = 109
    INVALID_LEARNING_RATE = 110


@signals_held()
def step(tape: Tape, lr: float, params: Iterable[int], *, backend: Backend = "optim") -> Status:
    """`p - lr * g` for each listed id whose slot holds a gradient, in order. Slots are kept.

    Every id is checked, and then the rate, before anything changes. A gradient that does not
    broadcast stops the walk where it is.
    """
    optimizer_type, params = optimizers(backend).TapeSGD, list(params)
    if not isinstance(lr, int | float | np.floating):
        raise ValueError(f"lr must be a number, not {lr!r}")
    for node_id in params:
        if node_id not in tape:
            return Status.UNKNOWN_NODE
        if not tape[node_id].node.is_leaf:
            return Status.NOT_LEAF
    if is_below_zero(lr):
        return Status.INVALID_LEARNING_RATE
    for node_id in params:
        entry = tape[node_id]
        if entry.grad is None:
            continue
        shape = broadcast_shape(entry.value.shape, entry.grad.shape)
        if shape is None:
            return Status.INCOMPATIBLE_BROADCAST
        value = np.broadcast_to(entry.value, shape).copy()
        optimizer_type([value], lr).step([np.broadcast_to(entry.grad, shape)])
        tape.entries[node_id] = replace(entry, value=value)
    return Status.OK
