"""Runs shipped code that branches on its numbers, once along every path."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass
class Path:
    """Takes the ways that it is told to, and the first one at every further fork."""

    choices: list[int]
    conditions: list[Any] = field(default_factory=list)  # of the comparisons along this path
    widths: list[int] = field(default_factory=list)  # of the forks that it has passed

    def pick(self, ways: Sequence[Result]) -> Result:
        if len(self.widths) == len(self.choices):
            self.choices.append(0)
        self.widths.append(len(ways))
        return ways[self.choices[len(self.widths) - 1]]

    def branch(self, condition: Any) -> bool:
        taken = self.pick([True, False])
        self.conditions.append(condition if taken else ~condition)
        return taken


def every_path(function: Callable[[Path], Result]) -> Iterator[tuple[list[Any], Result]]:
    """Each path's conditions and result. Those that leave the first way least often come first."""
    pending: deque[list[int]] = deque([[]])
    while pending:
        path = Path(pending.popleft())
        told = len(path.choices)
        result = function(path)
        for fork in range(told, len(path.choices)):
            pending += [[*path.choices[:fork], way] for way in range(1, path.widths[fork])]
        yield path.conditions, result
