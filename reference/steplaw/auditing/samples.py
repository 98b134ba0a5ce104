"""A few cells of many tensors, brought to the host together. They show whether one has changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from steplaw.auditing import shards
from steplaw.numbers.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor

END_CELLS, SPREAD_CELLS = 16, 96
Key = TypeVar("Key", bound=Hashable)


class Sample(NamedTuple):
    size: int  # of the whole tensor
    dtype: str
    cells: Array  # in float64
    checksum: int | None = None  # of all its bits

    def equals(self, other: Sample) -> bool:
        if self.cells.tobytes() != other.cells.tobytes():
            return False
        sums = {self.checksum, other.checksum}
        return len(sums) == 1 or None in sums or self.dtype != other.dtype


def samples_of(values: Mapping[Key, object], with_checksums: bool = False) -> dict[Key, Sample]:
    """Of those that are numbers, or tensors whose cells can be read."""
    import torch

    samples: dict[Key, Sample] = {}
    alike: dict[object, list[tuple[Key, TorchTensor]]] = defaultdict(list)
    for key, value in values.items():
        if isinstance(value, torch.Tensor):
            if (tensor := _readable(value)) is not None:
                alike[tensor.device, tensor.dtype].append((key, tensor))
        elif isinstance(value, Real):
            samples[key] = Sample(1, "float64", np.array([float(value)]))
    for listed in alike.values():
        taken = [x.take(_index(x.numel(), x.device)) for _, x in listed]
        joined = torch.cat(taken, out=taken[0].new_empty(0)).cpu().double().numpy()
        sums = _checksums([x for _, x in listed]) if with_checksums else [None] * len(listed)
        dtype, start = str(taken[0].dtype).removeprefix("torch."), 0
        for (key, tensor), cells, checksum in zip(listed, taken, sums, strict=True):
            own = joined[start : (start := start + cells.shape[0])]
            samples[key] = Sample(tensor.numel(), dtype, own, checksum)
    return samples


def _readable(tensor: TorchTensor) -> TorchTensor | None:
    import torch

    tensor = shards.local(tensor)
    tensor = getattr(tensor, "codes", tensor)  # of torchao's quantized state
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return None
    tensor = tensor._values() if tensor.is_sparse else tensor
    if (
        tensor.layout != torch.strided
        or tensor.is_meta
        or tensor.is_complex()
        or not tensor.numel()
    ):
        return None
    return tensor.view(torch.uint8) if tensor.itemsize == 1 else tensor


@lru_cache(1024)
def _index(size: int, device: object) -> TorchTensor:
    """Both ends, and cells between them that follow no row or column."""
    import torch

    if size <= 2 * END_CELLS + SPREAD_CELLS:
        return torch.from_numpy(np.arange(size)).to(device)
    ends = np.arange(-END_CELLS, END_CELLS) % size
    between = np.random.default_rng(0).integers(size, size=SPREAD_CELLS)
    return torch.from_numpy(np.sort([*ends, *between])).to(device)


def _checksums(tensors: list[TorchTensor]) -> list[int | None]:
    import torch

    if tensors[0].device.type not in ("cpu", "cuda"):
        return [None] * len(tensors)
    word = getattr(torch, f"int{8 * tensors[0].itemsize}")  # a wider sum would copy each tensor
    return list(torch.stack([x.view(word).sum(dtype=word) for x in tensors]).tolist())
