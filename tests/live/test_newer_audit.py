"""The audit on PyTorch's newer optimizers, some of which couple their cells or keep small state."""

import pytest

import steplaw
from steplaw.auditing import WrongStepError

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live

CELLWISE = ["NAdam", "RAdam", "Adamax", "Adadelta"]


def audited(build, shapes=((5, 3), (4, 6)), dtype=torch.float32, **keywords):
    generator = torch.Generator().manual_seed(0)
    params = [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]
    optimizer = build(params)
    with steplaw.audit(optimizer, raises=False, **keywords) as audit:
        for step in range(12):
            for param in params:
                param.grad = torch.randn(param.shape, generator=generator).to(dtype)
            params[0].grad = None if step == 3 else params[0].grad
            optimizer.step()
    return audit


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", [*CELLWISE, "Adafactor"])
def test_a_right_run_passes(name, foreach):
    def build(params):
        return getattr(torch.optim, name)(params, lr=0.1, weight_decay=0.1, foreach=foreach)

    audit = audited(build, shapes=[(5, 3), (7,), (2, 3, 4), ()])
    assert (audit.checked, audit.finding, audit.unbounded) == (12, None, 0)
    assert audit.resolution < 0.01 and audit.measurements()


def test_a_run_of_muon_passes_on_its_momentum_and_on_one_iteration():
    audit = audited(lambda params: torch.optim.Muon(params, lr=0.1, ns_steps=1))
    assert (audit.checked, audit.finding) == (12, None)


def test_it_finds_that_muon_normalizes_its_own_momentum():
    audit = audited(lambda params: torch.optim.Muon(params, nesterov=False), dtype=torch.bfloat16)
    assert (audit.finding.step, audit.finding.quantity) == (1, "momentum_buffer")


def test_a_third_partys_lion_is_held_to_its_rule():
    lion = pytest.importorskip("lion_pytorch").Lion
    assert audited(lambda params: lion(params, lr=0.01), rule="lion").finding is None
    coupled = {"rule": "lion", "choices": {"decay": "coupled"}}
    assert audited(lambda params: lion(params, lr=0.01, weight_decay=0.1), **coupled).finding


def spoiling(name, quantity):
    class Spoiled(getattr(torch.optim, name)):
        def step(self):
            super().step()
            param = self.param_groups[0]["params"][-1]
            if self.state[param]["step"] == 7:
                (param if quantity == "param" else self.state[param][quantity]).mul_(1.001)

    return Spoiled


@pytest.mark.parametrize(
    ("name", "quantity"),
    [
        *((name, "param") for name in [*CELLWISE, "Adafactor"]),
        ("NAdam", "mu_product"),
        ("Adafactor", "row_var"),
        ("Adafactor", "col_var"),
    ],
)
def test_a_fault_is_found_at_its_step_and_reproduced(name, quantity):
    finding = audited(spoiling(name, quantity)).finding
    assert (finding.step, finding.parameter, finding.quantity) == (7, 1, quantity)
    optimizer = finding.reproducer.build()
    with pytest.raises(WrongStepError), steplaw.audit(optimizer):
        optimizer.step()
