"""The error of a step's move, apart from that of adding it to the parameter.

Multiplied out, a new parameter is the product `p * 1` and some others. Those others are the move.
A subject that keeps small moves may compute them narrowly, but must add them to `p` widely.
"""

from typing import NamedTuple

import numpy as np

from steplaw.bound.enclosure import Enclosure
from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import FLOAT64


class Move(NamedTuple):
    error: Cells
    size: Cells  # its products, each at its largest, add up to no more. 0: there are none


def move_of(p: Enclosure, new: Enclosure) -> Move:
    ar, roundings = new.ar, new.roundings
    magnitude = np.fmax(new.magnitude - p.magnitude, abs(new.value - p.value))
    reach = np.maximum(new.reach - p.reach, magnitude != 0)
    growth = ar.growth(roundings)
    rounding = growth * magnitude + roundings * ar.underflow * (1 + growth) * reach
    # What p hands down through `p * (1 - a)` is less by a share `a`, where the move's is more.
    through_decay = np.where(p.inherited == 0, 0.0, 2 * magnitude * p.inherited / p.magnitude)
    inherited = np.maximum(new.inherited - p.inherited, 0) + through_decay
    of_subtractions = 2 * roundings * FLOAT64.unit_roundoff * new.magnitude
    error = np.where(reach == 0, 0.0, np.fmin(rounding + inherited + of_subtractions, np.inf))
    return Move(error, magnitude + error)
