"""A false alarm is as bad as a miss: every legal way to compute a rule must conform."""

import pytest

import steplaw
from tests.oracle.judging import ARITHMETIC, fails
from tests.pairs import in_turn
from tests.subjects import (
    adaptive,
    bare,
    regression,
    right_adaptive,
    right_sgd,
    right_sums,
    sgd,
    storm,
    subjects_in,
)

FORMATS = ["float16", "bfloat16", "float32", "float64"]
PLAIN = subjects_in(sgd, adaptive, storm, regression)
VARIANTS = subjects_in(right_sgd, right_adaptive, right_sums)


def assert_conforms(subject, **how):
    report = steplaw.check(subject.rule, subject, **how)
    assert report.conforms, str(report)
    return report


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(PLAIN, FORMATS))
def test_the_plain_rule_passes(subject, dtype):
    assert not fails(subject.rule, subject, dtype, quick=True)


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(VARIANTS, FORMATS))
def test_its_arithmetic_is_legal(subject, dtype):
    assert not fails(subject.rule, subject, dtype, ARITHMETIC)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "dtype"),
    [
        (right_sgd.WithMasterWeights, "bfloat16"),
        (right_sgd.DampeningDistributed, "float32"),
        (right_sgd.FlushesSubnormals, "float16"),
        (right_adaptive.RunningProducts, "float32"),
        (right_adaptive.MasterWeightsAdamW, "float16"),
        (right_adaptive.HypotAdagrad, "bfloat16"),
        (right_adaptive.LerpRMSprop, "float64"),
        (right_sums.LanesExpLog, "float32"),
        (right_sums.TensorByTensor, "bfloat16"),
        (right_sums.TargetFirst, "float64"),
    ],
)
def test_hidden_state_survives_long_runs_and_the_search(subject, dtype):
    """With no state to restart from, the bound must carry every earlier rounding."""
    checks = ("behaviour/epochs", "behaviour/long-runs", "behaviour/search")
    assert not fails(subject.rule, bare(subject), dtype, checks, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "case", "note"),
    [
        (sgd.SGD, "edges", "accepts-refused"),
        (right_sgd.FlushesSubnormals, "edges", "flushes-subnormals"),
        (right_sgd.Fussy, "edges/non-finite-data", "refuses-unusual"),
    ],
)
def test_legal_variation_is_a_note_that_fails_when_strict(subject, case, note):
    assert note in {each.id for each in assert_conforms(subject, case=case).notes}
    strict = steplaw.check(subject.rule, subject, case=case, strict=True)
    assert note in {each.id for each in strict.failures}


def test_mishandling_a_tensor_without_dimensions_is_a_note():
    class SkipsScalars(sgd.SGD):
        def visit(self, param, grad, state):
            if param.ndim:
                super().visit(param, grad, state)

    report = assert_conforms(SkipsScalars, case="behaviour/s*", quick=True)
    assert [each.id for each in report.notes] == ["scalars"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (right_sgd.OnlyMomentumAndDecay, ["dampening", "nesterov", "maximize"]),
        (right_sgd.NesterovUnsupported, ["nesterov"]),
        (bare(sgd.SGD), ["configure", "save and load", "state"]),
    ],
)
def test_what_is_not_offered_is_listed(subject, words):
    listed = " ".join(assert_conforms(subject, case="rule").not_tested).lower()
    assert [word for word in words if word not in listed] == []
