"""The complete commands that a report gives: to run a case again, or to check another dialect."""

import ast
import glob
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from steplaw.cases.check import BITS
from steplaw.cases.plan import DEFAULT_SEARCH, Plan
from steplaw.report.describe import as_text
from steplaw.report.report import Finding, Report

Arguments = dict[str, Any]  # the keywords of `steplaw.check`

_DEFAULTS: Arguments = {
    "choices": {},
    "dtype": "float32",
    "precision": {},
    "keywords": {},
    "seed": 0,
    "search": DEFAULT_SEARCH,
    "cells": 1,
    "smallest_side": 0,
    "without": [],
    "map": {},
    "huge": False,
    "shape": [],
    "quick": False,
    "strict": False,
    "shrink": True,
}
_FLAGS_OF_PAIRS = {
    "choices": "--choose",
    "precision": "--precision",
    "keywords": "--with",
    "map": "--map",
}
_CASES_FILE, _RESULTS_FILE = "again-cases.txt", "again-results.txt"


def keyword_value(text: str) -> object:
    """What `--with` makes of a value: a Python literal, or else text."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return {"true": True, "false": False}.get(text, text)


@dataclass(frozen=True)
class Commands(ABC):
    """It knows how a check was started, and so can write one that differs a little."""

    plan: Plan
    keywords: Mapping[str, object]

    def added_to(self, report: Report) -> Report:
        return replace(
            report,
            findings=tuple(map(self.with_again, report.findings)),
            dialect_command=self._for_dialect(report.dialect) if report.dialect else None,
        )

    def with_again(self, finding: Finding) -> Finding:
        if finding.severity == "note":
            return finding
        case = glob.escape(finding.cases[0])
        # Once the case is mended, a profile without a case of the bits level would be an error.
        profile = self.plan.profile if case.startswith(f"{BITS.name}/") else None
        return replace(finding, again=self.command(case=case, quick=False, profile=profile))

    def command(self, rule: str | None = None, **changes: object) -> str:
        plan = self.plan
        arguments = {
            "choices": dict(plan.rule.requested),
            "dtype": plan.fmt.name,
            "mix": plan.mix.name if plan.mix else None,
            "precision": plan.precision.words,
            "keywords": dict(self.keywords),
            "seed": plan.seed,
            "search": plan.search,
            "cells": plan.cells,
            "smallest_side": plan.smallest_side,
            "without": list(plan.without),
            "huge": plan.huge,
            "shape": ["x".join(map(str, each)) for each in plan.shapes],
            "quick": plan.quick,
            "strict": plan.strict,
            "profile": plan.profile,
            "shrink": plan.shrinks,
            "case": plan.only,
        }
        return self._written(rule or plan.rule.arguments[0], arguments | changes)

    def _for_dialect(self, words: Sequence[str]) -> str:
        choices = dict(pair.split("=", 1) for pair in words[2::2])
        return self.command(words[0], choices=choices, profile=None)

    @abstractmethod
    def _written(self, rule: str, arguments: Arguments) -> str: ...


@dataclass(frozen=True)
class LiveCommands(Commands):
    """`steplaw check`, or its call in Python if that was given an object that no word can name."""

    subject: Any
    timeout: float | None
    arrays: str | None
    device: str | None
    mapped: Mapping[str, str]

    def _written(self, rule: str, arguments: Arguments) -> str:
        how = {"arrays": self.arrays, "device": self.device, "timeout": self.timeout}
        arguments = {"map": dict(self.mapped), **arguments}
        given = _without_defaults(how | arguments)
        is_program = type(self.subject) in (list, tuple)
        subject = list(map(os.fspath, self.subject)) if is_program else self.subject
        has_named_rule = bool(self.plan.rule.source) or not self.plan.rule.is_own
        has_words = all(n.isidentifier() and _word_for(v) for n, v in self.keywords.items())
        if has_named_rule and has_words and is_program:
            return _line(["steplaw", "check", rule, *_flags(given), "--", *subject])
        if has_named_rule and has_words and isinstance(subject, str):
            return _line(["steplaw", "check", rule, subject, *_flags(given)])
        parts = [repr(rule) if has_named_rule else "rule", _source(subject, "subject")]
        parts += [f"{name}={_source(value, name)}" for name, value in given.items()]
        return f"print(steplaw.check({', '.join(parts)}))"


@dataclass(frozen=True)
class RecordedCommands(Commands):
    """Three lines: write the cases, run the program wherever it runs, and verify its results."""

    results: Path
    name: str | None

    def _written(self, rule: str, arguments: Arguments) -> str:
        to_verify = {key: arguments.pop(key) for key in ("strict", "profile")}
        to_verify |= {"name": self.name, "rule": self.plan.rule.source or None}
        files = {"offer": self.results, "output": _CASES_FILE}
        lines = [
            ["steplaw", "cases", rule, *_flags(_without_defaults(arguments | files))],
            [
                "steplaw",
                "verify",
                _CASES_FILE,
                _RESULTS_FILE,
                *_flags(_without_defaults(to_verify)),
            ],
        ]
        return f"\nYOUR_PROGRAM < {_CASES_FILE} > {_RESULTS_FILE}\n".join(map(_line, lines))


def _without_defaults(arguments: Arguments) -> Arguments:
    return {name: value for name, value in arguments.items() if value != _DEFAULTS.get(name)}


def _flags(arguments: Arguments) -> Iterator[str]:
    for name, value in arguments.items():
        if name in _FLAGS_OF_PAIRS:
            for key, each in value.items():
                word = _word_for(each) if name == "keywords" else each
                yield from (_FLAGS_OF_PAIRS[name], f"{key}={word}")
        elif isinstance(value, list):
            yield from (word for each in value for word in (f"--{name}", each))
        elif isinstance(value, bool):
            yield f"--{name}" if value else f"--no-{name}"
        else:
            yield from (f"--{name.replace('_', '-')}", str(value))


def _word_for(value: object) -> str | None:
    """The text from which `--with` gives this value back, if there is one."""
    for text in filter(None, (str(value), repr(value))):
        try:
            if repr(keyword_value(text)) == repr(value):
                return text
        except (TypeError, MemoryError, RecursionError):
            continue
    return None


def _line(words: Iterable[str]) -> str:
    return " ".join(shlex.quote(w) if w.isprintable() else _escaped(w) for w in words)


def _escaped(word: str) -> str:
    """The shell's $'...' keeps line breaks and control codes away from the terminal."""

    def shown(character: str) -> str:
        if character.isprintable() and character not in "'\\":
            return character
        return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))

    return f"$'{''.join(map(shown, word))}'"


def _source(value: object, placeholder: str) -> str:
    """How Python code would write it. An object that knows no name for itself gets a variable's."""
    if type(value) is dict:
        pairs = (f"{key!r}: {_source(each, str(key))}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if callable(value):
        name = str(getattr(value, "__name__", ""))
        return name if name.isidentifier() else placeholder
    text = repr(value)
    if text.startswith("<"):
        return placeholder
    return text if text.isprintable() else as_text(text)
