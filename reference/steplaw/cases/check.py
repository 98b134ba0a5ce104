"""A check is a family of cases with one purpose. Checks are grouped in levels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from steplaw.cases.builder import Builder
from steplaw.cases.case import Case
from steplaw.cases.domain import Feature
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import Precision

# What is asked of a whole run, once each of its steps is allowed.
WholeRunTest: TypeAlias = Literal["drift", "bias", "independence", "iteration", "blow-up"]
STATISTICAL_TESTS = frozenset({"drift", "bias", "independence"})


@dataclass(frozen=True)
class Level:
    name: str
    is_baseline: bool = False  # what any subject must pass; other results are read against it
    notes_legal_variation: bool = False  # the sign of zero, and flushed subnormals
    watches_memory: bool = False
    compares_bits: bool = False
    depends_on_format: bool = False  # its cases lose their point if they are cast to another


RULE = Level("rule", is_baseline=True)
ACCURACY = Level("accuracy")
EDGES = Level("edges", notes_legal_variation=True)
BEHAVIOUR = Level("behaviour", watches_memory=True)
PRECISION = Level("precision", depends_on_format=True)
BITS = Level("bits", compares_bits=True)
LEVELS = {each.name: each for each in (RULE, ACCURACY, EDGES, BEHAVIOUR, PRECISION, BITS)}


@dataclass(frozen=True)
class Check:
    level: Level
    name: str
    cases: Callable[[Builder], Iterator[Case]]
    clause: str
    advice: str = ""  # if set, a failure is only a note, for this reason
    heavy: bool = False  # left out of a quick run
    huge: bool = False  # left out unless it is asked for
    keeps_shapes: bool = False  # its cases are made in the shapes that the rule takes
    may_take_long: bool = False  # a right subject may run out of time, so that is no failure
    needs: str = ""  # a method without which a subject gets none of its cases
    feature: Feature | None = None  # that it is about: `--without` drops its cases that have it
    tells_rules_apart: bool = False
    is_ordinary: bool = (
        False  # nothing underflows or overflows, so a true cause must fit every case
    )
    tells_contracts_apart: bool = False
    backs_contract: bool = False  # a contract gets no verdict unless a case of it is judged
    applies: Callable[[Precision, Format], bool] = lambda precision, fmt: True
    whole_run_tests: tuple[WholeRunTest, ...] = ()

    @property
    def is_statistical(self) -> bool:
        return not STATISTICAL_TESTS.isdisjoint(self.whole_run_tests)

    @property
    def id(self) -> str:
        return f"{self.level.name}/{self.name}"
