"""Cases that Hypothesis draws, mixing what the fixed checks try one at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from steplaw.oracle.case import Case
from steplaw.oracle.cases.builder import Builder
from steplaw.oracle.check import BEHAVIOUR, Check

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

CHOICES = 4096  # bytes for each case


def draw_cases(b: Builder, strategy: "SearchStrategy[Case]") -> Iterator[Case]:
    """Feeds seeded bytes to the strategy.

    Hypothesis's own engine also draws constants from the user's source, so there a case would
    depend on more than the seed.
    """
    from hypothesis import given, settings

    drawn: list[Case] = []

    @settings(database=None, deadline=None)
    @given(strategy)
    def collect(case: Case) -> None:
        drawn.append(case)

    test: Any = collect
    for number in range(b.search):
        while not drawn:
            test.hypothesis.fuzz_one_input(b.rng.bytes(CHOICES))
        yield replace(drawn.pop(), id=str(number))


def search(b: Builder) -> Iterator[Case]:
    if b.search:  # importing Hypothesis is a good part of a quick run
        from steplaw.oracle.cases.strategies import cases

        yield from draw_cases(b, cases(b.rule, b.fmt))


CHECK = Check(BEHAVIOUR, "search", search, "the-update", heavy=True)
