"""Adapters: from whatever a user names to a subject that the engine can run."""

import os
from collections.abc import Mapping
from typing import Any

from steplaw.oracle.rule import Rule
from steplaw.oracle.running.subject import Subject
from steplaw.subjects import keras, onnx, optax, pytorch
from steplaw.subjects.adapter import AdaptedSubject
from steplaw.subjects.classes import plain_adapter
from steplaw.subjects.loading import load, name_of

DEFAULT_TIMEOUT = 10.0  # seconds that a program may stay silent

# Each has `adapter(rule, target)`, which is None for a target that is not of its library.
_LIBRARIES = (pytorch, keras, onnx, optax)


def open_subject(
    rule: Rule, target: Any, keywords: Mapping[str, Any], timeout: float = DEFAULT_TIMEOUT
) -> Subject:
    """`target` is a class, "file.py:Class", "package.module:Class", or a command as a list."""
    if type(target) in (list, tuple):
        from steplaw.subjects.program import ProgramSubject

        return ProgramSubject(rule, [os.fspath(word) for word in target], keywords, timeout)
    name = name_of(target)
    target = load(target) if isinstance(target, str) else target
    adapters = (library.adapter(rule, target) for library in _LIBRARIES)
    adapter = next(filter(None, adapters), None) or plain_adapter(name, target)
    return AdaptedSubject(rule, name, adapter, keywords)
