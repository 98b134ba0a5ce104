"""The result of a check, as data and as text."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from steplaw.cases.check import BITS
from steplaw.numbers.formats import FORMATS
from steplaw.report.untested import in_few_lines, packed

REPORT_VERSION = 1
MOST_FAILURES_SHOWN = 6

_LABELS = {"failure": "FAIL", "known": "known", "note": "note"}


def resolution_in_words(resolution: float) -> str:
    error = f"{100 * resolution:.2g}%" if 1e-4 <= resolution < 1 else f"{resolution:g}"
    return f"a relative error of {error} in every move would have failed"


def blind_kinds_in_words(kinds: Sequence[str]) -> str:
    return f"standing still would have passed on {', '.join(kinds)}"


def precision_flags(precision: dict[str, str]) -> str:
    return " ".join(f"--precision {key}={word}" for key, word in precision.items())


def _count(cases: int) -> str:
    return "1 case" if cases == 1 else f"{cases} cases"


def _labelled(label: str, command: str, margin: int) -> str:
    return label + command.replace("\n", "\n" + " " * (margin + len(label)))


@dataclass(frozen=True)
class Finding:
    """One problem, with the smallest case that shows it."""

    id: str  #: A deviation cites this.
    severity: Literal["failure", "known", "note"]  #: "known" is a declared deviation.
    text: str
    clause: str  #: The section of the specification, which `steplaw explain` prints.
    cases: tuple[str, ...]  #: The ids of all that show it. The first is the one described.
    place: str  #: This and the next two are for people to read.
    inputs: tuple[str, ...]
    outcome: str
    is_cause: bool  #: Whether `text` names a cause, or only says what was seen.
    pattern: str | None = None  #: Which cells are wrong.
    reason: str | None = None  #: That of a declared deviation.
    hint: str | None = field(default=None, kw_only=True)  #: What to try, besides mending the code.
    again: str | None = field(default=None, kw_only=True)  #: The command that runs its first case.

    @property
    def checks(self) -> list[str]:
        """The suites that show it, such as `behaviour/resume`."""
        return list(dict.fromkeys(case.rpartition("/")[0] for case in self.cases))

    def __str__(self) -> str:
        label = f"{_LABELS[self.severity]:<6}"
        if self.severity != "failure":
            return f"{label}{self.text} [{self.id}]" + (f": {self.reason}" if self.reason else "")
        lines = [
            f"{label}{self.checks[0]}   {self.place}",
            *self.inputs,
            self.outcome,
            self.pattern,
            f"{'cause' if self.is_cause else 'seen'}: {self.text} ({self.clause})",
            f"found in {_count(len(self.cases))} [{self.id}]",
            self.hint and f"hint: {self.hint}",
            _labelled("again: ", self.again or f"--case {shlex.quote(self.cases[0])}", 6),
        ]
        return "\n      ".join(filter(None, lines))


@dataclass(frozen=True)
class Report:
    """True if the subject conforms. `print` it for the text that the command line shows."""

    rule: str
    subject: str
    dtype: str
    seed: int
    findings: tuple[Finding, ...]
    tested: dict[str, int]  #: For each suite, the number of cases that could have failed.
    not_tested: tuple[str, ...]  #: What the verdict leaves out, in words.
    profiles: tuple[str, ...]  #: Those that the subject matches in every bit.
    nearest_profile: str | None  #: Given if none matches.
    first_differing_bits: str | None  #: Where the subject leaves the nearest profile.
    stale_deviations: tuple[str, ...] = ()  #: Those that are declared, but no longer occur.
    #: This relative error in every move would have failed. A failed check may have none.
    resolution: float | None = None
    #: For each suite, the number of cases that could not have failed.
    not_judged: dict[str, int] = field(default_factory=dict)
    choices: dict[str, str] = field(default_factory=dict)  #: Beyond those that `rule` stands for.
    dialect: tuple[str, ...] = ()  #: The words for `check` that select the one which it follows.
    precision: dict[str, str] = field(default_factory=dict)  #: The contract that was declared.
    mix: str | None = None
    #: The contract that the subject appears to keep.
    apparent_precision: dict[str, str] = field(default_factory=dict)
    #: How a function's arguments were understood.
    arguments: dict[str, str] = field(default_factory=dict)
    device: str | None = None
    dialect_command: str | None = None  #: The whole command that checks it in that dialect.
    blind_kinds: tuple[str, ...] = ()  #: Kinds of input on which standing still would have passed.
    #: For each suite in which no case was judged, the reason.
    why_untested: dict[str, str] = field(default_factory=dict)
    formulas: tuple[str, ...] = ()  #: The subject's and the rule's, for a failure without a cause.

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "failure"]

    @property
    def notes(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "note"]

    @property
    def conforms(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.conforms

    def to_json(self) -> str:
        """What `--json` writes: `format`, `version`, `conforms`, and each field."""
        head = {"format": "steplaw-report", "version": REPORT_VERSION, "conforms": self.conforms}
        return json.dumps(head | asdict(self), indent=1) + "\n"

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        chosen = "".join(f", {name}={value}" for name, value in self.choices.items())
        formats = self.dtype + (f" and {self.mix}" if self.mix else "")
        formats += "".join(f", {key}={word}" for key, word in self.precision.items())
        formats += f" on {self.device}" if self.device else ""
        yield f"{self.subject} against {self.rule}{chosen} in {formats}, seed {self.seed}"
        yield self._gist()
        for finding in self.failures[:MOST_FAILURES_SHOWN]:
            yield f"\n{finding}"
        if more := self.failures[MOST_FAILURES_SHOWN:]:
            ids = ", ".join(each.id for each in more[:8])
            yield f"\nFAIL  {len(more)} more, which --json FILE gives in full: {ids}"
        if self.formulas:
            yield "\n".join(["\nthe formula that its code computes is", *self.formulas])
        yield ""
        yield from self._arguments()
        yield from self._levels()
        yield from (str(each) for each in self.findings if each.severity != "failure")
        yield from (f"stale {each}" for each in self.stale_deviations)
        yield from in_few_lines(self.not_tested)
        if unjudged := sum(self.not_judged.values()):
            why = "in which nothing had to move, or no bound was finite"
            yield f"not judged: {_count(unjudged)} {why}"
        yield from self._next_steps()
        if self.resolution is not None:
            yield f"resolution: {resolution_in_words(self.resolution)}"
        if self.blind_kinds:
            yield f"no evidence: {blind_kinds_in_words(self.blind_kinds)}"
        yield "CONFORMS" if self.conforms else "DOES NOT CONFORM"

    def _gist(self) -> str:
        judged = sum(self.tested.values())
        failed, known = (self._cases("", severity) for severity in ("failure", "known"))
        if self.failures:
            ways = "one way" if len(self.failures) == 1 else f"{len(self.failures)} ways"
            return f"It fails in {ways}, on {failed} of {_count(judged)}."
        gist = f"It passes {_count(judged - known)}, and fails none"
        if known:
            gist += f" but the {known} on which it deviates as declared"
        if self.blind_kinds:
            return f"{gist}. There is no evidence on some kinds of input, which are listed below."
        return f"{gist}."

    def _arguments(self) -> list[str]:
        plain = [name for name, what in self.arguments.items() if what == f"the option {name}"]
        items = [f"{name} is {what}" for name, what in self.arguments.items() if name not in plain]
        if plain:
            verb = "are the options of those names" if len(plain) > 1 else "is that option"
            items.append(f"{', '.join(plain)} {verb}")
        return packed("  arguments ", items, " " * 13) if items else []

    def _next_steps(self) -> Iterator[str]:
        if self.failures:
            clause = self.failures[0].clause
            yield f"next: to read what the specification asks, run: steplaw explain {clause}"
        elif any(each.cases for each in self.notes):
            yield "next: notes do not count against the verdict; --strict fails them and shows why"
        if self.conforms and all(FORMATS[x].is_half for x in (self.dtype, self.mix or self.dtype)):
            hidden = f"{self.dtype} can hide a small fault"
            yield f"next: {hidden}; if the same code takes float32, check it with --dtype float32"
        if self.dialect:
            yield "next: it behaves like another dialect; if you meant that one, run:"
            command = self.dialect_command or f"steplaw check {shlex.join(self.dialect)} ..."
            yield _labelled(" " * 6, command, 0)

    def _levels(self) -> Iterator[str]:
        counts: dict[str, int] = {}
        for check, count in self.tested.items():
            level = check.partition("/")[0]
            counts[level] = counts.get(level, 0) + count
        for level, count in counts.items():
            failed, known = (self._cases(level, severity) for severity in ("failure", "known"))
            passing = "1 case passes" if count == 1 else f"{count} cases pass"
            verdict = f"{failed} of {count} cases fail" if failed else passing
            if known and not failed:
                verdict = f"{count - known} cases pass, {known} deviate as declared"
            compares_bits = level == BITS.name
            if compares_bits and not failed and (self.profiles or self.nearest_profile):
                verdict = f"matches {' and '.join(self.profiles)}"
                if not self.profiles:
                    verdict = f"no profile, which is legal; the nearest is {self.nearest_profile}"
            elif not count or (compares_bits and not failed and not known):
                verdict = "not tested"
            yield f"  {level:<10} {verdict}"

    def _cases(self, level: str, severity: str) -> int:
        findings = (each for each in self.findings if each.severity == severity)
        return len({case for each in findings for case in each.cases if case.startswith(level)})
