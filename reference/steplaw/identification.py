"""`steplaw.identify`: which rule, dialect and rounding profile a subject follows."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from steplaw.api import plan_of
from steplaw.cases.plan import Plan
from steplaw.errors import WrongRuleError
from steplaw.examining.examine import Progress
from steplaw.examining.trials import Trial, likeliest
from steplaw.loading import SubjectName
from steplaw.numbers.precision import FormatName
from steplaw.report.commands import Commands, LiveCommands
from steplaw.report.report import Finding, precision_flags
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule
from steplaw.running.subject import Opener
from steplaw.subjects import with_subject
from steplaw.subjects.devices.placement import Placement, TorchDevice
from steplaw.tracing import RuleName, rule_of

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
    also_matches: tuple[str, ...]  #: Rules that the options they share cannot tell from it.
    arguments: tuple[str, ...] = ()  #: The words that select it for `steplaw check`.
    choices: dict[str, str] = field(default_factory=dict)  #: Those among the arguments.
    undecided: dict[str, list[str]] = field(default_factory=dict)  #: Values that all match.
    precision: dict[str, str] = field(default_factory=dict)  #: The contract that it seems to keep.
    command: str | None = None  #: The whole command that checks it against this rule.
    #: Keywords that no rule knows, and that had to be switched off.
    keywords: dict[str, object] = field(default_factory=dict)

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
        summary = (
            f": {BUILT_IN[self.rule].summary}" if self.rule in BUILT_IN and not self.choices else ""
        )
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
    rules: Sequence[RuleName] = (),
    dtype: FormatName = "float32",
    keywords: Mapping[str, object] | None = None,
    timeout: float | None = None,
    jobs: int = 1,
    cells: int = 1,
    smallest_side: int = 0,
    without: Sequence[str] = (),
    map: Mapping[str, str] | None = None,
    arrays: str | None = None,
    device: str | TorchDevice | None = None,
    progress: Progress = lambda rule: None,
) -> Identification:
    """Takes what `check` takes. It looks at the formula only, so a match is not yet a verdict.

    `rules` are tried before the built-in ones.
    """
    every = [*(rule_of(each) for each in rules), *BUILT_IN.values()]
    placement = Placement.of(arrays, device, map)

    def plan(rule: Rule) -> Plan:
        made = plan_of(
            rule, dtype=dtype, quick=True, cells=cells, smallest_side=smallest_side, without=without
        )
        return replace(made, device=placement.device)

    def commands_for(rule: Rule, more: Mapping[str, object]) -> Commands:
        given = {**(keywords or {}), **more}
        return LiveCommands(
            plan(rule), given, subject, timeout, arrays, placement.device, placement.mapped
        )

    def work(opened: Opener) -> Identification:
        plans = []
        for rule in every:
            with suppress(WrongRuleError):  # it has sizes of its own
                plans.append(plan(rule))
        trials = likeliest(plans, opened, progress)
        return _identification(trials, commands_for)

    return with_subject(work, subject, keywords or {}, timeout, jobs, placement)


def _identification(
    trials: list[Trial], commands_for: Callable[[Rule, Mapping[str, object]], Commands]
) -> Identification:
    best = trials[0]
    examination, commands = best.examination, commands_for(best.rule, best.keywords)
    report = commands.added_to(examination.report())
    if report.conforms:
        examination.require_evidence()
    names = (name for each in trials if each.matches for name in each.other_names)
    others = dict.fromkeys(name for name in names if name != report.rule)
    switched_off = (f"{name}={value}" for name, value in best.keywords.items())
    return Identification(
        subject=report.subject,
        rule=report.rule,
        difference=next(iter(report.failures), None),
        profiles=report.profiles,
        nearest_profile=report.nearest_profile,
        first_differing_bits=report.first_differing_bits,
        also_matches=tuple(others),
        arguments=(*best.rule.arguments, *(x for each in switched_off for x in ("--with", each))),
        choices=report.choices,
        undecided=best.undecided if report else {},
        precision=report.apparent_precision,
        command=commands.command(quick=False),
        keywords=dict(best.keywords),
    )
