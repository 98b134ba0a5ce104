"""Each library's optimizer conforms to its named rule, and is told from PyTorch's."""

from importlib import import_module
from importlib.util import find_spec

import pytest

import steplaw
from tests.oracle.judging import fails
from tools.findings.rows import ONNX

if not all(map(find_spec, ("keras", "mlx", "onnx", "optax"))):
    pytest.skip("needs the peers", allow_module_level=True)
pytestmark = pytest.mark.live

SUBJECTS = {
    "adam.keras": "keras.optimizers:Adam",
    "adamw.keras": "keras.optimizers:AdamW",
    "adagrad.keras": "keras.optimizers:Adagrad",
    "rmsprop.keras": "keras.optimizers:RMSprop",
    "adagrad.optax": "optax:adagrad",
    "rmsprop.optax": "optax:rmsprop",
    "adam.onnx": f"{ONNX}.op_adam:Adam",
    "adam.mlx": "mlx.optimizers:Adam",
    "adamw.mlx": "mlx.optimizers:AdamW",
}
KNOWN = {"adagrad.optax": ["tiny-values-wrong"]}  # docs/findings.md


@pytest.mark.parametrize("rule", SUBJECTS)
def test_it_conforms_to_its_own_rule_and_not_to_pytorchs(rule):
    module, _, name = SUBJECTS[rule].partition(":")
    # In this process, where JAX compiles each operation only once for all of these.
    checks = ("rule/later-steps", "accuracy/badly-scaled", "behaviour/late-gradients")
    is_failing = fails(rule, getattr(import_module(module), name), "float32", checks)
    assert is_failing == (rule in KNOWN)
    other = steplaw.check(
        rule.partition(".")[0], SUBJECTS[rule], case="rule/first-step/plain.*", jobs=0
    )
    assert not other and other.dialect, str(other)


@pytest.mark.parametrize("rule", KNOWN)
def test_it_has_only_its_known_defects(rule):
    report = steplaw.check(rule, SUBJECTS[rule], case="accuracy/badly-scaled", jobs=0)
    assert [each.id for each in report.failures] == KNOWN[rule], str(report)


@pytest.mark.parametrize("rule", ["adam.keras", "adamw.mlx"])
def test_identify_names_it(rule):
    assert steplaw.identify(SUBJECTS[rule]).arguments == (rule,)
