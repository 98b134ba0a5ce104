"""What the adapters of other libraries share."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from traceback import walk_tb
from typing import TypeVar

from steplaw.errors import WrongRuleError, words_of
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.running.drive import AdapterError

T = TypeVar("T")

RATES = {"learning_rate", "lr"}
LONGEST_RUN = 2000  # steps, for a library that takes up to a millisecond over each
UNCOMPILED = "the kernels that torch.compile makes of its step: each shape would need its own"


def uncompiled(function: Callable[..., T]) -> Callable[..., T]:
    """What `torch.compile` was given, if it has wrapped this function."""
    if not inspect.isfunction(function) or hasattr(function, "_torchdynamo_disable"):
        return function
    return getattr(function, "_torchdynamo_orig_callable", function)


def require_one_gradient(rule: Rule, subject: str) -> None:
    if rule.takes_two_gradients or rule.setting_keywords:
        raise WrongRuleError(f"{subject} cannot be given the inputs of {rule.name}")


def zero_as_none(build: Callable[..., object], keywords: Mapping[str, object]) -> dict[str, object]:
    """The rules switch a term off with 0, and these libraries with a default of None."""
    listed = inspect.signature(build).parameters
    optional = {name for name in listed if listed[name].default is None} - RATES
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


def call_subject(function: Callable[..., T], /, *arguments: object, **keywords: object) -> T:
    """An adapter enters the subject through this, so that a traceback tells whose error it is."""
    return function(*arguments, **keywords)


def adapter_class(cls: type[T]) -> type[T]:
    """What its methods raise outside `call_subject` is steplaw's fault, and no finding."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _guarded(method, cls.__module__.rpartition(".")[2]))
    return cls


def _guarded(method: Callable[..., T], library: str) -> Callable[..., T]:
    @wraps(method)
    def guarded(*arguments: object, **keywords: object) -> T:
        try:
            return method(*arguments, **keywords)
        except NotImplementedError:
            raise
        except Exception as error:
            if any(f.f_code is call_subject.__code__ for f, _ in walk_tb(error.__traceback__)):
                raise
            blame = f"steplaw's adapter for {library} has failed, perhaps on this version of it"
            raise AdapterError(f"{blame}: {words_of(error)}") from error

    return guarded
