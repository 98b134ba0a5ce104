"""`steplaw.identify`: which rule, dialect and rounding profile a subject follows."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from steplaw.api import format_named
from steplaw.catalog import RULES
from steplaw.numbers.formats import Format
from steplaw.oracle.errors import CheckError, WrongRuleError
from steplaw.oracle.examine import Examination, Progress
from steplaw.oracle.plan import Plan
from steplaw.oracle.report.report import Finding
from steplaw.oracle.running.subject import Subject, require_acceptable
from steplaw.subjects import Opener, with_subject

IDENTIFICATION_VERSION = 1


@dataclass(frozen=True)
class Identification:
    """True if the subject matches `rule`. Otherwise that is only the nearest."""

    subject: str
    rule: str
    difference: Finding | None  # the first, if it does not match
    profiles: tuple[str, ...]
    nearest_profile: str | None
    first_differing_bits: str | None
    also_matches: tuple[str, ...]  # rules that the options they share cannot tell from it

    def __bool__(self) -> bool:
        return self.difference is None

    def to_json(self) -> str:
        head = {"format": "steplaw-identification", "version": IDENTIFICATION_VERSION}
        return json.dumps(head | {"matches": bool(self)} | asdict(self), indent=1) + "\n"

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.difference:
            yield f"{self.subject} matches no rule in all its options. The nearest is {self.rule}:"
            yield f"\n{self.difference}"
            return
        yield f"{self.subject} follows {self.rule}: {RULES[self.rule].summary}"
        if self.nearest_profile:
            yield f"profile: none. The nearest is {self.nearest_profile}, which first differs in"
            yield f"  {self.first_differing_bits}"
        else:
            yield f"profile: {' and '.join(self.profiles) or 'not tested'}"
        if self.also_matches:
            yield f"on the options that it offers, it is also: {', '.join(self.also_matches)}"


def identify(
    subject: Any,
    *,
    dtype: Any = "float32",
    keywords: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    jobs: int = 1,
    cells: int = 1,
    progress: Progress = lambda rule: None,
) -> Identification:
    """Takes what `check` takes. It looks at the formula only, so a match is not yet a verdict."""
    work = partial(_identified, format_named(dtype), cells, progress)
    return with_subject(work, subject, keywords or {}, timeout, jobs)


def _identified(fmt: Format, cells: int, progress: Progress, opened: Opener) -> Identification:
    candidates: list[tuple[Plan, Subject]] = []
    errors: list[CheckError] = []
    for rule in RULES.values():
        try:
            subject = opened(rule)
            require_acceptable(rule, subject.offer.fixed)
            candidates.append((Plan(rule, fmt, quick=True, cells=cells), subject))
        except WrongRuleError as error:
            errors.append(error)
    if not candidates:
        raise CheckError(f"no rule suits it: {errors[0]}")
    return _best(candidates, progress)


def _best(candidates: list[tuple[Plan, Subject]], progress: Progress) -> Identification:
    """Any SGD is plain descent on lr alone, so only the rules that use most options compete."""

    def breadth(subject: Subject) -> int:
        return len({*subject.offer.options, *subject.offer.fixed})

    most = max(breadth(subject) for _, subject in candidates)
    runs = {}
    for plan, subject in candidates:
        if breadth(subject) == most:
            progress(plan.rule.name)
            telling = [check for check in plan.checks if check.tells_rules_apart]
            runs[plan.rule.name] = Examination(plan, subject).through(partial(plan.cases, telling))
    best = max(runs, key=lambda name: runs[name].share_passed)
    report = runs[best].report()
    if report.conforms:
        runs[best].require_evidence()
    others = [name for name, run in runs.items() if name != best and run.share_passed == 1]
    difference = next(iter(report.failures), None)
    return Identification(
        report.subject,
        best,
        difference,
        report.profiles,
        report.nearest_profile,
        report.first_differing_bits,
        tuple(others),
    )
