"""Deviations that a project knows of and accepts, as declared in its pyproject.toml."""

import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from steplaw.errors import CheckError
from steplaw.numbers.formats import FORMATS
from steplaw.report.describe import as_text
from steplaw.report.of_audits import AUDIT_CHECK, NOTES
from steplaw.report.report import Finding, Report


@dataclass(frozen=True)
class Deviation:
    """All but the reason are glob patterns. It excuses the cases of a finding that match both."""

    rule: str
    reason: str
    finding: str = "*"
    check: str = "*"
    subject: str = "*"
    dtype: str = "*"

    def applies_to(self, rule: str, subject: str, dtype: str) -> bool:
        names = (subject, subject.rpartition(":")[2])
        is_subject = any(name == self.subject or fnmatchcase(name, self.subject) for name in names)
        return is_subject and fnmatchcase(rule, self.rule) and fnmatchcase(dtype, self.dtype)

    @property
    def is_for_audits(self) -> bool:
        is_of_a_note = self.finding != "*" and any(fnmatchcase(x, self.finding) for x in NOTES)
        return is_of_a_note or self.check == AUDIT_CHECK

    def excuses(self, finding: Finding, check: str) -> bool:
        return fnmatchcase(finding.id, self.finding) and fnmatchcase(check, self.check)

    def __str__(self) -> str:
        named = {"finding": self.finding, "check": self.check}
        return as_text(", ".join(f"{key} {value}" for key, value in named.items() if value != "*"))


def nearest_project(directory: Path) -> Path | None:
    candidates = (each / "pyproject.toml" for each in (directory, *directory.parents))
    return next((each for each in candidates if each.is_file()), None)


def declared(directory: Path, rules: Collection[str]) -> list[Deviation]:
    """From the nearest pyproject.toml at or above the directory."""
    path = nearest_project(directory)
    if path is None:
        return []
    try:
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {})
        table = tools.get("steplaw", {}) if isinstance(tools, dict) else {}
        if not isinstance(table, dict):
            raise ValueError("[tool.steplaw] must be one table, in single brackets")
        if unknown := sorted(table.keys() - {"deviations"}):
            raise ValueError(f"[tool.steplaw] has no key {unknown[0]!r}")
        entries = table.get("deviations", [])
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise ValueError("write each deviation under [[tool.steplaw.deviations]]")
        return [_deviation(number, entry, rules) for number, entry in enumerate(entries, 1)]
    except (OSError, ValueError) as error:
        raise CheckError(f"{path}: {error}") from error


def _deviation(number: int, entry: dict[str, Any], rules: Collection[str]) -> Deviation:
    keys = [field.name for field in fields(Deviation)]
    for key, value in entry.items():
        if key not in keys:
            raise ValueError(
                f"deviation {number} has the key {key!r}, not one of {', '.join(keys)}"
            )
        if not isinstance(value, str):
            raise ValueError(f"deviation {number}: {key} must be a string")
    for key in ("rule", "reason"):
        if not entry.get(key, "").strip():
            raise ValueError(f"deviation {number} needs a {key}")
    if not entry.keys() & {"finding", "check"}:
        raise ValueError(f"deviation {number} needs a finding or a check")
    for key, names in {"rule": rules, "dtype": FORMATS}.items():
        pattern = entry.get(key, "*")
        is_own_rule = key == "rule" and ":" in pattern
        if not is_own_rule and not any(fnmatchcase(name, pattern) for name in names):
            raise ValueError(f"deviation {number}: there is no {key} {entry[key]!r}")
    return Deviation(**entry)


def excused(report: Report, deviations: Iterable[Deviation], is_whole: bool) -> Report:
    """A deviation is stale only if a whole run, which would have shown it, does not."""
    relevant = [
        each for each in deviations if each.applies_to(report.rule, report.subject, report.dtype)
    ]
    findings, used = [], set[Deviation]()
    for finding in report.findings:
        matches = {c: [d for d in relevant if d.excuses(finding, c)] for c in finding.checks}
        used.update(each for found in matches.values() for each in found)
        if finding.severity == "failure" and all(matches.values()):
            reason = as_text(matches[finding.checks[0]][0].reason)
            finding = replace(finding, severity="known", reason=reason)
        findings.append(finding)
    advice = "remove it from pyproject.toml, or limit it to a subject or a dtype"
    stale = [
        f"deviation no longer occurs: {d}; {advice}"
        for d in relevant
        if not (d in used or d.is_for_audits)
    ]
    return replace(
        report, findings=tuple(findings), stale_deviations=tuple(stale if is_whole else ())
    )
