"""What one rank of torch.distributed holds. Nothing here communicates, so nothing can hang."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor


def rank() -> int | None:
    """None unless there are other ranks."""
    import torch.distributed as dist

    if dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        return int(dist.get_rank())
    return None


def is_distributed(value: TorchTensor) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # it is slow to import
    return module is not None and isinstance(value, module.DTensor)


def local(value: TorchTensor) -> TorchTensor:
    """This rank's part of a tensor, outside autograd. Anything else stays as it is."""
    if is_distributed(value):
        value = value._local_tensor
    return value.detach() if getattr(value, "requires_grad", False) else value


def placements_of(value: TorchTensor) -> tuple[Any, ...]:
    """Along the axes of the mesh that have more than one rank."""
    if not is_distributed(value):
        return ()
    sizes = value.device_mesh.shape
    return tuple(each for each, size in zip(value.placements, sizes, strict=True) if size > 1)


def is_split(value: TorchTensor) -> bool:
    return not all(each.is_replicate() for each in placements_of(value))


def global_cell(param: TorchTensor, cell: tuple[int, ...]) -> tuple[int, ...]:
    """Each axis's numbers are dealt out as the parameter is, and this rank's are read."""
    if not is_split(param):
        return cell
    import torch
    from torch.distributed.tensor import Replicate, distribute_tensor

    found = []
    for axis, position in enumerate(cell):
        shape = [size if n == axis else 1 for n, size in enumerate(param.shape)]
        placements = [
            each if getattr(each, "dim", None) in (axis, axis - param.ndim) else Replicate()
            for each in param.placements
        ]
        numbers = torch.arange(param.shape[axis]).reshape(shape)
        dealt = distribute_tensor(numbers, param.device_mesh, placements, src_data_rank=None)
        found.append(int(local(dealt).reshape(-1)[position]))
    return tuple(found)
