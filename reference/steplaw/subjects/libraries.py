"""Picks the adapter for a Python subject."""

from collections.abc import Mapping
from typing import Any

from steplaw.oracle.rule import CheckedRule
from steplaw.subjects import keras, mlx, onnx, optax, pytorch
from steplaw.subjects.adapter import AdaptedSubject
from steplaw.subjects.classes import plain_adapter

# Each has `adapter(rule, target)`, which is None for a target that is not of its library.
_LIBRARIES = (pytorch, keras, mlx, onnx, optax)


def adapted(
    rule: CheckedRule, name: str, target: Any, keywords: Mapping[str, Any]
) -> AdaptedSubject:
    adapters = (library.adapter(rule, target) for library in _LIBRARIES)
    adapter = next(filter(None, adapters), None) or plain_adapter(name, target)
    return AdaptedSubject(rule, name, adapter, keywords)
