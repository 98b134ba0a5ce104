"""The pytest plugin: one test for each suite of a rule's cases.

Every run of any version of pytest loads this module. So it imports the oracle only inside
functions, and asks nothing recent of pytest.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack
from zlib import crc32

import pytest

if TYPE_CHECKING:
    from steplaw.api import CheckKeywords
    from steplaw.cases.plan import Plan
    from steplaw.loading import SubjectName
    from steplaw.numbers.precision import FormatName
    from steplaw.report.report import Finding, Report
    from steplaw.tracing import RuleName

__all__ = ["conformance_tests"]

_SUMMARY = "steplaw_summary"  # an attribute of a test, and then of its report


class _Outcome(NamedTuple):
    report: Report | None
    no_verdict: str | None = None  # why


def conformance_tests(
    rule: RuleName,
    subject: SubjectName,
    *,
    dtype: FormatName | Sequence[FormatName] = "float32",
    **arguments: Unpack[CheckKeywords],
) -> Callable[..., None]:
    """A test for each suite of the rule's cases. Assign it to a name that starts with `test`.

    The arguments are those of `steplaw.check`, except that `dtype` may be a list, and that
    `project` defaults to pytest's rootdir. The suites that are selected run together, once.
    """
    __tracebackhide__ = True
    from steplaw import api
    from steplaw.errors import CheckError
    from steplaw.examining.examine import NoEvidenceError
    from steplaw.tracing import rule_of

    known = rule_of(rule)  # once, since an optimizer's formula must be read
    is_list = isinstance(dtype, list | tuple)
    listed = dtype if isinstance(dtype, list | tuple) else [dtype]
    names = (api.format_named(each).name for each in listed)
    plans = {name: _plan(known, subject, name, arguments) for name in names}
    if not plans:
        raise CheckError("dtype lists no format: give at least one, such as float32")
    suites = {name: _suites(plan) for name, plan in plans.items()}
    outcomes: dict[str, _Outcome] = {}

    def run(dtype: str, selected: list[str], root: Path) -> _Outcome:
        keywords: CheckKeywords = {"project": root, **arguments}
        if len(selected) < len(suites[dtype]):
            keywords["case"] = plans[dtype].selecting(selected)
        try:
            return _Outcome(api.check(known, subject, dtype=dtype, **keywords))
        except (CheckError, OSError) as error:
            # A few suites alone may be too little for a verdict, and each can still pass.
            is_part = isinstance(error, NoEvidenceError) and len(selected) < len(suites[dtype])
            return _Outcome(getattr(error, "report", None) if is_part else None, str(error))

    tests = [
        pytest.param(name, each, id=f"{name}-{each}" if is_list else each)
        for name in suites
        for each in suites[name]
    ]

    @pytest.mark.parametrize(("dtype", "suite"), tests)
    def test(request: pytest.FixtureRequest, dtype: str, suite: str) -> None:
        title = f"{request.node.parent.nodeid}::{request.node.originalname}"
        selected = sorted(_selected(request, dtype), key=suites[dtype].index)
        if (key := f"{title} {dtype} {selected}") not in outcomes:
            root = Path(request.config.rootpath)
            outcomes[key] = _once_for_all_workers(request, key, lambda: run(dtype, selected, root))
        report, no_verdict = outcomes[key]
        if report is None:
            pytest.fail(f"steplaw: {no_verdict}", pytrace=False)
        summary = list(_summary(title, report, is_part=len(selected) < len(suites[dtype])))
        setattr(request.node, _SUMMARY, "\n  ".join(summary))
        request.node.user_properties += _properties(report, suite, is_first=suite == selected[0])
        _show(request, report, suite, selected)

    return test


def _plan(rule: RuleName, subject: SubjectName, dtype: str, given: CheckKeywords) -> Plan:
    from steplaw.api import check, plan_of

    arguments = signature(check).bind(rule, subject, dtype=dtype, **given).arguments
    planned = {name: x for name, x in arguments.items() if name in signature(plan_of).parameters}
    return replace(plan_of(**planned), profile=given.get("profile"))


def _suites(plan: Plan) -> list[str]:
    """Those that have a case, whatever the subject."""
    from steplaw.errors import CheckError
    from steplaw.examining.no_verdict import SELECTION_HINT

    suites = [each.id for each in plan.checks if any(plan.cases([each]))]
    if not suites:
        raise CheckError(f"no case of {plan.rule.name} matches {plan.only!r}; {SELECTION_HINT}")
    return suites


def _selected(request: pytest.FixtureRequest, dtype: str) -> set[str]:
    """The suites of this test function that are to run. Every xdist worker knows them all."""
    node = request.node
    siblings = (
        item.callspec.params
        for item in request.session.items
        if isinstance(item, pytest.Function)
        and (item.parent, item.originalname) == (node.parent, node.originalname)
    )
    every = (node.callspec.params, *siblings)
    return {str(each["suite"]) for each in every if each["dtype"] == dtype}


def _once_for_all_workers(
    request: pytest.FixtureRequest, key: str, run: Callable[[], _Outcome]
) -> _Outcome:
    """Under xdist the first worker to ask does the work, and the others wait for its file."""
    worker = getattr(request.config, "workerinput", None)
    if worker is None or os.name != "posix":
        return run()
    import fcntl

    folder = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
    with open(folder / f"steplaw-{worker['testrunuid']}-{crc32(key.encode())}", "a+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        file.seek(0)
        if stored := file.read():
            outcome: _Outcome = pickle.loads(stored)
            return outcome
        file.write(pickle.dumps(outcome := run()))
        return outcome


def _show(request: pytest.FixtureRequest, report: Report, suite: str, selected: list[str]) -> None:
    failures, known = (
        [each for each in report.findings if each.severity == severity and suite in each.checks]
        for severity in ("failure", "known")
    )
    if known and not failures:
        reason = "; ".join(f"{each.reason} [{each.id}]" for each in known)
        request.applymarker(pytest.mark.xfail(reason=reason))
    if shown := failures or known:
        described = (_described(each, report, suite, selected) for each in shown)
        pytest.fail("\n\n".join(described), pytrace=False)
    if suite in report.why_untested:
        pytest.skip(f"not tested: {report.why_untested[suite]}")


def _described(finding: Finding, report: Report, suite: str, selected: list[str]) -> str:
    """Its first line is what pytest's short summary shows. Only one test has the example."""
    cases = [case for case in finding.cases if case.startswith(f"{suite}/")]
    in_full = next(each for each in finding.checks if each in selected)
    example = replace(finding, severity="failure")
    return (
        f"{finding.text} [{finding.id}]\n"
        f"in {len(cases)} of this suite's {report.tested[suite]} cases, first in {cases[0]}"
    ) + (f"\n\n{example}" if suite == in_full else f"; the test of {in_full} shows it in full")


def _properties(report: Report, suite: str, is_first: bool) -> list[tuple[str, object]]:
    """For JUnit. What belongs to no one suite goes with the first."""
    from steplaw.report.report import blind_kinds_in_words

    notes = (x for x in report.notes if suite in x.checks or (is_first and not x.checks))
    found: list[tuple[str, object]] = [("note", f"{x.text} [{x.id}]") for x in notes]
    if report.resolution is not None:
        found.append(("resolution", report.resolution))
    if is_first:
        found += [("not tested", each) for each in report.not_tested]
    if is_first and report.blind_kinds:
        found.append(("no evidence", blind_kinds_in_words(report.blind_kinds)))
    return found


def _summary(title: str, report: Report, is_part: bool) -> Iterator[str]:
    from steplaw.report.report import blind_kinds_in_words, resolution_in_words
    from steplaw.report.untested import in_few_lines

    verdict = "fails none of the selected suites" if is_part else "conforms"
    verdict = verdict if report.conforms else "DOES NOT CONFORM"
    yield f"{title}: {report.subject} against {report.rule} in {report.dtype} {verdict}"
    if report.profiles:
        yield f"bits  matches {' and '.join(report.profiles)}"
    yield from (str(each) for each in report.findings if each.severity != "failure")
    yield from (f"stale {each}" for each in report.stale_deviations)
    yield from in_few_lines(report.not_tested)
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
