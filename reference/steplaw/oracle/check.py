"""A check is a family of cases with one purpose. Checks are grouped in levels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from steplaw.oracle.case import Case

if TYPE_CHECKING:
    from steplaw.oracle.cases.builder import Builder


@dataclass(frozen=True)
class Level:
    name: str
    is_baseline: bool = False  # what any subject must pass; other results are read against it
    notes_legal_variation: bool = False  # the sign of zero, and flushed subnormals
    watches_memory: bool = False
    compares_bits: bool = False


RULE = Level("rule", is_baseline=True)
ACCURACY = Level("accuracy")
EDGES = Level("edges", notes_legal_variation=True)
BEHAVIOUR = Level("behaviour", watches_memory=True)
BITS = Level("bits", compares_bits=True)
LEVELS = {each.name: each for each in (RULE, ACCURACY, EDGES, BEHAVIOUR, BITS)}


@dataclass(frozen=True)
class Check:
    level: Level
    name: str
    cases: "Callable[[Builder], Iterator[Case]]"
    clause: str
    advice: str = ""  # if set, a failure is only a note, for this reason
    heavy: bool = False  # left out of a quick run
    huge: bool = False  # left out unless it is asked for
    needs: str = ""  # a method without which a subject gets none of its cases
    tells_rules_apart: bool = False
    tests_causes: bool = False  # its data are so ordinary that a true cause must fit every case

    @property
    def id(self) -> str:
        return f"{self.level.name}/{self.name}"
