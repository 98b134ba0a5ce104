"""Brings a tensor's cells to the host, in row-major order, whatever its device and strides."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from steplaw.auditing.sparse import summed
from steplaw.auditing.transition import BLOCK_CELLS
from steplaw.numbers.arrays import Array, Dtype, dtype_of, format_of
from steplaw.numbers.formats import BFLOAT16, FORMATS, Format

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor


def format_of_tensor(value: object) -> Format | None:
    return _format_named(getattr(value, "dtype", None))


@cache
def _format_named(dtype: object) -> Format | None:
    return FORMATS.get(str(dtype).removeprefix("torch."))


def dtype_of_tensor(tensor: TorchTensor) -> Dtype:
    fmt = format_of_tensor(tensor)
    assert fmt
    return dtype_of(fmt)


def as_tensor(array: Array) -> TorchTensor:
    """In the same memory. PyTorch takes no bfloat16 from NumPy."""
    import torch

    if format_of(array.dtype) is BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def copy_cells(
    tensors: Sequence[TorchTensor], indices: Sequence[TorchTensor | None], out: Array
) -> None:
    """End to end. An index picks cells on its tensor's own device, and None stands for all."""
    target, start = as_tensor(out), 0
    for tensor, index in zip(tensors, indices, strict=True):
        if tensor.is_sparse:
            cells = None if index is None else index.cpu().numpy()
            source = as_tensor(summed(tensor, cells).values)
        else:
            source = tensor if index is None else tensor.take(index)
        own = target[start : (start := start + source.numel())]
        if source.is_cpu:
            (own if source.ndim == 1 else own.view(source.shape)).copy_(source)
        else:
            for first in range(0, len(own), BLOCK_CELLS):
                stop = min(first + BLOCK_CELLS, len(own))
                own[first:stop].copy_(_stretch(source, first, stop).to("cpu"))


def index_on(tensor: TorchTensor, cells: Array) -> TorchTensor:
    import torch

    index = torch.from_numpy(cells)
    return index if tensor.is_cpu else index.to(tensor.device)


class LiveCells:
    """Tensors end to end. It reads only what is asked for, and is good only until they change."""

    def __init__(self, tensors: Sequence[TorchTensor]) -> None:
        self._tensors, self.dtype = tensors, dtype_of_tensor(tensors[0])
        self._starts = np.array([0, *accumulate(tensor.numel() for tensor in tensors)])

    def __getitem__(self, cells: slice | Array) -> Array:
        """A slice must lie within one tensor, and other cells must be in ascending order."""
        import torch

        if isinstance(cells, slice):
            start, stop, _ = cells.indices(self._starts[-1])
            number = int(np.searchsorted(self._starts, start, side="right")) - 1
            offset = int(self._starts[number])
            stretch = _stretch(self._tensors[number], start - offset, stop - offset)
            # `numpy()` on a user's own tensor would forbid resizing it for good.
            return np.from_dlpack(stretch.to("cpu").contiguous().view(torch.uint8)).view(self.dtype)
        tensors, indices, out = [], [], np.empty(cells.size, self.dtype)
        for number, (first, last) in enumerate(pairwise(np.searchsorted(cells, self._starts))):
            if first < last:
                tensors.append(self._tensors[number])
                indices.append(index_on(tensors[-1], cells[first:last] - self._starts[number]))
        copy_cells(tensors, indices, out)
        return out


def _stretch(tensor: TorchTensor, start: int, stop: int) -> TorchTensor:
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
