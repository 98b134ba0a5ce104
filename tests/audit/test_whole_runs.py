"""What goes wrong between steps, or between a model and its optimizer."""

import copy
import gc
import json
import math
import tracemalloc
from pathlib import Path

import pytest

import steplaw
from steplaw.report.of_audits import NOTES
from tests.audit.optimizers import torch

pytestmark = pytest.mark.live
nn = torch.nn
BUDGETS = pytest.mark.parametrize("budget", [None, 50])


class Run:
    def __init__(self, kind=torch.optim.AdamW, dtype=torch.float32, **options):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(8, 40), nn.Tanh(), nn.Linear(40, 4)).to(dtype)
        self.optimizer, self.dtype = kind(self.model.parameters(), **options), dtype

    @property
    def state(self):
        return self.optimizer.state[self.model[2].weight]

    def backward(self):
        self.model(torch.randn(8, 8, dtype=self.dtype)).square().mean().backward()

    def step(self):
        self.model.zero_grad()
        self.backward()
        self.optimizer.step()

    def audited(self, at_step_5=lambda run: None, steps=9, **keywords):
        keywords = {"model": self.model, "raises": False} | keywords
        with steplaw.audit(self.optimizer, **keywords) as audit:
            for step in range(1, steps + 1):
                if step == 5:
                    at_step_5(self)
                self.step()
        return audit


def found(audit):
    return {each.id: (each.step, each.label) for each in audit.findings}


def load_without_state(run):
    run.optimizer.load_state_dict(run.optimizer.state_dict() | {"state": {}})


def narrow(run):
    run.state["exp_avg"].copy_(run.state["exp_avg"].bfloat16())


def poison(run):
    run.model[2].weight.register_hook(lambda grad: grad * math.nan)


def replace_all(run):
    run.model.zero_grad()
    run.model.load_state_dict(copy.deepcopy(run.model.state_dict()), assign=True)


def replace_head(run):
    run.model.zero_grad()
    run.model[2] = nn.Linear(40, 4)


FIRST, HEAD = "parameter 0 (0.weight)", "parameter 2 (2.weight)"
FAULTS = [
    (lambda run: run.optimizer.state.clear(), {"state-cleared": FIRST}),
    (load_without_state, {"state-cleared": FIRST}),
    (lambda run: run.state["exp_avg_sq"].zero_(), {"state-zeroed": HEAD}),
    (narrow, {"state-narrowed": HEAD}),
    (lambda run: run.state["exp_avg"].mul_(0.5), {"state-changed": HEAD}),
    (lambda run: run.state["step"].zero_(), {"count-changed": HEAD}),
    (lambda run: run.optimizer.step(), {"step-repeated": FIRST}),
    (poison, {"non-finite-gradient": HEAD, "non-finite-weight": HEAD}),
    (lambda run: run.optimizer.param_groups[0].update(lr=0), {"rate-stays-zero": FIRST}),
    (replace_head, {"not-in-optimizer": "2.weight", "not-in-model": HEAD}),
    (
        replace_all,
        {"not-in-optimizer": "0.weight", "not-in-model": FIRST, "gradients-stopped": FIRST},
    ),
]


@BUDGETS
@pytest.mark.parametrize(("fault", "due"), FAULTS, ids=["+".join(due) for _, due in FAULTS])
def test_a_fault_is_noted_at_its_first_step_by_the_parameters_name(fault, due, budget):
    audit = Run().audited(fault, budget=budget)
    assert found(audit) == {id: (5, label) for id, label in due.items()}, str(audit)
    assert f"0 wrong, {len(due)} note" in str(audit) and audit.finding is None


def test_those_are_all_the_notes():
    assert {id for _, due in FAULTS for id in due} | {"never-moves"} == NOTES.keys()


def test_replaced_parameters_show_without_the_model_too():
    assert found(Run().audited(replace_all, model=None)) == {
        "gradients-stopped": (5, "parameter 0")
    }


def test_without_a_budget_one_changed_cell_shows():
    audit = Run().audited(lambda run: run.state["exp_avg"][2, 17].add_(1e-3))
    assert found(audit) == {"state-changed": (5, HEAD)}


def resume(run):
    run.optimizer.load_state_dict(copy.deepcopy(run.optimizer.state_dict()))


def roll_back(run):
    saved = copy.deepcopy([run.model.state_dict(), run.optimizer.state_dict()])
    run.step()
    run.model.load_state_dict(saved[0])
    run.optimizer.load_state_dict(saved[1])


def accumulate_and_clip(run):
    run.model.zero_grad(set_to_none=False)
    run.backward()
    run.backward()
    nn.utils.clip_grad_norm_(run.model.parameters(), 1e-3)
    run.optimizer.step()


def overflow(run):
    scaler = torch.amp.GradScaler("cpu")
    run.model.zero_grad()
    scaler.scale(run.model(torch.randn(8, 8)).sum() * math.inf).backward()
    scaler.step(run.optimizer)


def pause(run):
    run.optimizer.param_groups[0]["lr"] = 0
    for _ in range(3):
        run.step()
    run.optimizer.param_groups[0]["lr"] = 1e-3


def freeze(run):
    run.model[0].requires_grad_(False)


@BUDGETS
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("sound", [resume, roll_back, accumulate_and_clip, overflow, pause, freeze])
def test_sound_training_draws_no_note(sound, fused, budget):
    audit = Run(fused=fused).audited(sound, budget=budget, raises=True, strict=True)
    assert audit.findings == [] and "0 wrong; " in str(audit)


def test_a_load_that_narrows_wide_state_is_noted():
    """PyTorch casts what it loads to the parameter's dtype."""
    run = Run(dtype=torch.bfloat16, lr=0.01)

    def load_wide(run):
        saved = copy.deepcopy(run.optimizer.state_dict())
        saved["state"][2]["exp_avg"] = saved["state"][2]["exp_avg"].float() * (1 + 2**-12)
        run.model[0].bias.data += 1
        run.optimizer.load_state_dict(saved)

    assert found(run.audited(load_wide)) == {"state-narrowed": (5, HEAD)}


def test_a_layer_that_is_left_out_is_noted_unless_another_optimizer_has_it():
    run = Run()
    first, head = (torch.optim.AdamW(run.model[i].parameters()) for i in (0, 2))
    run.optimizer = first
    assert found(run.audited()) == {"not-in-optimizer": (1, "2.weight")}
    with steplaw.audit([first, head], model=run.model, strict=True) as audit:
        for _ in range(4):
            run.step()
            head.step()
    assert audit.checked == 8 and len(audit.resolutions) == 4
    assert str(audit).count("4 of 4 steps checked, 0 wrong; ") == 2


def test_a_parameter_that_no_loss_reaches_never_moves():
    run = Run()
    run.model.unused = nn.Parameter(torch.ones(3))
    run.optimizer = torch.optim.AdamW(run.model.parameters())
    assert found(run.audited()) == {"never-moves": (1, "parameter 0 (unused)")}


@pytest.mark.parametrize("is_copied_back", [True, False])
def test_master_weights_must_reach_the_model(is_copied_back):
    run = Run(dtype=torch.bfloat16)
    pairs = [(p, p.detach().float()) for p in run.model.parameters()]
    optimizer = torch.optim.AdamW([master for _, master in pairs], lr=0.01)
    with steplaw.audit(optimizer, model=run.model) as audit:
        for _ in range(5):
            run.model.zero_grad()
            run.backward()
            for p, master in pairs:
                master.grad = p.grad.float()
            optimizer.step()
            for p, master in pairs if is_copied_back else ():
                p.data.copy_(master)
    assert found(audit) == ({} if is_copied_back else {"not-in-optimizer": (2, "0.weight")})


def test_a_note_fails_a_strict_audit_unless_it_is_declared(tmp_path):
    def clear(run):
        run.optimizer.state.clear()

    how = {"raises": True, "strict": True, "project": tmp_path}
    with pytest.raises(steplaw.WrongStepError, match="lost its state"):
        Run().audited(clear, **how)
    table = '[[tool.steplaw.deviations]]\nrule = "adamw"\n'
    table += 'finding = "state-cleared"\nreason = "we restart"\n'
    (tmp_path / "pyproject.toml").write_text(table)
    audit = Run().audited(clear, **how)
    [stored] = json.loads(audit.to_json())["findings"]
    assert (stored["severity"], stored["reason"], stored["step"]) == ("known", "we restart", 5)


def test_a_warm_up_that_leaves_nothing_to_judge_does_not_raise():
    run = Run(lr=0)
    audit = run.audited(lambda run: run.optimizer.param_groups[0].update(lr=1e-3), every=10)
    assert audit.findings == [] and "no verdict" in str(audit)


def test_an_optimizer_that_cannot_be_audited_is_named_and_the_others_go_on():
    run = Run()
    optimizers = [torch.optim.LBFGS(run.model[0].parameters()), run.optimizer]
    with steplaw.audit(optimizers, raises=False) as audit:
        run.step()
        optimizers[0].step(lambda: 0.0)
    assert audit.checked == 1 and "cannot audit a torch.optim.lbfgs.LBFGS" in str(audit)


def test_each_parameter_has_its_own_resolution_and_the_worst_leads():
    torch.manual_seed(0)
    model = nn.LayerNorm(32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    with steplaw.audit(optimizer, model=model) as audit:
        for _ in range(5):
            optimizer.zero_grad()
            (model(torch.randn(4, 32)) * torch.randn(4, 32)).sum().backward()
            optimizer.step()
    weight, bias = audit.resolutions.values()
    assert audit.resolution == weight > 0.03 > 10 * bias
    assert "would have failed in parameter 0 (weight), the least" in str(audit)


class Still(torch.optim.AdamW):
    def step(self):
        weight = self.param_groups[0]["params"][0]
        kept = weight.detach().clone()
        super().step()
        weight.data.copy_(kept)


@pytest.mark.parametrize(
    ("kind", "lr", "is_wrong"),
    [(Still, 5e-3, True), (torch.optim.AdamW, 5e-3, False), (Still, 1e-4, False)],
)
@pytest.mark.parametrize("mean", [0, 4])
def test_standing_still_is_wrong_only_where_rounding_would_have_moved(kind, lr, is_wrong, mean):
    torch.manual_seed(0)
    weight = torch.ones(64, dtype=torch.bfloat16)
    optimizer = kind([weight], lr=lr)
    with steplaw.audit(optimizer, raises=False) as audit:
        for _ in range(20):
            weight.grad = (mean + torch.randn(64)).bfloat16()
            optimizer.step()
    assert bool(audit.finding) == is_wrong, str(audit)
    assert ("rounding has lost 100%" in str(audit)) == (lr == 1e-4)


def test_memory_does_not_grow_with_the_steps(monkeypatch):
    """What is kept up to a limit reaches it within the first round."""
    monkeypatch.setattr("steplaw.auditing.history.MOST_STEPS_KEPT", 2)
    monkeypatch.setattr("steplaw.auditing.watch.FOLLOWED_EVERY", 1)
    monkeypatch.setattr("steplaw.bound.enclosure.MOST_REMEMBERED", 1)
    run, blocks, steps = Run(), [], 150
    schedule = torch.optim.lr_scheduler.ExponentialLR(run.optimizer, 0.999)
    own = tracemalloc.Filter(True, f"{Path(steplaw.__file__).parent}/*")
    with steplaw.audit(run.optimizer, model=run.model, budget=100):
        tracemalloc.start()
        for _ in range(2):
            for _ in range(steps):
                run.step()
                schedule.step()
            gc.collect()
            blocks.append(len(tracemalloc.take_snapshot().filter_traces([own]).traces))
        tracemalloc.stop()
    assert blocks[1] - blocks[0] < steps, blocks
