"""What a step is given and gives, and a guard that finds the mistakes in a user's own."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from traceback import walk_tb
from typing import Any, Generic, Literal, TypeAlias, TypeGuard

import numpy as np

from steplaw.errors import CheckError, words_of
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.options import Options

State: TypeAlias = Mapping[str, N]
# One number for each cell; fewer, as the step makes them; one number, made of the options and the
# count alone; or the parameter's count of steps.
StateKind: TypeAlias = Literal["like_param", "reduced", "follows_count", "counter"]


@dataclass(frozen=True)
class Stepped(Generic[N]):
    param: N
    state: State[N]
    grad: N | None = None  # what the step leaves in the caller's gradient, if it writes there


# `step(ar, o, p, g, state, t)`, over any arithmetic. Some rules take a second gradient last.
Step: TypeAlias = Callable[..., Stepped[Any]]


class RuleError(CheckError):
    """A mistake in a rule. The message begins with its place."""


class _Declared(Mapping[str, N]):
    def __init__(self, kinds: Mapping[str, StateKind], state: State[N]) -> None:
        self._kinds, self._state = kinds, state

    def __getitem__(self, name: str) -> N:
        if name not in self._kinds:
            raise TypeError(f"the state {name!r} is not declared in the rule's `state`")
        return self._state[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._state)

    def __len__(self) -> int:
        return len(self._state)


def guarded(step: Step, kinds: Mapping[str, StateKind]) -> Step:
    """The same step, which raises `RuleError` for a mistake on whatever path a run reaches it."""

    @wraps(step)
    def guarded_step(
        ar: Arithmetic[N], o: Options, p: N, g: N, state: State[N], t: int, *second: N
    ) -> Stepped[N]:
        try:
            stepped = step(ar, o, p, g, _Declared(kinds, state), t, *second)
        except Exception as error:
            raise RuleError(f"{_place_of(error, step)}: {words_of(error)}") from error
        is_stepped = isinstance(stepped, Stepped) and isinstance(stepped.state, Mapping)
        if not is_stepped or not _is_number(stepped.param, p):
            raise RuleError(f"{_place(step, 'return')}: it must return Stepped(param, state)")
        if not ar.spreads_over(stepped.param, p):
            raise RuleError(f"{_place(step, 'return')}: the new parameter has another shape")
        for name, value in stepped.state.items():
            if problem := _problem(ar, kinds.get(name), value, p):
                place = _place(step, f'"{name}"', f"'{name}'")
                raise RuleError(f"{place}: the state {name!r} {problem}")
        return replace(stepped, state=dict(stepped.state))

    return guarded_step


def _is_number(value: object, p: N) -> TypeGuard[N]:
    """Of p's arithmetic. NumPy has two types for one, where a constant is no array."""
    of_numpy = np.ndarray | np.floating
    return isinstance(value, of_numpy if isinstance(p, of_numpy) else type(p))


def _problem(ar: Arithmetic[N], kind: str | None, value: object, p: N) -> str | None:
    if kind in (None, "counter"):
        return 'is not declared as "like_param" or "reduced" in the rule\'s `state`'
    if not _is_number(value, p):
        return "is no number of the arithmetic"
    if kind == "like_param" and not ar.spreads_over(value, p):
        return 'does not have the parameter\'s shape, so declare it as "reduced"'
    return None


def _place_of(error: Exception, step: Step) -> str:
    """The last line of the step's own file that was reached."""
    file = getattr(getattr(step, "__code__", None), "co_filename", None)
    frames = walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return f"{file}, line {lines[-1]}" if lines else _place(step, "def ")


def _place(step: Step, *words: str) -> str:
    """The last line of the step that has one of these words."""
    try:
        lines, first = inspect.getsourcelines(step)
    except (OSError, TypeError):
        return "the rule's step"
    found = [n for n, line in enumerate(lines, first) if any(word in line for word in words)]
    return f"{inspect.getsourcefile(step)}, line {found[-1] if found else first}"
