"""What a check is asked to do, and the cases that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from steplaw.numbers.formats import FLOAT32, Format
from steplaw.oracle.case import Case
from steplaw.oracle.cases import cases_of
from steplaw.oracle.errors import CheckError
from steplaw.oracle.report.deviations import Deviation
from steplaw.oracle.rule import Check, Rule

DEFAULT_SEARCH = 100
MOST_SEARCH = 1_000_000


@dataclass(frozen=True)
class Plan:
    rule: Rule
    fmt: Format = FLOAT32
    seed: int = 0
    search: int = DEFAULT_SEARCH
    quick: bool = False
    only: str | None = None  # a level, a check or a case, or a glob pattern over case ids
    strict: bool = False
    profile: str | None = None
    shrinks: bool = True
    deviations: tuple[Deviation, ...] = ()

    def __post_init__(self) -> None:
        if self.profile is not None and self.profile not in self.rule.profiles:
            known = ", ".join(self.rule.profiles)
            raise CheckError(f"{self.rule.name} has no profile {self.profile!r}; it has {known}")
        if self.seed < 0:
            raise CheckError(f"the seed must be zero or more, not {self.seed}")
        if not 0 <= self.search <= MOST_SEARCH:
            raise CheckError(f"the search takes 0 to {MOST_SEARCH} cases, not {self.search}")

    @property
    def is_whole(self) -> bool:
        return not self.quick and self.only is None

    @property
    def checks(self) -> list[Check]:
        start = (self.only or "").partition("*")[0]
        return [
            check
            for check in self.rule.checks
            if not (self.quick and check.heavy)
            and (check.id.startswith(start) or start.startswith(check.id))
        ]

    def cases(self, checks: list[Check] | None = None) -> Iterator[Case]:
        """Before they are fitted to a subject's offer."""
        for check in self.checks if checks is None else checks:
            for case in cases_of(self.rule, check, self.fmt, self.seed, self.search):
                names = (case.id, case.check, case.level)
                if self.only is None or any(fnmatchcase(name, self.only) for name in names):
                    yield case
