"""Steps an optimizer of any kind in the same way, on symbols or on arrays."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.tracing.symbols import NUMPY, Library, apply, is_symbol

Keywords: TypeAlias = Mapping[str, Any]


class Machine(ABC):
    params: list[Any]

    @abstractmethod
    def step(self, grads: list[Any]) -> None: ...

    @abstractmethod
    def roots(self, index: int = 0) -> dict[str, Any]:
        """What holds the "own" state of that parameter, its "group"'s, and what is "shared"."""


class Kind(NamedTuple):
    """Of one optimizer."""

    build: Callable[[list[Any], Keywords], Machine]
    defaults: Keywords  # of each keyword that it takes; `Parameter.empty` where there is none
    annotations: Mapping[str, str]
    library: Library = NUMPY
    from_numpy: Callable[[Array], Any] = np.array
    is_python: bool = True  # its own code meets the symbols


def signature_of(target: Any, skip: int) -> tuple[dict[str, Any], dict[str, str]]:
    """Defaults and annotations. A class with `**kwargs` takes only what it names itself."""
    listed = list(inspect.signature(target).parameters.values())[skip:]
    named = [x for x in listed if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    return {x.name: x.default for x in named}, {x.name: str(x.annotation) for x in named}


def torch_library() -> tuple[Library, Callable[[Array], Any]]:
    torch = sys.modules["torch"]
    return Library(torch.Tensor, torch.float32, torch.device("cpu")), torch.tensor


def uses_torch(target: Any) -> bool:
    function = getattr(target, "step", target)
    names = inspect.unwrap(function).__globals__
    torch = sys.modules.get("torch")
    return torch is not None and any(
        each in (torch, torch.Tensor) for each in filter(_is_named, names.values())
    )


def _is_named(value: object) -> bool:
    return inspect.ismodule(value) or isinstance(value, type)


class OfPyTorch(Machine):
    def __init__(self, cls: Any, params: list[Any], keywords: Keywords) -> None:
        for each in params:
            each.requires_grad = True
        self.params, self._optimizer = params, cls(list(params), **keywords)
        if callable(getattr(self._optimizer, "train", None)):  # as a schedule-free one needs
            self._optimizer.train()

    def step(self, grads: list[Any]) -> None:
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = grad
        self._optimizer.step()

    def roots(self, index: int = 0) -> dict[str, Any]:
        optimizer = self._optimizer
        own = optimizer.state.get(self.params[index], {})
        return {"own": own, "group": optimizer.param_groups[0], "shared": vars(optimizer)}


class OfAClass(Machine):
    def __init__(self, cls: Any, params: list[Any], keywords: Keywords) -> None:
        self.params, self._instance = params, cls(list(params), **keywords)

    def step(self, grads: list[Any]) -> None:
        self._instance.step(grads)

    def roots(self, index: int = 0) -> dict[str, Any]:
        return {"group": vars(self._instance)}


class Roles(NamedTuple):
    """A step function's arguments, other than its options."""

    param: str
    grad: str
    counter: str | None
    state: Sequence[str]


class OfAFunction(Machine):
    """Its state starts at zero. It steps in place, or returns the parameter and the state."""

    def __init__(
        self, call: Callable[..., Any], roles: Roles, params: list[Any], keywords: Keywords
    ) -> None:
        self._call, self._roles, self.params, self._keywords = call, roles, params, dict(keywords)
        self._states = [{name: _zeros_like(p) for name in roles.state} for p in params]
        self._counts = [{"t": 0} for _ in params]

    def step(self, grads: list[Any]) -> None:
        roles = self._roles
        for n, (grad, state, counted) in enumerate(
            zip(grads, self._states, self._counts, strict=True)
        ):
            counted["t"] = counted["t"] + 1
            given = {roles.param: self.params[n], roles.grad: grad, **state}
            given |= {roles.counter: counted["t"]} if roles.counter else {}
            result = self._call(**given, **self._keywords)
            if isinstance(result, tuple | list):
                self.params[n] = result[0]
                state.update(zip(roles.state, result[1:], strict=True))
            elif result is not None:
                self.params[n] = result

    def roots(self, index: int = 0) -> dict[str, Any]:
        return {"own": [self._states[index], self._counts[index]], "group": self._keywords}


def _zeros_like(p: Any) -> Any:
    if is_symbol(p):
        return apply("zeros_like", p)
    return np.zeros_like(p) if isinstance(p, np.ndarray) else p * 0
