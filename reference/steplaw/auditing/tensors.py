"""Brings a tensor's cells to the host, in row-major order, whatever its device and strides."""

from typing import Any

import numpy as np

from steplaw.auditing.transition import BLOCK_CELLS
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import BFLOAT16, FORMATS, Format


def format_of_tensor(value: Any) -> Format | None:
    return FORMATS.get(str(getattr(value, "dtype", "")).removeprefix("torch."))


def dtype_of_tensor(tensor: Any) -> np.dtype[Any]:
    fmt = format_of_tensor(tensor)
    assert fmt
    return dtype_of(fmt)


def as_tensor(array: Array) -> Any:
    """In the same memory. PyTorch takes no bfloat16 from NumPy."""
    import torch

    if array.dtype.name == BFLOAT16.name:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def copy_cells(tensor: Any, index: Any, out: Array) -> None:
    """Those that `index` picks on the tensor's own device, or all if it is None."""
    target = as_tensor(out)
    if index is not None:
        target.copy_(tensor.take(index.to(tensor.device)).to("cpu"))
    elif tensor.is_cpu:
        target.view(tensor.shape).copy_(tensor)
    else:
        for start in range(0, out.size, BLOCK_CELLS):
            stop = min(start + BLOCK_CELLS, out.size)
            target[start:stop].copy_(_stretch(tensor, start, stop).to("cpu"))


class LiveCells:
    """Reads like a flat array, but only what is asked for, and only until the tensor changes."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self.dtype = tensor, dtype_of_tensor(tensor)

    def __getitem__(self, cells: slice | Array) -> Array:
        import torch

        if not isinstance(cells, slice):
            out = np.empty(cells.size, self.dtype)
            copy_cells(self._tensor, torch.from_numpy(cells), out)
            return out
        start, stop, _ = cells.indices(self._tensor.numel())
        stretch = _stretch(self._tensor, start, stop).to("cpu").contiguous()
        # `numpy()` on a user's own tensor would forbid resizing it for good.
        return np.from_dlpack(stretch.view(torch.uint8)).view(self.dtype)


def _stretch(tensor: Any, start: int, stop: int) -> Any:
    """`tensor.reshape(-1)[start:stop]`, without a copy of the whole."""
    import torch

    if tensor.ndim < 2 or tensor.is_contiguous():
        return tensor.reshape(-1)[start:stop]
    row = tensor[0].numel()
    first, last = start // row, (stop - 1) // row
    if row <= stop - start:
        return tensor[first : last + 1].reshape(-1)[start - first * row : stop - first * row]
    parts = [
        _stretch(tensor[n], max(start - n * row, 0), min(stop - n * row, row))
        for n in range(first, last + 1)
    ]
    return torch.cat(parts, out=parts[0].new_empty(0))  # with `out`, autocast has no say
