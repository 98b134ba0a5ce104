"""Real implementations of the newer rules conform, but for the defects on the findings page."""

from importlib import import_module
from importlib.util import find_spec

import pytest

import steplaw
from tests.oracle.judging import ARITHMETIC, fails

if not all(map(find_spec, ("keras", "lion_pytorch", "mlx", "optax", "torch"))):
    pytest.skip("needs the peers", allow_module_level=True)
pytestmark = pytest.mark.live

OF_PYTORCH = {
    **{
        name.lower(): f"torch.optim:{name}"
        for name in ("NAdam", "RAdam", "Adamax", "Adadelta", "Adafactor", "Muon")
    },
    "lion": "lion_pytorch:Lion",
}
OF_MLX = {
    "muon.mlx": "mlx.optimizers:Muon",
    "adafactor.mlx": "mlx.optimizers:Adafactor",
    "adamax.mlx": "mlx.optimizers:Adamax",
    "adadelta.mlx": "mlx.optimizers:AdaDelta",
    "lion.mlx": "mlx.optimizers:Lion",
}
ON_JAX = {
    **{
        f"{name}.optax": f"optax:{name}"
        for name in ("lion", "lamb", "adafactor", "nadam", "radam", "adamax", "adadelta")
    },
    "muon.optax": "optax.contrib:muon",
    **{
        f"{name.lower()}.keras": f"keras.optimizers:{name}"
        for name in ("Lion", "Lamb", "Adafactor", "Nadam", "Adamax", "Adadelta", "Muon")
    },
}
SUBJECTS = OF_PYTORCH | OF_MLX | ON_JAX
KEYWORDS = {"adafactor.mlx": {"relative_step": False}}


def fails_in(rule, cases=None):
    module, _, name = SUBJECTS[rule].partition(":")
    subject = getattr(import_module(module), name)
    return fails(rule, subject, "float32", cases, KEYWORDS.get(rule, {}), quick=True)


@pytest.mark.parametrize("rule", OF_PYTORCH | OF_MLX)
def test_it_conforms(rule):
    assert not fails_in(
        rule, (*ARITHMETIC, "rule", "behaviour/missing-gradients", "behaviour/resume")
    )


@pytest.mark.parametrize("rule", ON_JAX)
def test_it_conforms_on_a_few_shapes(rule):
    """JAX compiles each operation anew for each shape."""
    assert not fails_in(rule, "*/later-steps/*1" if rule == "muon.optax" else "*later-steps*")


@pytest.mark.parametrize("rule", ["radam", "lion", "adafactor.mlx", "lamb.optax", "nadam.keras"])
def test_identify_names_it(rule):
    """One for each library: each named rule is known to be its library's by the tests above."""
    assert steplaw.identify(SUBJECTS[rule]).arguments[0] == rule


def test_pytorchs_muon_normalizes_its_own_momentum_in_bfloat16():
    how = {"dtype": "bfloat16", "case": "rule/first-step"}
    [failure] = steplaw.check("muon", "torch.optim:Muon", **how).failures
    assert failure.id == "momentum-normalized" and "nesterov" not in " ".join(failure.inputs)


def test_pytorchs_adafactor_takes_its_default_eps_from_the_first_tensor():
    how = {"mix": "bfloat16", "case": "accuracy/automatic-options"}
    [failure] = steplaw.check("adafactor", "torch.optim:Adafactor", **how).failures
    assert failure.id == "eps1-of-first-format"
