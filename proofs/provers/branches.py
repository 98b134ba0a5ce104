"""Runs shipped code that branches on its numbers, once along every path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass
class Path:
    """Takes the branches that it is told to, and the true one at every further comparison."""

    choices: list[bool]
    conditions: list[Any] = field(default_factory=list)  # together, they lead along this path

    def branch(self, condition: Any) -> bool:
        if len(self.conditions) == len(self.choices):
            self.choices.append(True)
        taken = self.choices[len(self.conditions)]
        self.conditions.append(condition if taken else ~condition)
        return taken


def every_path(function: Callable[[Path], Result]) -> Iterator[tuple[list[Any], Result]]:
    """Each path's conditions and result. `function` hands its comparisons to the path."""
    pending: list[list[bool]] = [[]]
    while pending:
        path = Path(pending.pop())
        told = len(path.choices)
        result = function(path)
        pending += [[*path.choices[:fork], False] for fork in range(told, len(path.choices))]
        yield path.conditions, result
