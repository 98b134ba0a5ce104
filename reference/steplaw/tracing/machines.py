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


def in_torch(kind: Kind) -> Kind:
    torch = sys.modules["torch"]
    library = Library(torch.Tensor, torch.float32, torch.device("cpu"))
    return kind._replace(library=library, from_numpy=torch.tensor)


def uses_torch(target: Any) -> bool:
    function = getattr(target, "step", target)
    names = inspect.unwrap(function).__globals__
    torch = sys.modules.get("torch")
    return torch is not None and any(
        each in (torch, torch.Tensor) for each in filter(_is_named, names.values())
    )


def _is_named(value: object) -> bool:
    return inspect.ismodule(value) or isinstance(value, type)


def _as_parameter(tensor: Any) -> Any:
    parameter = sys.modules["torch"].nn.Parameter
    if not is_symbol(tensor):
        return parameter(tensor)
    tensor.requires_grad, tensor.class_ = True, parameter
    return tensor


class OfPyTorch(Machine):
    def __init__(self, cls: Any, params: list[Any], keywords: Keywords) -> None:
        self.params = list(map(_as_parameter, params))
        self._optimizer = cls(list(self.params), **keywords)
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
    counts: Sequence[str]  # state that is one number, as PyTorch's `state_steps` is
    lists: Sequence[str]  # those that take one value for each parameter


class OfAFunction(Machine):
    """Its state starts at zero. It steps in place, or returns the parameter and the state."""

    def __init__(
        self, call: Callable[..., Any], roles: Roles, params: list[Any], keywords: Keywords
    ) -> None:
        self._call, self._roles, self.params, self._keywords = call, roles, params, dict(keywords)
        self._states = [{x: _zeros(p, x in roles.counts) for x in roles.state} for p in params]
        self._counts = [{"t": 0} for _ in params]

    def step(self, grads: list[Any]) -> None:
        roles, rows = self._roles, []
        for p, g, state, counted in zip(
            self.params, grads, self._states, self._counts, strict=True
        ):
            counted["t"] = counted["t"] + 1
            count = {roles.counter: counted["t"]} if roles.counter else {}
            rows.append({roles.param: p, roles.grad: g, **state, **count})
        for together in [rows] if roles.lists else [[row] for row in rows]:
            self._step_together(together)
        self.params = [row[roles.param] for row in rows]
        self._states = [{name: row[name] for name in roles.state} for row in rows]

    def _step_together(self, rows: list[dict[str, Any]]) -> None:
        roles = self._roles
        given = rows[0] | {name: [row[name] for row in rows] for name in roles.lists}
        result = self._call(**given, **self._keywords)
        if isinstance(result, tuple) or (isinstance(result, list) and not roles.lists):
            given.update(zip([roles.param, *roles.state], result, strict=True))
        elif result is not None:
            given[roles.param] = result
        for n, row in enumerate(rows):
            row.update({name: x[n] if name in roles.lists else x for name, x in given.items()})

    def roots(self, index: int = 0) -> dict[str, Any]:
        return {"own": [self._states[index], self._counts[index]], "group": self._keywords}


def _zeros(p: Any, is_one_number: bool) -> Any:
    if type(p) is np.ndarray:
        return np.zeros(() if is_one_number else p.shape, p.dtype)
    zeros = apply("zeros_like", p) if is_symbol(p) else p * 0
    return zeros.sum() if is_one_number else zeros
