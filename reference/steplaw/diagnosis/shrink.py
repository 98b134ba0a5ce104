"""Makes a check's case, or an audit's step, as small as it can be while it still fails."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Failure = TypeVar("Failure")
Candidate = TypeVar("Candidate")

BUDGET = 250_000  # in the candidates' own cost, and so the same on every machine
COST_OF_A_RUN = 1000


def smallest(
    failure: Failure,
    moves: Sequence[Callable[[Failure], Iterable[Candidate]]],
    attempt: Callable[[Candidate], Failure | None],
    cost: Callable[[Candidate], int] = lambda _: 0,
) -> Failure:
    """Each move offers smaller candidates. The first that still fails takes the failure's place."""
    budget, improved = BUDGET, True
    while improved:
        improved = False
        for move in moves:
            candidates = iter(move(failure))
            while (candidate := next(candidates, None)) is not None:
                budget -= COST_OF_A_RUN + cost(candidate)
                if budget < 0:
                    return failure
                if (again := attempt(candidate)) is not None:
                    failure, improved = again, True
                    candidates = iter(move(failure))
    return failure


def windows(shape: tuple[int, ...], cell: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Shorter along one axis: around the wrong cell, and from the start.

    Some lengths keep the remainder that a vector loop leaves.
    """
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        size, wrong = shape[axis], cell[axis] if cell else 0
        powers = [1 << n for n in range(size.bit_length())]
        lengths = {n for power in powers for n in (power, power + 1, power + size % power)}
        for length in sorted(n for n in {*lengths, wrong + 1} if n < size):
            for start in dict.fromkeys([min(wrong - wrong % length, size - length), 0]):
                yield (slice(None),) * axis + (slice(start, start + length),)
