"""The adapters blame a library only for what the library does."""

import pytest

import steplaw

torch, jax, optax = map(pytest.importorskip, ("torch", "jax", "optax"))
pytestmark = pytest.mark.live


def test_a_rate_that_is_kept_as_a_tensor_is_changed_as_a_scheduler_would():
    class TensorRate(torch.optim.SGD):
        def __init__(self, params, lr):
            super().__init__(params, torch.tensor(lr))

        def step(self):
            assert torch.is_tensor(self.param_groups[0]["lr"])
            super().step()

    assert steplaw.check("sgd", TensorRate, case="behaviour/changed-options")


def test_sparse_adam_cannot_take_one_step():
    with pytest.raises(steplaw.CheckError, match=r"cannot take one step.*dense gradients"):
        steplaw.check("adam", "torch.optim:SparseAdam", quick=True)


def test_optax_needs_no_enable_x64(monkeypatch):
    monkeypatch.delattr(jax, "enable_x64")  # as in JAX 0.6
    assert steplaw.check("sgd", optax.sgd, dtype="float64", case="rule/first-step", jobs=0)


def test_a_fault_of_an_adapter_is_no_finding(monkeypatch):
    monkeypatch.delattr(jax, "device_put")
    with pytest.raises(steplaw.CheckError, match=r"adapter for optax has failed.*device_put"):
        steplaw.check("sgd", optax.sgd, case="rule/first-step", jobs=0)


def test_a_local_function_reaches_a_worker_although_jax_cannot_be_forked():
    jax.numpy.ones(2).block_until_ready()
    assert steplaw.check("sgd", lambda lr: optax.sgd(lr), case="rule/first-step")
