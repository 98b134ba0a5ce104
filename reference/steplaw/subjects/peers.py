"""What the adapters of other libraries share."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from steplaw.interface.tensors import Array
from steplaw.oracle.errors import WrongRuleError
from steplaw.oracle.rule import Rule

LONGEST_RUN = 2000  # steps, for a library that takes up to a millisecond over each


def require_one_gradient(rule: Rule, subject: str) -> None:
    if rule.takes_two_gradients or rule.setting_keywords:
        raise WrongRuleError(f"{subject} cannot be given the inputs of {rule.name}")


def zero_as_none(build: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The rules switch a term off with 0, and these libraries with a default of None."""
    listed = inspect.signature(build).parameters
    optional = {name for name in listed if listed[name].default is None}
    return {
        name: None if name in optional and isinstance(value, float) and value == 0 else value
        for name, value in keywords.items()
    }


def require_distinct(params: list[Array], library: str) -> None:
    if len(set(map(id, params))) < len(params):
        raise NotImplementedError(f"in {library} a parameter cannot be listed twice")


def require_contiguous(arrays: Iterable[Array | None], library: str) -> None:
    """The library would see a packed copy, so the case would test only the copying."""
    if not all(each is None or each.flags.c_contiguous for each in arrays):
        raise NotImplementedError(f"{library} has no strided tensors")
