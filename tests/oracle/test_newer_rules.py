"""Lion, LAMB, Adafactor, Muon, NAdam, RAdam, Adamax and Adadelta, on subjects written blind."""

import re
from itertools import product

import pytest

import steplaw
from tests.depth import one_in
from tests.oracle.judging import fails
from tests.subjects import subjects_in
from tests.subjects.newer import base, right, right_muon, wrong, wrong_muon

BITS_OF_MUON = "accuracy/singular-values"
RIGHT = subjects_in(base, right)
PUBLIC_BUGS = {
    wrong.LionDecayInsideSign: base.Lion,
    wrong.AdafactorCrashesAboveTwoDimensions: base.Adafactor,
    wrong.AdamaxStateByGradientPosition: base.Adamax,
}


@pytest.mark.parametrize(
    ("subject", "dtype"),
    [
        *one_in(4, product(subjects_in(right), ["float32"])),
        *one_in(44, product(RIGHT, ["float64", "bfloat16", "float16"])),
    ],
)
def test_a_right_subject_passes(subject, dtype):
    assert not fails(subject.rule, subject, dtype, quick=True)


@pytest.mark.parametrize("subject", one_in(24, [*subjects_in(base), *subjects_in(right)]))
def test_a_right_subject_passes_a_whole_check(subject):
    report = steplaw.check(subject.rule, subject)
    assert report.conforms, str(report)


@pytest.mark.parametrize("subject", one_in(2, subjects_in(wrong)))
def test_a_fault_is_caught(subject):
    assert fails(subject.rule, subject, "float32", quick=True)


@pytest.mark.slow
@pytest.mark.parametrize(("faulty", "repaired"), PUBLIC_BUGS.items())
def test_a_public_bug_fails_and_its_repair_passes(faulty, repaired):
    assert fails(faulty.rule, faulty, "float32", quick=True)
    assert not fails(repaired.rule, repaired, "float32", quick=True)


@pytest.mark.slow
@pytest.mark.parametrize("subject", subjects_in(right_muon))
def test_a_right_form_of_muon_has_the_bits_of_some_grouping(subject):
    assert not fails("muon", subject, "float32", BITS_OF_MUON)


@pytest.mark.parametrize(
    ("subject", "dtype"), one_in(26, product(subjects_in(right_muon), ["float32", "bfloat16"]))
)
def test_a_right_form_of_muon_passes(subject, dtype):
    report = steplaw.check("muon", subject, dtype=dtype, quick=True)
    assert report.conforms, str(report)


@pytest.mark.parametrize(
    ("subject", "dtype"),
    [
        *one_in(6, product(subjects_in(wrong_muon), ["float32"])),
        *one_in(126, product(subjects_in(wrong_muon), ["bfloat16"])),
    ],
)
def test_a_fault_of_muon_is_caught(subject, dtype):
    assert fails("muon", subject, dtype, BITS_OF_MUON) or fails("muon", subject, dtype, quick=True)


@pytest.mark.slow
def test_an_iteration_that_is_narrower_than_declared_fails():
    report = steplaw.check(
        "muon", right_muon.Authors, choices={"iteration": "input"}, case=BITS_OF_MUON, shrink=False
    )
    assert not report.conforms


# Whether a cause is true is model-labelled. None means that it may have no cause, but no false one.
CAUSES = {
    wrong.LionDecayInsideSign: "added to the gradient",
    wrong.LambNormOfFirstBlock: None,
    wrong.RAdamSwitchesAtFour: r"rho - \(?4",
    wrong.AdafactorScaleAfterDecay: "before its size is taken",
    wrong.NAdamConstantMu: "beta1 throughout",
    wrong_muon.NesterovSwapped: "momentum|nesterov|beta",
}


@pytest.mark.parametrize("subject", one_in(6, CAUSES))
def test_no_cause_is_false(subject):
    report = steplaw.check(subject.rule, subject, quick=True)
    causes = [each.text for each in report.failures if each.is_cause]
    assert report.failures and all(re.search(CAUSES[subject] or "$^", each) for each in causes)
