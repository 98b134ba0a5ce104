"""Real mixed-precision optimizers, in a check and in an audit."""

import logging

import pytest

import steplaw
from steplaw.auditing import audit
from tools.findings.__main__ import PAGE
from tools.findings.rows import WITH_CONTRACTS
from tools.findings.table import UNCONFIRMED, table

torch, torchao, optimi, bitsandbytes = map(
    pytest.importorskip, ["torch", "torchao.optim", "optimi", "bitsandbytes"]
)
pytestmark = pytest.mark.live


@pytest.mark.parametrize("library", WITH_CONTRACTS, ids=lambda library: library.packages[0])
def test_it_conforms_but_for_the_defects_on_the_findings_page(library, tmp_path):
    rows = [line for line in table(library, tmp_path).splitlines() if line.startswith("| `")]
    assert UNCONFIRMED not in "".join(rows)
    assert rows and set(rows) <= set(PAGE.read_text().splitlines())


def test_the_check_notes_that_torchaos_8_bit_state_can_blow_up():
    how = {"precision": {"state": "torchao-8bit"}, "case": "precision/many-decades", "jobs": 0}
    report = steplaw.check("adamw", torchao.AdamW8bit, **how)
    assert report and "quantized-blow-up" in [each.id for each in report.notes], str(report)


def test_pytorchs_default_adamw_does_not_compute_in_float32():
    how = {"dtype": "bfloat16", "precision": {"compute": "float32"}, "case": "precision/cancelling"}
    assert not steplaw.check("adamw", torch.optim.AdamW, keywords={"foreach": False}, **how)


def audited(build, steps, cells=4096, dtype=torch.bfloat16, **how):
    """A parameter near 1, whose moves are lost if they are small, and one near 0."""
    torch.manual_seed(0)
    params = [(size * (1 + torch.rand(cells))).to(dtype).requires_grad_() for size in (1, 1e-4)]
    optimizer = build(params)
    with torch.compiler.set_stance("force_eager"), audit(optimizer, raises=False, **how) as run:
        for _ in range(steps):
            for param in params:
                param.grad = (1 + torch.rand(cells)).to(dtype)
            optimizer.step()
    return run


def fused(params):
    return torch.optim.AdamW(params, lr=1e-3, betas=(0.5, 0.75), weight_decay=0, fused=True)


def stochastic(params):
    return torchao._AdamW(params, lr=1e-3, betas=(0.5, 0.75), bf16_stochastic_round=True)


class Master(torch.optim.SGD):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                p.copy_(
                    self.state[p].setdefault("master", p.float()).sub_(p.grad, alpha=group["lr"])
                )


def test_lost_updates_are_legal_and_reported(caplog):
    with caplog.at_level(logging.WARNING, "steplaw"):
        run = audited(fused, 10)
    assert run.finding is None and run.lost["parameter 0"] == 1 and run.lost["parameter 1"] < 0.05
    assert "lost 100% of the updates of parameter 0" in caplog.text
    assert "of parameter 0" in str(run) and "of parameter 1" not in str(run)


@pytest.mark.parametrize(
    ("build", "how"),
    [
        (fused, {"dtype": torch.float32}),
        (fused, {"dtype": torch.float32, "precision": {"compute": "float32"}}),
        (stochastic, {"rule": "adamw", "precision": {"update": "stochastic"}}),
        (lambda params: Master(params, lr=1e-3), {}),
        (lambda params: Master(params, lr=1e-3), {"precision": {"update": "master"}}),
    ],
)
def test_kept_updates_raise_no_warning(build, how):
    run = audited(build, 30, **how)
    assert run.finding is None and "lost" not in str(run), str(run)


@pytest.mark.parametrize("update", ["master", "compensated", "stochastic"])
def test_lost_updates_break_a_contract_that_promises_them(update):
    run = audited(fused, 30, precision={"compute": "float32", "update": update})
    assert (run.finding.id, run.finding.parameter) == ("update-not-kept", 0), str(run)


def test_float32_arithmetic_is_held_to():
    precision = {"compute": "float32", "state": "bfloat16", "update": "nearest"}
    assert audited(fused, 5, precision=precision).finding is None
    assert audited(lambda params: torch.optim.AdamW(params), 5, precision=precision).finding


def test_quantized_state_is_decoded_and_held_to_its_code():
    how = {"build": torchao.AdamW8bit, "steps": 3, "rule": "adamw"}
    run = audited(**how, precision={"state": "torchao-8bit"})
    assert run.finding is None and max(each.share for each in run.measurements()) <= 1
    assert audited(**how, precision={"state": "torchao-4bit"}).finding.quantity == "exp_avg"
