"""What a check is asked to do, and the cases that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from steplaw.numbers.formats import FLOAT32, Format
from steplaw.oracle.case import Case
from steplaw.oracle.cases import cases_of, huge
from steplaw.oracle.cases.tiles import tiled
from steplaw.oracle.check import Check
from steplaw.oracle.errors import CheckError, WrongRuleError
from steplaw.oracle.report.deviations import Deviation
from steplaw.oracle.rule import CheckedRule

DEFAULT_SEARCH = 100
MOST_SEARCH = 1_000_000
MOST_CELLS = 1 << 16


@dataclass(frozen=True)
class Plan:
    rule: CheckedRule
    fmt: Format = FLOAT32
    seed: int = 0
    search: int = DEFAULT_SEARCH
    quick: bool = False
    only: str | None = None  # a level, a check or a case, or a glob pattern over case ids
    strict: bool = False
    profile: str | None = None
    shrinks: bool = True
    deviations: tuple[Deviation, ...] = ()
    cells: int = 1
    huge: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.cells, int) or not 1 <= self.cells <= MOST_CELLS:
            raise CheckError(f"--cells takes a number from 1 to {MOST_CELLS}, not {self.cells}")
        lacks_huge = self.huge and not any(check.huge for check in self.rule.checks)
        if lacks_huge or (self.cells > 1 and self.rule.setting_keywords):
            flag = "--huge" if lacks_huge else "--cells"
            raise WrongRuleError(f"{self.rule.name} has sizes of its own, so {flag} does not apply")
        if self.huge and huge.SIZE % self.cells:
            raise CheckError("with --huge, --cells must be a power of two")
        if self.profile is not None and self.profile not in self.rule.profile_names:
            known = ", ".join(self.rule.profile_names)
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
            and (self.huge or not check.huge)
            and (check.id.startswith(start) or start.startswith(check.id))
        ]

    def cases(self, checks: list[Check] | None = None) -> Iterator[Case]:
        """Before they are fitted to a subject's offer."""
        for check in self.checks if checks is None else checks:
            for case in cases_of(self.rule, check, self.fmt, self.seed, self.search):
                names = (case.id, check.id, check.level.name)
                if self.only is None or any(fnmatchcase(name, self.only) for name in names):
                    yield tiled(case, self.cells)

    def baseline(self) -> Iterator[Case]:
        """The plainest cases, whatever was selected."""
        whole = replace(self, only=None)
        return whole.cases([check for check in whole.checks if check.level.is_baseline])
