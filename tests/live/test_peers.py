"""Optax, Keras and ONNX are adapted without user code, and the adapters add no failure."""

import os
import subprocess
import sys

import pytest

import steplaw
from steplaw.cli import main
from tools.findings.rows import ONNX

jax, keras, optax, torch = map(pytest.importorskip, ["jax", "keras", "optax", "torch"])
op_adam = pytest.importorskip(f"{ONNX}.op_adam")
op_momentum = pytest.importorskip(f"{ONNX}.op_momentum")
pytestmark = pytest.mark.live

MOMENTUM, KERAS_SGD = f"{ONNX}.op_momentum:Momentum", "keras.optimizers:SGD"


def conforming(*arguments, **keywords):
    report = steplaw.check(*arguments, **keywords)
    assert report.conforms, str(report)
    return report


def causes(*arguments, **keywords):
    return [each.id for each in steplaw.check(*arguments, **keywords).failures]


def decayed(learning_rate, momentum=None, nesterov=False, weight_decay=0.0):
    decay = optax.add_decayed_weights(weight_decay)
    return optax.chain(decay, optax.sgd(learning_rate, momentum, nesterov))


def test_an_optax_chain_conforms_and_what_it_cannot_take_is_listed():
    report = conforming("sgd", decayed, quick=True)
    untested = "\n".join(report.not_tested)
    for words in ("dampening, maximize", "a gradient for every parameter", "strided", "2000 steps"):
        assert words in untested
    assert report.tested["behaviour/resume"] and report.tested["behaviour/changed-options"]


def test_jitted_optax_has_its_profile_and_eager_optax_has_not():
    command = ["check", "sgd", "optax:sgd", "--case", "bits", "--profile", "optax-jit"]
    assert main([*command, "--with", "jit=True"]) == 0
    assert main(command) == 1


def test_a_jitted_step_follows_a_change_of_options():
    conforming("sgd", optax.sgd, keywords={"jit": True}, case="behaviour/changed-options")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_optax_in_other_formats(dtype):
    conforming("sgd", optax.sgd, dtype=dtype, case="accuracy")
    assert not jax.config.jax_enable_x64


def test_a_chain_in_the_wrong_order_is_explained():
    def decays_late(learning_rate, momentum=0.0, weight_decay=0.0):
        decay = optax.add_decayed_weights(weight_decay)
        return optax.chain(optax.trace(momentum), decay, optax.scale(-learning_rate))

    assert causes("sgd", decays_late, case="rule") == ["decay-decoupled"]


def test_a_transformation_that_keeps_state_outside_its_state_does_not_resume():
    def forgetful(learning_rate, momentum=None):
        inner, hidden = optax.sgd(learning_rate, momentum), {}

        def update(grads, state, params):
            updates, hidden["state"] = inner.update(grads, hidden.get("state", state))
            return updates, state

        return optax.GradientTransformation(inner.init, update)

    conforming("sgd", forgetful, case="rule")
    assert causes("sgd", forgetful, case="behaviour/resume")


def test_a_keyword_that_is_no_option_keeps_its_default_unless_it_is_given():
    assert causes("rmsprop", optax.rmsprop, case="rule/first-step")
    conforming("rmsprop", optax.rmsprop, case="rule/first-step", keywords={"eps_in_sqrt": False})


def test_keras_conforms_to_its_own_rule():
    report = conforming("sgd.keras", KERAS_SGD, quick=True)
    assert report.tested["behaviour/resume"] and report.tested["behaviour/missing-gradients"]


def test_keras_is_named_as_a_dialect_of_sgd():
    report = steplaw.check("sgd", KERAS_SGD, case="behaviour/changed-options")
    assert [each.id for each in report.failures] == ["dialect-keras"]
    assert all("sgd.keras" in each.text for each in report.failures), str(report)


def test_keras_on_pytorch():
    command = [sys.executable, "-m", "steplaw", "check", "sgd.keras", KERAS_SGD, "--case=rule"]
    environment = os.environ | {"KERAS_BACKEND": "torch"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_a_keras_subclass_offers_what_it_passes_on():
    class Clipping(keras.optimizers.SGD):
        def __init__(self, **options):
            super().__init__(clipvalue=1.0, **options)

    report = steplaw.check("sgd.keras", Clipping, case="rule")
    assert report.failures
    assert not any("not offered" in each for each in report.not_tested)


def test_onnx_momentum_conforms_to_its_own_rule():
    assert conforming("sgd.onnx", MOMENTUM, quick=True).profiles == ("plain",)
    conforming("sgd.onnx", MOMENTUM, dtype="float64", case="accuracy")


def test_onnx_adagrad_conforms_and_its_adam_is_a_dialect():
    conforming("adagrad", f"{ONNX}.op_adagrad:Adagrad", quick=True)
    assert causes("adam", f"{ONNX}.op_adam:Adam", case="rule") == ["eps-before-correction"]


def test_onnx_adam_without_its_narrowing_is_the_same_dialect_in_float64():
    class Adam(op_adam.Adam):
        def _run(self, rate, count, *tensors, **attributes):
            n = len(tensors) // 4
            each = (self._run1(rate, count, *tensors[i::n], **attributes) for i in range(n))
            return sum(zip(*each, strict=True), ())

    assert causes("adam", Adam, dtype="float64", case="rule") == ["eps-before-correction"]
    assert causes("adam", op_adam.Adam, dtype="float64", case="rule") != ["eps-before-correction"]


def test_the_evaluator_runs_the_class_that_was_named():
    class Momentum(op_momentum.Momentum):
        def _run(self, rate, count, *tensors, **attributes):
            return super()._run(rate, count + 1, *tensors, **attributes)

    assert causes("sgd.onnx", Momentum, case="rule") == ["first-step-scaled"]


@pytest.mark.parametrize(
    ("subject", "keywords", "rule", "profiles"),
    [
        ("optax:sgd", {"jit": True}, "sgd", ("optax-jit",)),
        ("optax:adamw", {}, "adamw", ()),
        (KERAS_SGD, {}, "sgd.keras", ()),
        (MOMENTUM, {}, "sgd.onnx", ("plain",)),
    ],
)
def test_identify(subject, keywords, rule, profiles):
    found = steplaw.identify(subject, keywords=keywords)
    assert found and (found.rule, found.profiles) == (rule, profiles), str(found)


@pytest.mark.parametrize(
    ("rule", "subject", "more", "reason"),
    [
        ("sgd", optax.sgd(0.1), {}, "name a function that takes them"),
        ("sgd", keras.optimizers.SGD(), {}, "class"),
        ("sgd", torch.optim.SGD([torch.zeros(1)]), {}, "class"),
        ("sgd", lambda lr: 3, {}, "returns int, not an Optax transformation"),
        ("sgd.onnx", "onnx.reference:ReferenceEvaluator", {}, "op_momentum:Momentum"),
        ("sgd.onnx", MOMENTUM, {"dtype": "float16"}, "float32 and float64 only"),
        ("sgd.keras", KERAS_SGD, {"dtype": "float64"}, "float64"),
        ("sgd.keras", KERAS_SGD, {"keywords": {"jit": True}}, "takes no keyword 'jit'"),
        ("storm", optax.sgd, {}, "cannot be given the inputs of storm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_checked_is_an_error_and_no_verdict(rule, subject, more, reason):
    with pytest.raises(steplaw.CheckError, match=reason):
        steplaw.check(rule, subject, case="rule", **more)


def test_no_peer_is_imported_for_another_subject():
    code = (
        "import steplaw, sys; steplaw.check('sgd', 'steplaw.fast:SGD', case='bits');"
        "print({'jax', 'keras', 'onnx', 'optax', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
