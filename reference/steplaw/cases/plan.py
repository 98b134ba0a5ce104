"""What a check is asked to do, and the cases that follow from it."""

import glob
import re
from collections.abc import Collection, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import permutations

from steplaw.cases import given_shapes, huge
from steplaw.cases.builder import Shape
from steplaw.cases.case import Case
from steplaw.cases.check import PRECISION, Check, Level
from steplaw.cases.checks import cases_of, checks_of
from steplaw.cases.domain import Domain, Feature
from steplaw.cases.formats import led_by, mixed, under
from steplaw.cases.narrowing import REMOVALS, within
from steplaw.errors import CheckError, WrongRuleError
from steplaw.numbers.formats import FLOAT32, Format, narrowest
from steplaw.numbers.precision import NEAREST, Contract, Precision
from steplaw.rules.rule import Rule

DEFAULT_SEARCH = 100
MOST_SEARCH = 1_000_000
MOST_CELLS = 1 << 16
LONGEST_SMALLEST_SIDE = 128


def is_gpu(device: str | None) -> bool:
    return device is not None and device.partition(":")[0] != "cpu"


@dataclass(frozen=True)
class Plan:
    rule: Rule
    fmt: Format = FLOAT32
    _: KW_ONLY
    seed: int = 0
    search: int = DEFAULT_SEARCH
    quick: bool = False
    only: str | None = None  # levels, checks, cases or glob patterns over them, between spaces
    strict: bool = False
    profile: str | None = None
    shrinks: bool = True
    cells: int = 1
    smallest_side: int = 0
    without: tuple[Feature, ...] = ()
    huge: bool = False
    shapes: tuple[Shape, ...] = ()  # that the user has asked for
    contract: Contract | None = None  # the words of `precision`
    mix: Format | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        self._require_a_sensible_contract()
        given_shapes.require_taken(self.rule, self.shapes)
        self._require_a_sensible_domain()
        if self.huge and not any(check.huge for check in checks_of(self.rule)):
            raise WrongRuleError(f"{self.rule.name} has sizes of its own, so --huge does not apply")
        if self.huge and huge.SIZE % self.cells:
            raise CheckError("with --huge, --cells must be a power of two")
        if self.profile is not None and self.profile not in self.rule.profile_names:
            known = ", ".join(self.rule.profile_names)
            raise CheckError(f"{self.rule.name} has no profile {self.profile!r}; it has {known}")
        if self.seed < 0:
            raise CheckError(f"the seed must be zero or more, not {self.seed}")
        if not 0 <= self.search <= MOST_SEARCH:
            raise CheckError(f"the search takes 0 to {MOST_SEARCH} cases, not {self.search}")

    def _require_a_sensible_domain(self) -> None:
        if not isinstance(self.cells, int) or not 1 <= self.cells <= MOST_CELLS:
            raise CheckError(f"--cells takes a number from 1 to {MOST_CELLS}, not {self.cells}")
        side = self.smallest_side
        if not isinstance(side, int) or not 0 <= side <= LONGEST_SMALLEST_SIDE:
            limit = f"a number from 0 to {LONGEST_SMALLEST_SIDE}"
            raise CheckError(f"--smallest-side takes {limit}, not {side}; see also --shape")
        if outside := [x for x in self.shapes if not replace(self.domain, cells=1).takes(x)]:
            raise CheckError(f"--shape gives {outside[0]}, which the subject is not meant to take")
        given = {"--cells": self.cells > 1, "--smallest-side": side, "--without": self.without}
        if self.rule.setting_keywords and (flags := [flag for flag in given if given[flag]]):
            why = f"{self.rule.name} has sizes of its own"
            raise WrongRuleError(f"{why}, so {flags[0]} does not apply")

    def _require_a_sensible_contract(self) -> None:
        rule, precision = self.rule, self.precision
        if self.mix is self.fmt:
            raise CheckError(f"--mix takes another format than that of --dtype, {self.fmt.name}")
        if self.mix and (not rule.takes_groups or rule.setting_keywords):
            raise WrongRuleError(
                f"{rule.name} steps all parameters as one, so they have one format"
            )
        needs_cases = precision.grad or precision.code or precision.update not in (None, NEAREST)
        if rule.setting_keywords and needs_cases:
            only = "compute, a format of state, and update=nearest"
            raise WrongRuleError(f"{rule.name} makes its own gradients, so it takes only {only}")
        if precision.code and not rule.cell_state:
            raise WrongRuleError(f"{rule.name} has no state for {precision.code.name} to quantize")

    @property
    def formats(self) -> list[Format]:
        return [self.fmt, self.mix] if self.mix else [self.fmt]

    @property
    def all_formats(self) -> set[Format]:
        """Of parameters and gradients."""
        return {*self.formats, self.precision.grad or self.fmt}

    @cached_property
    def precision(self) -> Precision:
        try:
            return replace(Precision.of(self.contract, self.formats), on_gpu=is_gpu(self.device))
        except ValueError as error:
            raise CheckError(str(error)) from error

    @cached_property
    def domain(self) -> Domain:
        return Domain(
            cells=self.cells,
            smallest_side=max(self.smallest_side, self.rule.smallest_side),
            largest_aspect=self.rule.largest_aspect,
            without=frozenset(self.without),
        )

    def precision_at(self, level: Level) -> Precision:
        """Wide state beside narrow arithmetic takes a coarser bound than undeclared state."""
        precision = self.precision
        is_beside_narrow = not precision.compute and precision.has_wide_state(
            narrowest(*self.all_formats)
        )
        return (
            replace(precision, state=None)
            if is_beside_narrow and level is not PRECISION
            else precision
        )

    @property
    def is_whole(self) -> bool:
        return not self.quick and self.only is None

    @property
    def checks(self) -> list[Check]:
        starts = [re.split(r"[*?\[]", each)[0] for each in self._patterns]
        return [
            check
            for check in checks_of(self.rule)
            if not (self.quick and check.heavy)
            and (self.huge or not check.huge)
            and (self.shapes or check is not given_shapes.CHECK)
            and any(check.applies(self.precision, fmt) for fmt in self.formats)
            and any(check.id.startswith(start) or start.startswith(check.id) for start in starts)
        ]

    def cases(self, checks: list[Check] | None = None) -> Iterator[Case]:
        """Before they are fitted to a subject's offer."""
        patterns = self._patterns
        for check in self.checks if checks is None else checks:
            for case in self._in_their_formats(check):
                names = (case.id, check.id, check.level.name)
                if not any(fnmatchcase(name, each) for name in names for each in patterns):
                    continue
                if check.feature in self.domain.lacks and REMOVALS[check.feature].is_in(case):
                    continue
                case = under(self.precision_at(check.level), case)
                yield from filter(None, [within(self.rule, self.domain, case)])

    def selecting(self, checks: Collection[str]) -> str:
        """The value of `only` that keeps what this plan has of those checks."""
        if self.only is None:
            return " ".join(checks)
        cases = self.cases([check for check in self.checks if check.id in checks])
        return " ".join(glob.escape(case.id) for case in cases)

    @property
    def _patterns(self) -> list[str]:
        return ["*"] if self.only is None else self.only.split()

    def _in_their_formats(self, check: Check) -> Iterator[Case]:
        def made_for(fmt: Format) -> Iterator[Case]:
            cases = cases_of(
                self.rule, check, fmt, self.seed, self.search, self.precision, self.shapes
            )
            if not self.precision and not self.mix:
                return cases
            # A row that repeats may be stored each time or only once.
            return (case for case in cases if not any(step.sparse for step in case.steps))

        if self.mix is None:
            yield from made_for(self.fmt)
        elif not check.level.depends_on_format:
            yield from (mixed(case, self.mix, n % 2) for n, case in enumerate(made_for(self.fmt)))
        else:
            for fmt, other in permutations(self.formats):
                if fmt.is_half or not other.is_half:
                    for case in made_for(fmt):
                        yield replace(led_by(other, case), id=f"{case.id}.{fmt.name}")

    def baseline(self) -> Iterator[Case]:
        """The plainest cases, whatever was selected."""
        whole = replace(self, only=None)
        return whole.cases([check for check in whole.checks if check.level.is_baseline])
