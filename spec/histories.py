"""A rule as a function of all that it has seen, and the run that follows from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from sympy import Expr

from spec.principles import Choices, Point, Rates, Real, Shape, each_step, exact, in_slope, slope


@dataclass(frozen=True)
class Visit(Generic[Shape]):
    """What one step is given."""

    param: Shape
    gradient: Shape
    rate: Expr


@dataclass(frozen=True)
class Written:
    """In place of a start: the caller writes the parameter before every step."""

    params: Sequence[Any]


def unrolled(
    point: Callable[[Sequence[Visit[Shape]]], Point[Shape]],
    start: Any,
    gradients: Sequence[Any],
    rates: Rates,
    read: Callable[[Any], Shape] = exact,
) -> list[Point[Shape]]:
    """`point` says where the last step of a history ends."""
    history: list[Visit[Shape]] = []
    points: list[Point[Shape]] = []
    for gradient, rate in zip(gradients, each_step(rates, len(gradients)), strict=True):
        if isinstance(start, Written):
            param = read(start.params[len(history)])
        else:
            param = points[-1].param if points else read(start)
        history.append(Visit(param, read(gradient), rate))
        points.append(point(history))
    return points


def slopes_of(
    history: Sequence[Visit[Expr]], weight_decay: Real, choices: Choices, maximize: bool = False
) -> list[Expr]:
    coupled = in_slope(weight_decay, choices)
    return [slope(visit.param, visit.gradient, coupled, maximize) for visit in history]


def count_of(history: Sequence[object], choices: Choices, clock: Sequence[int]) -> int:
    """`clock` has, for each gradient, the optimizer's steps so far, this one included."""
    return clock[len(history) - 1] if clock and choices.get("count") == "shared" else len(history)
