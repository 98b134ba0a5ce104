"""Lion, LAMB, Adafactor, Muon, NAdam, RAdam, Adamax and Adadelta, on subjects written blind."""

import re

import pytest

import steplaw
from steplaw.numbers.formats import FORMATS
from tests.oracle.judging import ARITHMETIC, fails
from tests.pairs import in_turn
from tests.subjects import subjects_in
from tests.subjects.newer import base, right, right_muon, wrong, wrong_muon

BITS_OF_MUON = "accuracy/singular-values"
HALF_AND_WHOLE = ["bfloat16", "float32"]


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(subjects_in(base), FORMATS))
def test_the_plain_rule_passes(subject, dtype):
    assert not fails(subject.rule, subject, dtype, quick=True)


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(subjects_in(right), FORMATS))
def test_its_arithmetic_is_legal(subject, dtype):
    assert not fails(subject.rule, subject, dtype, ARITHMETIC)


@pytest.mark.slow
@pytest.mark.parametrize("subject", subjects_in(wrong))
def test_a_fault_is_caught(subject):
    assert fails(subject.rule, subject, "float32", quick=True)


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(subjects_in(right_muon), HALF_AND_WHOLE))
def test_a_right_form_of_muon_passes(subject, dtype):
    assert not fails("muon", subject, dtype, (BITS_OF_MUON, "accuracy/dense", "accuracy/sharp"))


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(subjects_in(wrong_muon), HALF_AND_WHOLE))
def test_a_fault_of_muon_is_caught(subject, dtype):
    cheapest_first = ("rule", "accuracy/sc*small*", BITS_OF_MUON, None)
    assert fails("muon", subject, dtype, cheapest_first, quick=True)


@pytest.mark.slow
def test_an_iteration_that_is_narrower_than_declared_fails():
    report = steplaw.check(
        "muon", right_muon.Authors, choices={"iteration": "input"}, case=BITS_OF_MUON, shrink=False
    )
    assert not report.conforms


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "count"), [(wrong_muon.FourIterations, 4), (wrong_muon.SixIterations, 6)]
)
def test_another_number_of_iterations_is_named(subject, count):
    report = steplaw.check("muon", subject, case=BITS_OF_MUON, shrink=False, jobs=0)
    assert f"its bits are those of {count} iterations, not 5" in str(report)


# Whether a cause is true is model-labelled. None means that it may have no cause, but no false one.
CAUSES = {
    wrong.LionDecayInsideSign: "added to the gradient",
    wrong.LambNormOfFirstBlock: None,
    wrong.RAdamSwitchesAtFour: "rho - four",
    wrong.AdafactorScaleAfterDecay: "before its size is taken",
    wrong.NAdamConstantMu: "`momentum_at = beta1`",
    wrong_muon.NesterovSwapped: "momentum|nesterov|beta",
}


@pytest.mark.slow
@pytest.mark.parametrize("subject", CAUSES)
def test_no_cause_is_false(subject):
    case = "rule" if subject.rule == "muon" else "[ra]*"
    report = steplaw.check(subject.rule, subject, case=case, quick=True, jobs=0)
    causes = [each.text for each in report.failures if each.is_cause]
    assert report.failures and all(re.search(CAUSES[subject] or "$^", each) for each in causes)
