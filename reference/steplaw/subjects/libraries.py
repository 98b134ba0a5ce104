"""Picks the adapter for a Python subject."""

from collections.abc import Mapping

from steplaw.errors import CheckError
from steplaw.rules.rule import Rule
from steplaw.subjects import functions, keras, mlx, onnx, optax, pytorch, tinygrad
from steplaw.subjects.adapter import AdaptedSubject, Adapter
from steplaw.subjects.classes import plain_adapter
from steplaw.subjects.devices.placement import ON_THE_HOST, Placement

# Each gives None for a target that is not of its library.
_WITHOUT_A_DEVICE = (keras.adapter, mlx.adapter, tinygrad.adapter, onnx.adapter)


def adapted(
    rule: Rule,
    name: str,
    target: object,
    keywords: Mapping[str, object],
    placement: Placement = ON_THE_HOST,
) -> AdaptedSubject:
    adapter = (
        functions.adapter(rule, name, target, keywords, placement)
        or _without_a_device(rule, name, target, placement)
        or pytorch.adapter(rule, name, target, keywords, placement)
        or optax.adapter(rule, target, placement)
        or plain_adapter(rule, name, target, placement)
    )
    return AdaptedSubject(rule, name, adapter, keywords)


def _without_a_device(
    rule: Rule, name: str, target: object, placement: Placement
) -> Adapter | None:
    adapter = next(filter(None, (each(rule, target) for each in _WITHOUT_A_DEVICE)), None)
    if adapter and placement.is_asked_for:
        why = "its library chooses the device by its own settings"
        raise CheckError(f"{name} takes neither --arrays nor --device: {why}")
    return adapter
