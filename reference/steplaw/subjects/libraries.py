"""Picks the adapter for a Python subject."""

from collections.abc import Iterator, Mapping
from typing import Any

from steplaw.errors import CheckError
from steplaw.rules.rule import Rule
from steplaw.subjects import functions, keras, mlx, onnx, optax, pytorch, tinygrad
from steplaw.subjects.adapter import AdaptedSubject, Adapter
from steplaw.subjects.classes import plain_adapter
from steplaw.subjects.devices.placement import ON_THE_HOST, Placement

# Each has `adapter(rule, target)`, which is None for a target that is not of its library.
_LIBRARIES: tuple[Any, ...] = (keras, mlx, tinygrad, onnx)
_LIBRARIES_THAT_TAKE_A_DEVICE: tuple[Any, ...] = (pytorch, optax)  # as a third argument


def adapted(
    rule: Rule,
    name: str,
    target: object,
    keywords: Mapping[str, object],
    placement: Placement = ON_THE_HOST,
) -> AdaptedSubject:
    adapter = (
        functions.adapter(rule, name, target, keywords, placement)
        or _of_a_library(rule, name, target, placement)
        or plain_adapter(rule, name, target, placement)
    )
    return AdaptedSubject(rule, name, adapter, keywords)


def _of_a_library(rule: Rule, name: str, target: object, placement: Placement) -> Adapter | None:
    adapters: Iterator[Adapter | None] = (each.adapter(rule, target) for each in _LIBRARIES)
    if adapter := next(filter(None, adapters), None):
        if placement.is_asked_for:
            why = "its library chooses the device by its own settings"
            raise CheckError(f"{name} takes neither --arrays nor --device: {why}")
        return adapter
    adapters = (each.adapter(rule, target, placement) for each in _LIBRARIES_THAT_TAKE_A_DEVICE)
    return next(filter(None, adapters), None)
