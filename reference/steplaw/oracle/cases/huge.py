"""A tensor whose size does not fit in 32 bits."""

from collections.abc import Iterator

from steplaw.oracle.case import Case
from steplaw.oracle.cases.builder import Builder, labelled
from steplaw.oracle.check import BEHAVIOUR, Check
from steplaw.oracle.running.huge import SUMMARIES, marked_cells

SIZE = 2**31 + 2**16  # a multiple of every usual tile


def huge_tensor(b: Builder) -> Iterator[Case]:
    """The case holds only the cells that are not zero, and then a summary of the rest."""
    p, g = (b.integers((marked_cells(SIZE).size + SUMMARIES,)) for _ in range(2))
    p[-SUMMARIES:] = g[-SUMMARIES:] = 0
    options = b.dyadic_options(())
    yield b.case(labelled((), "2^31"), options, [p], [b.step([g])], dyadic=True, huge_size=SIZE)


CHECK = Check(BEHAVIOUR, "huge-tensor", huge_tensor, "conformance#shapes-and-sizes", huge=True)
