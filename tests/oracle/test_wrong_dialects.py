"""Someone who wrote one SGD and checks it against another is told so by name."""

import pytest

import steplaw
from tests.subjects import sgd, wrong_dialects


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "case", "name"),
    [
        (wrong_dialects.KerasAsPyTorch, "rule", "sgd.keras"),
        (wrong_dialects.OnnxAsPyTorch, "rule", "sgd.onnx"),
        (wrong_dialects.ExecuTorchAsPyTorch, "behaviour/gradient-untouched", "sgd.executorch"),
        (wrong_dialects.AutodiffAsPyTorch, "rule", "sgd.autodiff"),
        (wrong_dialects.AutodiffAsTape, "rule", "sgd.autodiff"),
        (wrong_dialects.TapeAsAutodiff, "rule", "as in sgd"),
        (wrong_dialects.PyTorchAsKeras, "rule", "PyTorch"),
        (wrong_dialects.PyTorchAsOnnx, "rule", "PyTorch"),
    ],
)
def test_the_only_failure_names_the_dialect(subject, case, name):
    report = steplaw.check(subject.rule, subject, case=case)
    assert [name in each.text for each in report.failures] == [True], str(report)


def test_keywords_of_another_dialect_are_recognized():
    report = steplaw.check("sgd", sgd.Onnx, case="rule")
    assert any("options of sgd.onnx" in each for each in report.not_tested), str(report)


def test_sparing_the_gradient_that_executorch_overwrites_is_a_note():
    report = steplaw.check("sgd.executorch", sgd.SGD, case="behaviour/gradient-untouched")
    assert [(each.id, each.severity) for each in report.findings] == [("gradient-spared", "note")]
