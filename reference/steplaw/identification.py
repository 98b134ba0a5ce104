"""`steplaw.identify`: which rule, dialect and rounding profile a subject follows."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from steplaw.api import format_named
from steplaw.catalog import RULES, rule_named
from steplaw.errors import CheckError, WrongRuleError
from steplaw.numbers.precision import FormatName
from steplaw.oracle.diagnosis.dialects import Choices, matching_dialects, namings, undecided
from steplaw.oracle.examine import Examination, Progress
from steplaw.oracle.loading import SubjectName
from steplaw.oracle.plan import Plan
from steplaw.oracle.report.commands import Commands, LiveCommands
from steplaw.oracle.report.report import Finding, precision_flags
from steplaw.oracle.rule import CheckedRule
from steplaw.oracle.running.subject import Subject, require_acceptable
from steplaw.rules.common import DECOUPLES
from steplaw.rules.rule import Rule
from steplaw.subjects import Opener, with_subject
from steplaw.subjects.devices.placement import Placement, TorchDevice

IDENTIFICATION_VERSION = 1


@dataclass(frozen=True)
class Identification:
    """True if the subject matches `rule` under some choices. Otherwise that is only the nearest."""

    subject: str
    rule: str
    difference: Finding | None  # the first, if it does not match
    profiles: tuple[str, ...]
    nearest_profile: str | None
    first_differing_bits: str | None
    also_matches: tuple[str, ...]  # rules that the options they share cannot tell from it
    arguments: tuple[str, ...] = ()  # the words that select it for `steplaw check`
    choices: dict[str, str] = field(default_factory=dict)  # those among the arguments
    undecided: dict[str, list[str]] = field(default_factory=dict)  # values that all match
    precision: dict[str, str] = field(default_factory=dict)  # the contract that it appears to keep
    command: str | None = None  # the whole command that checks it against this rule

    def __bool__(self) -> bool:
        return self.difference is None

    def to_json(self) -> str:
        head = {"format": "steplaw-identification", "version": IDENTIFICATION_VERSION}
        return json.dumps(head | {"matches": bool(self)} | asdict(self), indent=1) + "\n"

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        words = shlex.join(self.arguments or [self.rule])
        if self.difference:
            yield f"{self.subject} matches no rule in all its options. The nearest is {words}:"
            yield f"\n{self.difference}"
            return
        summary = f": {RULES[self.rule].summary}" if self.rule in RULES and not self.choices else ""
        yield f"{self.subject} follows {words}{summary}"
        if self.nearest_profile:
            yield f"profile: none. The nearest is {self.nearest_profile}, which first differs in"
            yield f"  {self.first_differing_bits}"
        else:
            yield f"profile: {' and '.join(self.profiles) or 'not tested'}"
        if self.precision:
            yield f"precision: it appears to keep {precision_flags(self.precision)}"
        if self.also_matches:
            yield f"on the options that it offers, it is also: {', '.join(self.also_matches)}"
        for name, values in self.undecided.items():
            yield f"its options cannot tell these apart: {name}={' or '.join(values)}"
        if self.command:
            yield f"next: this was only the formula; for a verdict, run:\n      {self.command}"


def identify(
    subject: SubjectName,
    *,
    rules: Sequence[str | Rule] = (),
    dtype: FormatName = "float32",
    keywords: Mapping[str, object] | None = None,
    timeout: float | None = None,
    jobs: int = 1,
    cells: int = 1,
    arrays: str | None = None,
    device: str | TorchDevice | None = None,
    progress: Progress = lambda rule: None,
) -> Identification:
    """Takes what `check` takes. It looks at the formula only, so a match is not yet a verdict.

    `rules` are tried before the built-in ones.
    """
    every = [*map(rule_named, rules), *RULES.values()]
    placement = Placement.of(arrays, device)
    plan = partial(Plan, fmt=format_named(dtype), quick=True, cells=cells, device=placement.device)

    def commands_for(rule: CheckedRule) -> Commands:
        how = timeout, arrays, placement.device
        return LiveCommands(plan(rule), keywords or {}, subject, *how)

    def work(opened: Opener) -> Identification:
        trials: list[_Trial] = []
        for tier in _suitable(every, plan, opened):
            for each, opened_subject in tier:
                progress(each.rule.name)
                trials.append(_Trial(each, opened_subject))
            if any(each.examination.can_step for each in trials):
                break
        return _best(trials, commands_for)

    return with_subject(work, subject, keywords or {}, timeout, jobs, placement)


def _suitable(
    rules: list[CheckedRule], plan: Callable[[CheckedRule], Plan], opened: Opener
) -> list[list[tuple[Plan, Subject]]]:
    """Any SGD is plain descent on lr alone, so the rules that use most options come first.

    Their other dialects follow, for a subject that spells an option otherwise and so cannot step.

    The dialects of a family get the same cases, unless they assume other values of options.
    """
    found: dict[object, tuple[Plan, Subject]] = {}
    errors = []
    for rule in rules:
        try:
            subject = opened(rule)
            require_acceptable(rule, subject.offer.fixed)
            held = {n: v for n, v in rule.assumed.items() if n not in _offered(subject)}
            found.setdefault((rule.step, rule.family, *held.items()), (plan(rule), subject))
        except WrongRuleError as error:
            errors.append(error)
    if not found:
        raise CheckError(f"no rule suits it: {errors[0]}")
    # The flag does not count, since other rules have it as a choice.
    counts = {key: len(_offered(each[1]) - {DECOUPLES.name}) for key, each in found.items()}
    first = [each for key, each in found.items() if counts[key] == max(counts.values())]
    families = {each[0].rule.family for each in first}
    kin = (each for each in found.values() if each[0].rule.family in families)
    return [first, [each for each in kin if each not in first]]


def _offered(subject: Subject) -> set[str]:
    return {*subject.offer.options, *subject.offer.fixed}


class _Trial:
    """The cases of one family, judged under the choices that match best."""

    def __init__(self, plan: Plan, subject: Subject) -> None:
        telling = [check for check in plan.checks if check.tells_rules_apart]
        first = Examination(plan, subject, keeps_runs=True).through(partial(plan.cases, telling))
        rule, self.examination, self.rule, self._plan = plan.rule, first, plan.rule, plan
        self.matching: list[Choices] = [rule.chosen]
        if rule.choices and first.can_step:
            self.matching = matching_dialects(rule, first.offer, first.runs)
        self.namings = namings(rule, first.offer, self.matching, subject.name)
        if self.namings and (named := self.namings[0][1]).arguments != rule.arguments:
            self.rule = rule_named(named)
            self.examination = Examination(replace(plan, rule=self.rule), subject, first.offer)
            self.examination.judge(first.runs)

    def try_contracts(self) -> None:
        """Only the best trial is worth these cases, and only in a half format."""
        plan = replace(self._plan, rule=self.rule)
        if plan.fmt.is_half and self.examination.share_passed == 1:
            checks = [check for check in plan.checks if check.tells_contracts_apart]
            self.examination.take_as_hints(self.examination.fitted(plan.cases(checks)))

    @property
    def rank(self) -> tuple[float, float]:
        return -self.examination.share_passed, self.namings[0][0] if self.namings else 0


def _best(trials: list[_Trial], commands_for: Callable[[CheckedRule], Commands]) -> Identification:
    best = min(trials, key=lambda each: each.rank)
    best.try_contracts()
    commands = commands_for(best.rule)
    report = commands.added_to(best.examination.report())
    if report.conforms:
        best.examination.require_evidence()
    passing = (each for each in trials if each.examination.share_passed == 1)
    names = (named for each in passing for _, named in each.namings if not named.requested)
    others = dict.fromkeys(each.arguments[0] for each in names if each.name != best.rule.name)
    return Identification(
        report.subject,
        report.rule,
        next(iter(report.failures), None),
        report.profiles,
        report.nearest_profile,
        report.first_differing_bits,
        tuple(others),
        best.rule.arguments,
        report.choices,
        undecided(best.rule, best.examination.offer, best.matching) if report else {},
        report.apparent_precision,
        commands.command(quick=False),
    )
