"""What each built-in rule has beside its step: clauses, cases, known faults and profiles."""

import numpy as np
import pytest

import steplaw
from steplaw import clauses
from steplaw.cases.checks import checks_of, probes_of
from steplaw.cases.plan import Plan
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.known import known_faults, listed
from steplaw.judging import symptoms
from steplaw.numbers.formats import FLOAT32, FLOAT64, FORMATS
from steplaw.report.describe import pattern
from steplaw.subjects.libraries import adapted
from tests.pairs import in_turn
from tests.rules import WITH_A_CLASS, fast_twin

every_rule = pytest.mark.parametrize("rule", WITH_A_CLASS.values(), ids=list(WITH_A_CLASS))


@every_rule
def test_every_clause_that_a_report_can_cite_exists(rule):
    needs = [x for x in listed("needs", rule) if x.shows_in != "sparse" or rule.takes_sparse]
    kinds = [each for each in vars(symptoms).values() if isinstance(each, symptoms.Kind)]
    citing = [*rule.options, *checks_of(rule), *known_faults(rule, FLOAT64), *listed("sizes", rule)]
    for clause in {each.clause for each in (*citing, *needs, *kinds)} - {""}:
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


@pytest.mark.slow
@every_rule
def test_every_listed_fault_of_a_rule_is_well_formed_and_differs_from_the_rule(rule):
    subject, faults = adapted(rule, "", fast_twin(rule.name), {}), list(listed(rule.family, rule))
    checks = [
        x
        for x in checks_of(rule)
        if x.name
        in (
            "resume",
            "sparse-rows",
            "new-owners",
            "empty-shares",
            "changed-options",
            "late-gradients",
        )
    ]
    cases = [*probes_of(rule, FLOAT32, 0), *Plan(rule).cases(checks if faults else [])]
    runs = list(subject.runs(cases))
    assert all(map(Explanation(rule).reproduces, runs))
    with np.errstate(all="ignore"):
        for fault in faults:
            faulty = Explanation(rule, (fault,))
            assert any(faulty.moments(run)[-1].wrong for run in runs), fault.id


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype"), in_turn(WITH_A_CLASS, FORMATS))
def test_the_fast_path_conforms_and_shows_its_profile(name, dtype):
    """It has the reference's bits in every format, so one format shows that it is sound."""
    profile = WITH_A_CLASS[name].profile_names[-1]
    how = {"dtype": dtype, "keywords": {"profile": profile}, "quick": True, "jobs": 0}
    report = steplaw.check(name, fast_twin(name), **how)
    assert report.conforms, str(report)
    assert profile in report.profiles
    assert [
        x for x in report.not_tested if not x.startswith(("loss", "left out", "what the"))
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n, x in WITH_A_CLASS.items() if len(x.profile_names) > 1])
def test_the_bits_level_tells_the_profiles_apart(name):
    for profile in WITH_A_CLASS[name].profile_names:
        report = steplaw.check(
            name, fast_twin(name), case="bits", keywords={"profile": profile}, jobs=0
        )
        # Lion's profiles differ in its state, of which a parameter shows only a sign.
        assert report.profiles == (("plain", "torch-fma") if name == "lion" else (profile,))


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
