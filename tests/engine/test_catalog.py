"""Tests of the registrations themselves."""

import numpy as np
import pytest

import steplaw
from steplaw import clauses, fast
from steplaw.numbers.formats import FLOAT16, FLOAT32, FLOAT64, FORMATS
from steplaw.oracle.diagnosis import diagnose, traits
from steplaw.oracle.diagnosis.faults import known_faults
from steplaw.oracle.judging import symptoms
from steplaw.oracle.judging.judge import fits
from steplaw.oracle.plan import Plan
from steplaw.oracle.report.describe import pattern
from steplaw.subjects.libraries import adapted
from tests.depth import one_in
from tests.rules import WITH_A_CLASS

every_rule = pytest.mark.parametrize("rule", WITH_A_CLASS.values(), ids=list(WITH_A_CLASS))


def twin(rule):
    return getattr(fast, rule.reference.__name__)


@every_rule
def test_every_clause_that_a_report_can_cite_exists(rule):
    causes = [c for mark, c in traits.CAUSES.items() if mark != "sparse" or rule.takes_sparse]
    kinds = [each for each in vars(symptoms).values() if isinstance(each, symptoms.Kind)]
    citing = [*rule.options, *rule.checks, *known_faults(rule, FLOAT64), diagnose.SKIPPED]
    for clause in {each.clause for each in (*citing, *causes, *kinds)} - {""}:
        heading, _, text = clauses.text_of(rule.reference_to(clause)).partition("\n")
        assert heading.startswith("##")
        assert len(text.split()) > 10, clause
        assert "<!--" not in text


def test_a_clause_ends_where_the_next_begins():
    assert "### Nesterov" in clauses.text_of("sgd#the-update-in-detail")
    assert "Nesterov" not in clauses.text_of("spec/sgd.md#first-step")


@pytest.mark.slow
@every_rule
def test_case_ids_are_unique_and_hold_no_glob(rule):
    ids = [case.id for case in Plan(rule, quick=True).cases()]
    assert len(set(ids)) == len(ids)
    assert all(id.count("/") == 2 and not set(id) & set("*?[ ") for id in ids)


@pytest.mark.exhaustive
@every_rule
def test_every_known_fault_of_a_rule_differs_from_the_rule_in_some_case(rule):
    subject = adapted(rule, "", twin(rule), {})
    plans = [Plan(rule, fmt, quick=True) for fmt in (FLOAT32, FLOAT16)]
    runs = [(case, subject.run(case)) for plan in plans for case in plan.cases()]
    right = [run for run in runs if fits(rule, *run)]
    assert [f.id for f in rule.faults if all(fits(rule, *run, f) for run in right)] == []


@pytest.mark.exhaustive
@every_rule
@pytest.mark.parametrize("dtype", FORMATS)
def test_the_fast_path_conforms_and_shows_its_profile(rule, dtype):
    profile = rule.profile_names[list(FORMATS).index(dtype) % len(rule.profile_names)]
    report = steplaw.check(rule.name, twin(rule), dtype=dtype, keywords={"profile": profile})
    assert report.conforms, str(report)
    assert profile in report.profiles
    assert [each for each in report.not_tested if "loss scaling" not in each] == []


@pytest.mark.parametrize(
    ("rule", "profile"),
    one_in(
        2,
        [
            (rule, name)
            for rule in WITH_A_CLASS.values()
            if len(rule.profile_names) > 1
            for name in rule.profile_names
        ],
    ),
    ids=lambda each: getattr(each, "name", each),
)
def test_the_bits_level_tells_the_profiles_apart(rule, profile):
    report = steplaw.check(rule.name, twin(rule), case="bits", keywords={"profile": profile})
    # Lion's profiles differ in its state, of which a parameter shows only a sign.
    assert report.profiles == (("plain", "torch-fma") if rule.name == "lion" else (profile,))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (slice(48), "of 63 cells, 0 to 47 are wrong: the full blocks of 16"),
        (slice(56, None), "of 63 cells, 56 to 62 are wrong: the tail after blocks of 8"),
        (slice(1, None, 4), "of 63 cells, one in 4 is wrong, from cell 1 on"),
        (slice(1), "of 63 cells, only cell 0 is wrong"),
        (slice(None), None),
        ([3, 9, 40], None),
    ],
)
def test_patterns_of_wrong_cells(cells, words):
    wrong = np.zeros(63, bool)
    wrong[cells] = True
    assert pattern(wrong) == words
