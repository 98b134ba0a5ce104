"""Each library's optimizer conforms to its named rule, and is told from PyTorch's."""

from importlib.util import find_spec

import pytest

import steplaw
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
    report = steplaw.check(rule, SUBJECTS[rule], quick=True)
    assert [each.id for each in report.failures] == KNOWN.get(rule, []), str(report)
    other = steplaw.check(rule.partition(".")[0], SUBJECTS[rule], case="rule/first-step/plain.*")
    assert not other and other.dialect, str(other)


@pytest.mark.parametrize("rule", ["adam.keras", "adamw.mlx"])
def test_identify_names_it(rule):
    assert steplaw.identify(SUBJECTS[rule]).arguments == (rule,)
