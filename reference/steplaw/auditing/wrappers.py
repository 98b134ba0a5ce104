"""Finds the optimizer that really steps, inside those of Accelerate, Lightning, ZeRO and others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from steplaw.errors import CheckError

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer

_INNER = ("optimizer", "_optimizer", "optim", "base_optimizer", "inner_optimizer")


def parameters_of(optimizer: TorchOptimizer) -> Iterator[tuple[Any, Any, str | None]]:
    """Each with its group, and its name if it has one."""
    for group in optimizer.param_groups:
        names = group.get("param_names")
        for position, param in enumerate(group["params"]):
            yield param, group, str(names[position]) if names else None


def unwrapped(optimizer: TorchOptimizer) -> TorchOptimizer:
    """An inner optimizer of other tensors, such as master weights, is the outer one's business."""
    import torch

    kind = type(optimizer).__name__
    if getattr(optimizer, "_overlap_with_ddp", False):
        raise CheckError(
            f"cannot audit a {kind} with overlap_with_ddp=True: backward takes its step"
        )
    has_hooks = "_optimizer_step_pre_hooks" in getattr(optimizer, "__dict__", ())
    for name in _INNER:
        inner = getattr(optimizer, name, None)
        is_optimizer = isinstance(inner, torch.optim.Optimizer) and inner is not optimizer
        if is_optimizer and (not has_hooks or _identities(inner) <= _identities(optimizer)):
            return unwrapped(inner)
    if not has_hooks:
        raise CheckError(f"cannot audit a {kind}: it is no torch.optim.Optimizer, and wraps none")
    return optimizer


def _identities(optimizer: TorchOptimizer) -> set[int]:
    return {id(param) for param, _, _ in parameters_of(optimizer)}
