"""A half-precision weight may lose one move, but not every move that rounding would have kept."""

from dataclasses import dataclass

import numpy as np

from steplaw.auditing.clearing import in_own_format
from steplaw.auditing.transition import Transition
from steplaw.bound.ranges import flat
from steplaw.bound.step import PARAM
from steplaw.numbers.arrays import Array
from steplaw.numbers.grid import gap_at

# Stochastic rounding loses each such move with a chance below 1/2, and so 64 in a row with one of
# 5e-20. That keeps a false alarm below 1e-9 in 10^10 steps of parameters.
FEWEST_LOST, FEWEST_STEPS = 64, 3
# In gaps to the next number. A move of this size passes the middle even if it comes a fifth short.
SHORTEST_MOVE = 5 / 8
SHORTEST_MOVE_IN_PARTS = 2  # it has a part that passes the middle, if it has no more than three


def would_move(t: Transition, move: Array) -> Array:
    """The cells that rounding to nearest moves, be it once or after each operation."""
    before, narrow = flat(t.before[PARAM]), in_own_format(t)
    gaps: Array = abs(move) / gap_at(before + move / 2, t.contract.fmt)
    if narrow is None:
        return gaps > SHORTEST_MOVE_IN_PARTS
    return np.asarray((gaps > SHORTEST_MOVE) & (flat(narrow) != before))


@dataclass
class Stillness:
    """Of one parameter, since it last made such a move."""

    since: int = 0
    steps: int = 0
    lost: int = 0

    def add(self, step: int, must_move: Array, has_moved: Array) -> str | None:
        """What was seen, once that is too much for any way of rounding."""
        if (must_move & has_moved).any():
            self.steps = self.lost = 0
        elif must_move.any():
            self.since = self.since if self.steps else step
            self.steps, self.lost = self.steps + 1, self.lost + int(must_move.sum())
            if self.lost >= FEWEST_LOST and self.steps >= FEWEST_STEPS:
                moves = f"{self.lost} moves that rounding to nearest would have kept"
                return f"in {self.steps} steps it has made none of {moves}"
        return None
