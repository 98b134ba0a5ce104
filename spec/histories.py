"""A rule as a function of all that it has seen, and the run that follows from it.

A rule looks at its past only through a `Sum`. So a proof may put unknowns in place of the past,
and what it shows of the next step then holds after any number of steps.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from sympy import Expr, S

from spec.principles import PYTORCH, Choices, Point, Tensor, exact, largest
from spec.tensors import Cells, tensor


@dataclass(eq=False)
class History:
    """The steps that a parameter has seen. This class itself is the history without any."""

    count: Any
    cells: Cells
    choices: Choices

    def has_begun(self, total: "Sum") -> bool:
        """Whether any step has given it a term."""
        return False

    def terms(self, total: "Sum") -> list[Tensor]:
        """Each term, times the share that every later step kept of the past."""
        return []


@dataclass(eq=False)
class Step(History):
    """A history, known by its last step."""

    before: History
    param: Tensor
    gradient: Any  # None at a step that is counted, and that this parameter has missed
    options: Any

    def __post_init__(self) -> None:
        self._terms: dict[Sum, list[Tensor]] = {}

    def has_begun(self, total: "Sum") -> bool:
        return total.takes(self) or self.before.has_begun(total)

    def terms(self, total: "Sum") -> list[Tensor]:
        if not total.takes(self):
            return self.before.terms(total)
        if total not in self._terms:
            earlier = self.before.terms(total) or [total.start(self)]
            kept = total.kept(self)
            self._terms[total] = [*(each * kept for each in earlier), total.newest(self)]
        return self._terms[total]


def zero(now: Step) -> Expr:
    return S.Zero


def one(now: Step) -> Expr:
    return S.One


def always(now: Step) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Sum:
    """Over the steps of a history. Each step adds a term, and keeps a share of all earlier ones."""

    name: str
    term: Callable[[Step], Tensor]
    kept: Callable[[Step], Tensor] = one
    start: Callable[[Step], Tensor] = zero  # what its first step finds there
    where: Callable[[Step], bool] = always  # other steps leave it alone
    is_shared: bool = False  # among parameters, so that it goes on at a missed step

    def takes(self, now: Step) -> bool:
        return (self.is_shared or now.gradient is not None) and self.where(now)

    def newest(self, now: Step) -> Tensor:
        return self.term(now)

    def __call__(self, history: History) -> Tensor:
        return sum(history.terms(self), S.Zero)


class Average(Sum):
    """Each sample takes the share that is not kept of the past."""

    def newest(self, now: Step) -> Tensor:
        return self.term(now) * (1 - self.kept(now))


class Maximum(Sum):
    """The largest term. No share that is kept may be negative."""

    def __call__(self, history: History) -> Tensor:
        return largest(*history.terms(self))


def remembered(history: History, *totals: Sum) -> dict[str, Tensor]:
    """A rule's state: those of its sums that have begun."""
    return {total.name: total(history) for total in totals if history.has_begun(total)}


@dataclass(frozen=True)
class Written:
    """In place of a start: the caller writes the parameter before every step."""

    params: Sequence[Any]


@dataclass(frozen=True)
class Resumed:
    """In place of a start: a run that is under way."""

    history: History
    param: Any


@dataclass(frozen=True)
class Clock:
    """The optimizer's steps, as one parameter meets them."""

    steps: Sequence[int]  # at each of its gradients: how many there have been, this one included
    before_joining: int = 0  # how many there were before its group was added


def count_of(choices: Choices, gradients: Any, steps: Any, before_joining: Any) -> Any:
    """The `t` of a parameter that has had so many gradients, after so many steps."""
    if choices.get("count") == "shared":
        return steps
    return steps - before_joining if choices.get("count") == "group" else gradients


def with_defaults(choices: Choices, **defaults: str) -> Choices:
    return ChainMap(choices, defaults)  # type: ignore[arg-type]


def unrolled(
    point: Callable[[Step], Point],
    start: Any,
    gradients: Sequence[Any],
    choices: Choices = PYTORCH,
    clock: Clock | None = None,
    read: Callable[[Any], Any] = tensor,
    **options: Any,
) -> list[Point]:
    """`point` says where the last step of a history ends, and `read` takes in a gradient."""
    if isinstance(start, Resumed):
        history, param = start.history, tensor(start.param)
    else:
        param = tensor(start.params[0] if isinstance(start, Written) else start)
        history = History(0, Cells(np.shape(param)), choices)
    points = []
    for n, gradient in enumerate(gradients):
        if isinstance(start, Written):
            param = tensor(start.params[n])
        t = count_of(choices, n + 1, clock.steps[n], clock.before_joining) if clock else None
        missed = 0 if t is None else t - history.count - 1
        for each in [None] * missed + [read(gradient)]:
            present = _options_at(n, options)
            now = Step(history.count + 1, history.cells, choices, history, param, each, present)
            history = now
        points.append(point(now))
        param = points[-1].param
    return points


def _options_at(n: int, options: Mapping[str, Any]) -> Any:
    def present(name: str, value: Any) -> Any:
        varies = isinstance(value, Sequence if name == "lr" else list)
        return _exact_option(value[n] if varies else value)

    return SimpleNamespace(**{name: present(name, value) for name, value in options.items()})


def _exact_option(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_exact_option, value))
    return value if isinstance(value, bool | str | None) else exact(value)
