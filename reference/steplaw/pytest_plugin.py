"""The pytest plugin: one test for each check of a rule.

Every run of any version of pytest loads this module. So it imports the oracle only inside
functions, and asks nothing recent of pytest.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache
from inspect import BoundArguments, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pytest

if TYPE_CHECKING:
    from steplaw.api import CheckKeywords
    from steplaw.cases.check import Check
    from steplaw.loading import SubjectName
    from steplaw.numbers.precision import FormatName
    from steplaw.report.report import Finding, Report
    from steplaw.rules.rule import Rule

__all__ = ["conformance_tests"]

_SUMMARY = "steplaw_summary"  # an attribute of a test, and then of its report


def conformance_tests(
    rule: str | Rule,
    subject: SubjectName,
    *,
    dtype: FormatName | Sequence[FormatName] = "float32",
    **arguments: Unpack[CheckKeywords],
) -> Callable[..., None]:
    """A test for each check of the rule. Assign it to a name that starts with `test`.

    The arguments are those of `steplaw.check`, except that `dtype` may be a list, and that
    `project` defaults to pytest's rootdir. A process runs the whole check once for each dtype.
    """
    __tracebackhide__ = True
    from steplaw.api import check, format_named
    from steplaw.errors import CheckError

    @cache
    def outcome(dtype: str, root: Path) -> Report | str:
        try:
            keywords: CheckKeywords = {"project": root, **arguments}
            return check(rule, subject, dtype=dtype, **keywords)
        except (CheckError, OSError) as error:
            return f"steplaw: {error}"

    is_list = isinstance(dtype, list | tuple)
    listed = dtype if isinstance(dtype, list | tuple) else [dtype]
    names = dict.fromkeys(format_named(each).name for each in listed)
    if not names:
        raise CheckError("dtype lists no format: give at least one, such as float32")
    tests = [
        pytest.param(name, each, id=f"{name}-{each.id}" if is_list else each.id)
        for name in names
        for each in _checks(signature(check).bind(rule, subject, dtype=name, **arguments))
    ]

    @pytest.mark.parametrize(("dtype", "check"), tests)
    def test(request: pytest.FixtureRequest, dtype: str, check: Check) -> None:
        report = outcome(dtype, Path(request.config.rootpath))
        if isinstance(report, str):
            pytest.fail(report, pytrace=False)
        title = f"{request.node.parent.nodeid}::{request.node.originalname}"
        setattr(request.node, _SUMMARY, "\n  ".join(_summary(title, report)))
        _show(request, report, check.id, check.needs)

    return test


def _checks(call: BoundArguments) -> list[Check]:
    """Those that have a case, whatever the subject."""
    from steplaw.api import format_named, second_format
    from steplaw.cases.given_shapes import shapes_of
    from steplaw.cases.plan import Plan
    from steplaw.errors import CheckError
    from steplaw.examining.no_verdict import SELECTION_HINT
    from steplaw.rules.lookup import rule_named

    call.apply_defaults()
    given = call.arguments
    plan = Plan(
        rule_named(given["rule"], given["choices"]),
        format_named(given["dtype"]),
        only=given["case"],
        shapes=shapes_of(given["shape"]),
        contract=given["precision"],
        mix=second_format(given["mix"]),
        **{name: given[name] for name in ("seed", "search", "quick", "profile", "cells", "huge")},
    )
    checks = [check for check in plan.checks if any(plan.cases([check]))]
    if not checks:
        raise CheckError(f"no case of {plan.rule.name} matches {plan.only!r}; {SELECTION_HINT}")
    return checks


def _show(request: pytest.FixtureRequest, report: Report, check: str, needs: str) -> None:
    failures, known = (
        [each for each in report.findings if each.severity == severity and check in each.checks]
        for severity in ("failure", "known")
    )
    if known and not failures:
        reason = "; ".join(f"{each.reason} [{each.id}]" for each in known)
        request.applymarker(pytest.mark.xfail(reason=reason))
    if shown := failures or known:
        pytest.fail("\n\n".join(_described(each, report, check) for each in shown), pytrace=False)
    if not report.tested[check]:
        word = needs or check
        reasons = [each for each in report.not_tested if word in each] or report.not_tested
        if report.not_judged.get(check):
            reasons = ["none of its cases could have failed"]
        pytest.skip(f"not tested: {'; '.join(reasons)}")


def _described(finding: Finding, report: Report, check: str) -> str:
    """Its first line is what pytest's short summary shows. The example may be of another check."""
    cases = [case for case in finding.cases if case.startswith(f"{check}/")]
    return (
        f"{finding.text} [{finding.id}]\n"
        f"in {len(cases)} of this check's {report.tested[check]} cases, first in {cases[0]}\n\n"
        f"{replace(finding, severity='failure')}"
    )


def _summary(title: str, report: Report) -> Iterator[str]:
    from steplaw.report.report import blind_kinds_in_words, resolution_in_words

    verdict = "conforms" if report.conforms else "DOES NOT CONFORM"
    yield f"{title}: {report.subject} against {report.rule} in {report.dtype} {verdict}"
    if report.profiles:
        yield f"bits  matches {' and '.join(report.profiles)}"
    yield from (str(each) for each in report.findings if each.severity != "failure")
    yield from (f"stale {each}" for each in report.stale_deviations)
    yield from (f"not tested: {each}" for each in report.not_tested)
    if report.resolution is not None:
        yield f"resolution: {resolution_in_words(report.resolution)}"
    if report.blind_kinds:
        yield f"no evidence: {blind_kinds_in_words(report.blind_kinds)}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """A test report's attributes are all that reaches the terminal from an xdist worker."""
    outcome = yield
    if hasattr(item, _SUMMARY):
        setattr(outcome.get_result(), _SUMMARY, getattr(item, _SUMMARY))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    summaries = sorted({getattr(report, _SUMMARY, "") for report in reports} - {""})
    if summaries:
        terminalreporter.section("steplaw")
        terminalreporter.line("\n".join(summaries))
