"""A tensor whose size does not fit in 32 bits."""

from collections.abc import Iterator

import numpy as np

from steplaw.cases.builder import Builder, labelled
from steplaw.cases.case import Case
from steplaw.cases.check import BEHAVIOUR, Check
from steplaw.numbers.arrays import Array

SIZE = 2**31 + 2**16  # a multiple of every usual tile
MARKS = 128  # places at which some cells are not zero
SUMMARIES = 2  # the least and the greatest of all other cells, which must stay zero
_WIDTH = 4


def marked_cells(size: int) -> Array:
    """Both ends, and both sides of each power of two and of evenly spaced places between."""
    places = [*range(0, size, size // MARKS), *(1 << n for n in range(size.bit_length())), size]
    cells = np.unique(np.add.outer(places, np.arange(-_WIDTH, _WIDTH)))
    return cells[(cells >= 0) & (cells < size)]


def huge_tensor(b: Builder) -> Iterator[Case]:
    """The case holds only the cells that are not zero, and then a summary of the rest."""
    p, g = (b.integers((marked_cells(SIZE).size + SUMMARIES,)) for _ in range(2))
    p[-SUMMARIES:] = g[-SUMMARIES:] = 0
    options = b.dyadic_options(())
    yield b.case(labelled((), "2^31"), options, [p], [b.step([g])], dyadic=True, huge_size=SIZE)


CHECK = Check(BEHAVIOUR, "huge-tensor", huge_tensor, "conformance#shapes-and-sizes", huge=True)
