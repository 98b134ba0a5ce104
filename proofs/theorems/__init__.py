"""The theorems. Every module here is searched, so a new one needs no registration."""

import importlib
import pkgutil

from proofs.theorem import Theorem


def all_theorems() -> list[Theorem]:
    names = [f"{__name__}.{found.name}" for found in pkgutil.iter_modules(__path__)]
    return [
        value
        for name in names
        for value in vars(importlib.import_module(name)).values()
        if isinstance(value, Theorem)
    ]


def theorems_about(rule: str) -> list[Theorem]:
    """The theorems about a rule, or about "oracle". None is checked."""
    return [each for each in all_theorems() if rule in each.rules]
