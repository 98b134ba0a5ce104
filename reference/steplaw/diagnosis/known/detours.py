"""The few ways in which a known fault changes what an operation does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steplaw.cases.case import Operation, Step
from steplaw.cases.following import Advance, with_results
from steplaw.cases.position import Parameter, Position
from steplaw.diagnosis.hypothesis import Detour
from steplaw.numbers.arrays import Array, Cells, dtype_of
from steplaw.numbers.formats import Format


def before(kind: type[Operation], change: Callable[[Parameter], Parameter]) -> Detour:
    """Each parameter is changed before each such operation."""

    def detour(onward: Advance, position: Position, operation: Operation) -> Position:
        if isinstance(operation, kind):
            position = position._replace(params=tuple(map(change, position.params)))
        return onward(position, operation)

    return detour


def at_steps(detour: Callable[[Advance, Position, Step], Position]) -> Detour:
    def of_any(onward: Advance, position: Position, operation: Operation) -> Position:
        if isinstance(operation, Step):
            return detour(onward, position, operation)
        return onward(position, operation)

    return of_any


def instead(change: Callable[[Position, Step], Step]) -> Detour:
    """Another step is taken in place of each."""
    return at_steps(lambda onward, position, step: onward(position, change(position, step)))


def only_for(index: int, step: Step) -> Step:
    return replace(step, grads=tuple(g if i == index else None for i, g in enumerate(step.grads)))


def each_alone(change: Callable[[Position, Step, int], Position]) -> Detour:
    """Each parameter is stepped from a position of its own."""

    def detour(onward: Advance, position: Position, step: Step) -> Position:
        after = onward(position, step)
        alone = {i: onward(change(position, step, i), only_for(i, step)) for i in after.stepped}
        return with_results(after, {index: each.stepped[index] for index, each in alone.items()})

    return at_steps(detour)


@np.errstate(all="ignore")
def narrowed(values: Cells, fmt: Format) -> Array:
    return np.asarray(values).astype(dtype_of(fmt)).astype(np.float64)
