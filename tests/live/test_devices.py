"""Other libraries' arrays, and the path that a device takes. `cpu` is a device like any other."""

import sys

import pytest

import steplaw
from steplaw.cli import main
from steplaw.subjects.devices.placement import Placement
from tests.oracle.judging import fails
from tests.subjects import functions

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live

MIRRORED = Placement("torch", "cpu")
LAYOUTS = "behaviour/layouts"


class Descent:
    def __init__(self, params, lr):
        assert all(isinstance(each, torch.Tensor) for each in params)
        self.params, self.lr = params, lr

    def step(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            if g is not None:
                self.update(p, g)

    def update(self, p, g):
        p -= self.lr * g


def flat(tensor, more=0):
    return tensor.as_strided((tensor.numel() + more,), (1,))


class Overruns(Descent):
    def update(self, p, g):
        super().update(p, g)
        if p.is_contiguous():
            flat(p, 1)[-1] = 0


class IgnoresStrides(Descent):
    def update(self, p, g):
        super().update(flat(p), flat(g))


class NeedsAlignment(Descent):
    def update(self, p, g):
        if p.data_ptr() % 16 == 0:
            super().update(p, g)


class ClearsAnEarlierGradient(Descent):
    earlier = None

    def update(self, p, g):
        super().update(p, g)
        if self.earlier is not None and p is self.params[0]:
            self.earlier.zero_()
        if p is self.params[0]:
            self.earlier = g


@pytest.mark.parametrize(("dtype", "cases"), [("float32", "behaviour"), ("bfloat16", LAYOUTS)])
def test_a_right_class_passes_on_a_device(dtype, cases):
    assert not fails("sgd", Descent, dtype, cases, placement=MIRRORED, quick=True)


@pytest.mark.parametrize(
    "subject", [Overruns, IgnoresStrides, NeedsAlignment, ClearsAnEarlierGradient]
)
def test_a_fault_of_memory_is_seen_on_a_device(subject):
    assert fails("sgd", subject, "float32", "behaviour", placement=MIRRORED, quick=True)


@pytest.mark.parametrize("placement", [MIRRORED, Placement("torch")])
def test_a_function_takes_pytorchs_tensors(placement):
    assert not fails("adamw", functions.adamw_in_place, "float32", "rule", placement=placement)
    assert fails("adamw", functions.adamw_from_step_two, "float32", "rule", placement=placement)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_returning_function_takes_jaxs_arrays(dtype):
    jax = pytest.importorskip("jax")
    how = {"selection": "rule/later-steps", "placement": Placement("jax")}
    assert not fails("adamw", jax.jit(functions.adamw), dtype, **how)
    assert fails("adamw", jax.jit(functions.adamw_from_step_two), dtype, **how)


def test_optax_takes_a_device():
    optax = pytest.importorskip("optax")
    how = {"selection": "rule/first-step", "placement": Placement(device="cpu:0")}
    assert not fails("sgd", optax.sgd, "float32", **how)
    with pytest.raises(steplaw.CheckError, match="jax has no device cpu:9"):
        fails("sgd", optax.sgd, "float32", placement=Placement(device="cpu:9"))


@pytest.mark.parametrize("selection", ["rule/later-steps", "behaviour/resume"])
def test_capturable_works(selection, monkeypatch):
    # PyTorch has this path for accelerators alone, though nothing in it needs one.
    adam = sys.modules["torch.optim.adam"]
    monkeypatch.setattr(adam, "_get_capturable_supported_devices", lambda **_: ["cpu"])
    how = {"keywords": {"capturable": True}, "placement": MIRRORED}
    assert not fails("adamw", torch.optim.AdamW, "float32", selection, **how)


def test_the_fused_step_ignores_strides_on_a_device_too():
    how = {"keywords": {"fused": True}, "placement": MIRRORED}
    assert fails("sgd", torch.optim.SGD, "float32", LAYOUTS, **how)
    assert not fails("sgd", torch.optim.SGD, "float32", "behaviour/scaled-gradients", **how)


def test_a_missing_device_is_exit_2(capsys):
    assert main(["check", "sgd", "torch.optim:SGD", "--device", "cuda:99", "--jobs", "0"]) == 2
    assert "torch has no device cuda:99" in capsys.readouterr().err
