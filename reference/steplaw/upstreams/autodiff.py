"""The SGD and the mini-batch sampler of the Rust crate auto-diff."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.upstreams.common import Backend, float32_tensor, optimizers

__all__ = ["SGD", "MiniBatch", "MissingBackwardWarning", "Operation"]


class MissingBackwardWarning(UserWarning):
    """`step2` skipped an operation that never had a backward pass."""


@dataclass
class Operation:
    """A node of the graph, with its weights and their gradients. Gradients start at zero."""

    name: str
    values: list[Array]
    grads: list[Array] = field(init=False)
    update_counter: int = field(init=False, default=0)  # backward passes; no step resets it

    def __post_init__(self) -> None:
        self.grads = [np.zeros_like(value) for value in self.values]

    def backward(self, grads: Iterable[Array]) -> None:
        """Takes what a backward pass found. Upstream seeds it with -1, so that adding descends."""
        self.grads = list(grads)
        self.update_counter += 1


class SGD:
    """`w + g * lr`, in place. Any rate is accepted."""

    def __init__(self, lr: float, *, backend: Backend = "optim") -> None:
        self._optimizer_type = optimizers(backend).AutodiffSGD
        self._optimizer_type([], lr)  # refuses what is not a number
        self._lr = lr

    def step(self, operations: Iterable[Operation]) -> None:
        values, grads = [], []
        for operation in operations:
            if len(operation.grads) != len(operation.values):
                counts = f"{len(operation.grads)} gradients for {len(operation.values)} weights"
                raise ValueError(f"{operation.name} has {counts}")
            values += [float32_tensor(w, f"a weight of {operation.name}") for w in operation.values]
            grads += [float32_tensor(g, f"a gradient of {operation.name}") for g in operation.grads]
        self._optimizer_type(values, self._lr).step(grads)

    def step2(self, operations: Iterable[Operation]) -> None:
        """`step`, but an operation that never had a backward pass is skipped with a warning."""
        ready = []
        for operation in operations:
            if operation.update_counter or operation.name == "Nop":
                ready.append(operation)
            else:
                message = f"{operation.name} is skipped: it has had no backward pass"
                warnings.warn(message, MissingBackwardWarning, stacklevel=2)
        self.step(ready)


class MiniBatch:
    """Draws rows with replacement. The random stream is NumPy's, not upstream's."""

    def __init__(self, size: int, seed: int | None = None) -> None:
        if not isinstance(size, int | np.integer) or size < 0:
            raise ValueError(f"size must be a whole number, zero or more, not {size!r}")
        self._size = size
        self._random = np.random.default_rng(seed)

    def next(self, data: Array, labels: Array) -> tuple[Array, Array]:
        """Copies of the same rows of both."""
        if len(data) != len(labels):
            raise ValueError(f"data has {len(data)} rows, but labels has {len(labels)}")
        if not len(data):
            raise ValueError("there are no rows to draw from")
        rows = self._random.integers(len(data), size=self._size)
        return np.take(data, rows, axis=0), np.take(labels, rows, axis=0)
