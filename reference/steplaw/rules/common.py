"""What the rules share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeAlias

from steplaw.numbers.arithmetic import Arithmetic, N

State: TypeAlias = Mapping[str, N]


@dataclass(frozen=True)
class Stepped(Generic[N]):
    param: N
    state: State[N]
    grad: N | None = None  # what the step leaves in the caller's gradient, if it writes there


def lift(options_type: type[Any], values: Mapping[str, Any], scalar: Callable[[Any], N]) -> Any:
    """A rule's options from plain values.

    Whether an option is on is structure, not data: one that may be None is None at zero.
    """
    lifted: dict[str, N | bool | None] = {}
    for field in fields(options_type):
        value = values.get(field.name, field.default)
        if field.type is bool:
            lifted[field.name] = bool(value)
        elif field.default is None and not value:
            lifted[field.name] = None
        else:
            lifted[field.name] = scalar(value)
    return options_type(**lifted)


def loss_gradient(ar: Arithmetic[N], p: N, g: N, weight_decay: N | None, maximize: bool) -> N:
    """The gradient of what is minimized: the loss or its negative, plus weight_decay * p^2 / 2."""
    if maximize:
        g = -g
    if weight_decay is not None:
        g = ar.multiply_add(weight_decay, p, g)
    return g
