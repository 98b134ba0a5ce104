"""What the models share: the choice of arithmetic, and checks on float32 tensors."""

from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np

from steplaw import fast, optim
from steplaw.numbers.arrays import Array, as_parameter

Backend: TypeAlias = Literal["optim", "fast"]
Shape: TypeAlias = tuple[int, ...]


def optimizers(backend: Backend) -> ModuleType:
    if backend not in ("optim", "fast"):
        raise ValueError(f'backend must be "optim" or "fast", not {backend!r}')
    return optim if backend == "optim" else fast


def float32_tensor(tensor: object, what: str, *, written: bool = False) -> Array:
    if not isinstance(tensor, np.ndarray) or tensor.dtype != np.float32:
        found = tensor.dtype if isinstance(tensor, np.ndarray) else f"a {type(tensor).__name__}"
        raise ValueError(f"{what} must be a NumPy array of float32, not {found}")
    return as_parameter(tensor, what) if written else tensor


def broadcast_shape(left: Shape, right: Shape) -> Shape | None:
    """None if the shapes do not broadcast."""
    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        return None
