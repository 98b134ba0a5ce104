"""The theorems. Every module here is searched, so a new one needs no registration.

A module holds each theorem under a name of its own, or in a list `THEOREMS`.
"""

import importlib
import pkgutil

from proofs.theorem import Theorem


def all_theorems() -> list[Theorem]:
    names = [f"{__name__}.{found.name}" for found in pkgutil.iter_modules(__path__)]
    scopes = [vars(importlib.import_module(name)) for name in names]
    return [
        value
        for scope in scopes
        for value in (*scope.get("THEOREMS", ()), *scope.values())
        if isinstance(value, Theorem)
    ]


def theorems_about(rule: str) -> list[Theorem]:
    """The theorems about a rule, or about "oracle". None is checked."""
    return [each for each in all_theorems() if rule in each.rules]
