"""What `save` returns, and the checks that `load` makes before it changes anything."""

from collections.abc import Mapping
from typing import TypedDict, cast

from steplaw.numbers.arrays import Array

SAVED_VERSION = 1


class Snapshot(TypedDict):
    version: int
    rule: str  # the words that select it on the command line
    options: list[dict[str, object]]  # for each group
    steps: list[int]  # for each parameter
    state: list[dict[str, Array]]  # likewise


def checked_snapshot(saved: object, rule: str, groups: int, parameters: int) -> Snapshot:
    """Its outline. The optimizer still has to check each option and each array."""
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise ValueError("this is not something that save() returned")
    if saved["version"] != SAVED_VERSION:
        raise ValueError(f"saved state has version {saved['version']}, not {SAVED_VERSION}")
    if saved.get("rule") != rule:
        raise ValueError(f"saved state is for {saved.get('rule')}, not for {rule}")
    for key, needed in {"options": groups, "steps": parameters, "state": parameters}.items():
        if (found := len(saved.get(key, ()))) != needed:
            raise ValueError(f"saved {key!r} has {found} entries; this optimizer has {needed}")
    if not all(isinstance(each, Mapping) for each in (*saved["options"], *saved["state"])):
        raise ValueError("saved options and state must be lists of dictionaries")
    if not all(isinstance(steps, int) and steps >= 0 for steps in saved["steps"]):
        raise ValueError("saved step counts must be whole numbers, zero or more")
    return cast(Snapshot, saved)
