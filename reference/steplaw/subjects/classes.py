"""A class that has the subject shape already."""

from typing import Any

from steplaw.optim.reference import Reference
from steplaw.oracle.errors import CheckError
from steplaw.oracle.running.subject import SCALING
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.keywords import Keywords, keywords_of


def plain_adapter(name: str, target: Any) -> Adapter:
    def has(method: str) -> bool:
        return callable(getattr(target, method, None))

    if not issubclass(type(target), type):
        raise CheckError(f"{name} is an instance of {type(target).__name__}, not a class")
    if not has("step"):
        raise CheckError(f"{name} has no step method")
    return Adapter(
        target,
        keywords_of(target, skip=1),
        keywords_of(target.configure, skip=1) if has("configure") else Keywords(),
        saves=has("save") and has("load"),
        shows_state=has("state"),
        takes_sparse=has("step_sparse"),
        scaling=SCALING & keywords_of(target.step, skip=1).named,
        takes_contract=issubclass(target, Reference),
        add_group=keywords_of(target.add_group, skip=2) if has("add_group") else None,
    )
