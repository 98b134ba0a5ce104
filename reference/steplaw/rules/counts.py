"""Whose steps `t` counts (spec/common.md#step-count)."""

from collections.abc import Mapping

MEANINGS = {
    "own": "each parameter counts the steps at which it has a gradient",
    "shared": "all parameters share one step count",
    "group": "each parameter group counts the steps since it was added",
}


def kind_of(chosen: Mapping[str, str]) -> str:
    """A user's rule may have a choice of that name with another meaning."""
    return chosen["count"] if chosen.get("count") in MEANINGS else "own"


def advances(count: str, has_gradient: bool, has_joined: bool = True) -> bool:
    """Whether a step of the optimizer adds 1 to a parameter's `t`."""
    return {"own": has_gradient, "shared": True, "group": has_joined}[count]
