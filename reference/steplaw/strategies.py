"""Hypothesis strategies for your own property tests, and the oracle's verdict on one case."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from hypothesis import currently_in_test_context, reject
from hypothesis import strategies as st
from hypothesis.control import current_build_context

from steplaw.api import format_named
from steplaw.cases import case as engine
from steplaw.cases.plan import Plan
from steplaw.cases.search import Drawing
from steplaw.diagnosis.diagnose import Diagnosis
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.known import known_faults
from steplaw.diagnosis.side_effects import rounds_at_random
from steplaw.examining.examine import Examination
from steplaw.judging.judge import judge
from steplaw.judging.symptoms import RESUME_DIFFERS, VALUE_KINDS, FailedRun
from steplaw.loading import SubjectName
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT64, Format
from steplaw.numbers.precision import FormatName
from steplaw.report.findings import finding_of
from steplaw.report.report import Finding
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, fit, run_once
from steplaw.subjects import with_subject
from steplaw.tracing import RuleName, rule_of

__all__ = ["Case", "assert_conforms", "cases", "options", "tensors"]

T = TypeVar("T")
Keywords: TypeAlias = dict[str, Any]  # for the user's constructor, whatever types it declares


class Case:
    """A drawn run of a rule, for `assert_conforms`. Its properties are there to filter by."""

    def __init__(self, rule: Rule, run: engine.Case) -> None:
        self._rule, self._run = rule, run

    @property
    def options(self) -> Keywords:
        """The constructor's keywords."""
        return spell(self._rule.upstream_spellings, self._run.options)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [param.values.shape for param in self._run.params]

    @property
    def steps(self) -> int:
        return len(self._run.steps)

    def __repr__(self) -> str:
        what = f"{self._rule.name} in {self._run.fmt.name}"
        return f"<{what}: steps={self.steps}, shapes={self.shapes}, options={self.options}>"


def options(rule: RuleName) -> st.SearchStrategy[Keywords]:
    """Ordinary options in a combination that the rule accepts, as keywords for a constructor.

    >>> from hypothesis import find
    >>> find(options("adam"), lambda keywords: keywords["amsgrad"])
    {'lr': 1.0, 'betas': (0.5, 0.75), 'eps': 0.5, 'weight_decay': 0.0, 'amsgrad': True, ...}
    """
    known = rule_of(rule)
    drawn = _drawn(FLOAT64, lambda drawing: drawing.options(known))
    return drawn.map(lambda each: spell(known.upstream_spellings, each))


def tensors(
    shape: int | tuple[int, ...], dtype: FormatName = "float32", *, special: bool = False
) -> st.SearchStrategy[Array]:
    """Finite cells of one drawn size. If `special`, a few may be inf, NaN, subnormal or huge.

    >>> import numpy as np
    >>> from hypothesis import find
    >>> cells = find(tensors((2, 3), "bfloat16", special=True), lambda x: np.isinf(x).any())
    >>> cells.shape, cells.dtype.name
    ((2, 3), 'bfloat16')
    """
    sides = (shape,) if isinstance(shape, int) else shape
    return _drawn(format_named(dtype), lambda drawing: drawing.tensor(sides, special))


def cases(
    rule: RuleName, dtype: FormatName = "float32", *, choices: Mapping[str, str] | None = None
) -> st.SearchStrategy[Case]:
    """Whole runs: special values, layouts, missing gradients, changed options, save and load."""
    known = rule_of(rule, choices)
    return _drawn(format_named(dtype), lambda drawing: Case(known, drawing.case(known)))


@st.composite
def _drawn(draw: st.DrawFn, fmt: Format, make: Callable[[Drawing], T]) -> T:
    return make(Drawing(lambda limit: draw(st.integers(0, limit - 1)), fmt))


def assert_conforms(
    subject: SubjectName, case: Case, keywords: Mapping[str, object] | None = None
) -> None:
    """Raises `AssertionError` with the oracle's explanation. Call it in a Hypothesis test.

    `subject` and `keywords` are as for `steplaw.check`. Options and operations that the subject
    does not offer are left out, and a case that it does not support is rejected, as by `assume`.

    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5, deadline=None, database=None)
    ... @given(cases("sgd"))
    ... def test_conforms(case):
    ...     assert_conforms("steplaw.fast:SGD", case)
    >>> test_conforms()
    """
    __tracebackhide__ = True
    rule, run = case._rule, case._run
    # In this process: Hypothesis calls hundreds of times, and a worker would import each time.
    failures = with_subject(
        lambda opened: _failures(rule, opened(rule), run), subject, keywords or {}, jobs=0
    )
    if failures:
        raise AssertionError("\n\n".join("\n".join(_lines(each)) for each in failures))


def _failures(rule: Rule, subject: Subject, whole: engine.Case) -> list[Finding]:
    offer = subject.offer
    offered = (op for op in whole.operations if fit(rule, replace(whole, operations=(op,)), offer))
    case = fit(rule, replace(whole, operations=tuple(offered)), offer)
    if case is None or not case.steps:
        reject()
    run = run_once(subject, case)
    judgement = judge(rule, case, run.trace)
    if judgement.unsupported is not None and not judgement.failures:
        reject()
    if not judgement.failures:
        return []
    legal = (each for each in known_faults(rule, case.fmt) if each.is_legal)
    is_variation = any(Explanation(rule, (each,)).reproduces(run) for each in legal)
    seen = [
        FailedRun(case, run.trace, symptom)
        for symptom in judgement.failures
        if not (is_variation and symptom.kind in VALUE_KINDS)
        and not (symptom.kind is RESUME_DIFFERS and rounds_at_random(rule, subject, case))
    ]
    undiagnosed = [finding_of(rule, Diagnosis(each, [each])) for each in seen]
    # Hypothesis fails hundreds of times as it shrinks, and shows only the last.
    if not seen or (currently_in_test_context() and not current_build_context().is_final):
        return undiagnosed
    # Told that it runs one case, the oracle runs the rule level too, to rule out causes.
    examination = Examination(Plan(rule, case.fmt, only=case.id), subject)
    examination.take([case])
    return examination.report().failures or undiagnosed


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.text} ({finding.clause}) [{finding.id}]"
    yield from filter(None, [finding.place, *finding.inputs, finding.outcome, finding.pattern])
