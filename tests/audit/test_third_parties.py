"""Optimizers that keep their options, state and count in ways of their own."""

import pytest

import steplaw
from steplaw.auditing import WrongStepError, watch
from tests.audit.optimizers import (
    Adamw,
    assert_passed,
    audited,
    last,
    parameters,
    spoiled,
    torch,
    train,
)

pytestmark = pytest.mark.live


def one_cell(optimizer):
    last(optimizer)[2, 3] += 0.5


def assert_found(run, step):
    assert (run.finding.step, run.finding.parameter, run.finding.cell) == (step, 1, (2, 3)), str(
        run
    )


@pytest.mark.parametrize("every", [1, 2])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("count", ["state", "group", "attribute", "hidden"])
def test_the_count_is_found_or_kept(count, first, every):
    how = {"count": count, "first": first}
    run = audited(Adamw(parameters(), **how), rule="adamw", every=every)
    assert_passed(run, 5 if every == 1 else 3)
    assert run.unseen == []
    faulty = spoiled(Adamw, one_cell, at=3)(parameters(), **how)
    assert_found(audited(faulty, rule="adamw", every=every), 3)


@pytest.mark.parametrize("count", ["state", "group", "attribute", "hidden"])
def test_it_joins_a_run_that_has_begun_or_says_why_not(count):
    optimizer = Adamw(parameters(), count=count)
    train(optimizer, 3)
    if count == "hidden":
        with pytest.raises(steplaw.CheckError, match="no count was found"):
            audited(optimizer, rule="adamw", raises=True)
        state = {"step": lambda p: optimizer.holder["t"]}
        assert_passed(audited(optimizer, rule="adamw", state=state))
    else:
        assert_passed(audited(optimizer, rule="adamw"))


def test_a_count_that_sticks_is_wrong():
    def sticks(optimizer):
        optimizer.param_groups[0]["t"] = 2

    run = audited(spoiled(Adamw, sticks, at=2)(parameters(), count="group"), rule="adamw")
    assert run.finding.step == 4  # the third is right, and leaves the count behind


def test_state_under_other_names_needs_a_mapping():
    with pytest.raises(steplaw.CheckError, match=r"no exp_avg or exp_avg_sq .* are 'a', 'b'; give"):
        audited(Adamw(parameters(), names="ab"), rule="adamw", raises=True)
    how = {"rule": "adamw", "state": {"exp_avg": "v", "exp_avg_sq": "m"}}
    assert_passed(audited(Adamw(parameters(), names="vm"), **how))


def test_state_outside_the_optimizers_own_is_read_through_functions():
    class Keeps(Adamw):
        def moments(self, p):
            return self.holder.setdefault(p, torch.zeros(2, *p.shape))

    def readers(optimizer):
        return {
            "exp_avg": lambda p: optimizer.holder[p][0] if p in optimizer.holder else None,
            "exp_avg_sq": lambda p: optimizer.holder[p][1] if p in optimizer.holder else None,
        }

    right, faulty = Keeps(parameters()), spoiled(Keeps, one_cell, at=2)(parameters())
    assert_passed(audited(right, rule="adamw", state=readers(right)))
    assert_found(audited(faulty, rule="adamw", state=readers(faulty)), 2)


def test_a_guessed_option_is_no_ground_for_blame():
    class Fixed(Adamw):
        def __init__(self, params):
            super().__init__(params, decay_rate=0.1)
            del self.param_groups[0]["wd"], self.param_groups[0]["b2"]

        def options(self, group):
            return group["lr"], group["b1"], 0.95, group["epsilon"], group["decay_rate"]

    with pytest.raises(steplaw.CheckError, match=r"no verdict: .* its beta2 is 0\.999"):
        audited(Fixed(parameters()), rule="adamw", raises=True)
    options = {"beta2": 0.95, "weight_decay": "decay_rate"}
    assert_passed(audited(Fixed(parameters()), rule="adamw", options=options))


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_buffer_that_the_rule_does_not_use_may_hold_anything(momentum):
    class Sgd(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                self.state[p]["velocity"] = momentum * self.state[p].get("velocity", 0) + p.grad
                p.data = p - 0.1 * self.state[p]["velocity"]

    optimizer = Sgd(parameters(), {"learning_rate": 0.1, "momentum": momentum})
    assert_passed(audited(optimizer, rule="sgd"))


class Sums(Adamw):
    def update(self, p, m, v, t, lr, b1, b2, eps, wd):
        m.mul_(b1).add_(p.grad)
        v.lerp_(p.grad * p.grad, (1 - b2) / (1 - b2**t))
        p -= lr * (m * (1 - b1) / (1 - b1**t) / (v.sqrt() + eps) + wd * p)


def test_averages_at_another_scale_are_no_fault():
    run = audited(Sums(parameters()), rule="adamw")
    assert_passed(run)
    assert sorted(run.unseen) == [
        "the audit learnt that exp_avg is kept divided by 1 - beta1",
        "the audit learnt that exp_avg_sq is kept divided by 1 - beta2^t",
    ]
    for step in (1, 2, 5):
        assert_found(audited(spoiled(Sums, one_cell, step)(parameters()), rule="adamw"), step)


@pytest.mark.parametrize(("weight", "quantity"), [(1, "param"), (0.02, "exp_avg_sq")])
def test_a_wrong_average_is_not_taken_for_a_scale(weight, quantity):
    class Wrong(Adamw):
        def update(self, p, m, v, t, lr, b1, b2, eps, wd):
            super().update(p, m, v, t, lr, b1, b2, eps, wd)
            v += (weight - (1 - b2)) * p.grad**2
            p += 1e-3 if quantity == "param" else 0

    finding = audited(Wrong(parameters()), rule="adamw").finding
    assert (finding.step, finding.quantity) == (1, quantity)


@pytest.mark.parametrize(
    ("param", "grad", "state"),
    [
        (torch.bfloat16, torch.bfloat16, (torch.float32, torch.float32)),
        (torch.bfloat16, torch.float32, (torch.float32, torch.float32)),
        (torch.float32, torch.float32, (torch.bfloat16, torch.bfloat16)),
        (torch.float32, torch.float32, (torch.bfloat16, torch.float32)),
        (torch.float32, torch.float32, (torch.float64, torch.float64)),
        (torch.float32, torch.bfloat16, (torch.float32, torch.float32)),
    ],
)
def test_state_and_gradients_in_other_formats(param, grad, state):
    def run(cls):
        params = parameters(dtype=param)
        for each in params:
            each.grad_dtype = grad
        return audited(cls(params, dtypes=state, b2=0.75), rule="adamw")

    assert_passed(run(Adamw))
    assert_found(run(spoiled(Adamw, one_cell, at=2)), 2)


class Negates(Adamw):
    def __init__(self, params, **options):
        super().__init__(params, dtypes=(torch.float32, torch.float32), **options)

    def update(self, p, m, v, t, *options):
        super().update(p, m, v, t, *options)
        m *= -1 if t == 3 else 1


def test_a_reproducer_keeps_the_names_and_formats():
    finding = audited(Negates(parameters(dtype=torch.bfloat16)), rule="adamw").finding
    assert (finding.step, finding.quantity, finding.reproducer.cells) == (3, "exp_avg", 1)
    *setup, assertion = finding.reproducer.script().splitlines()
    exec("\n".join(setup), names := {})
    assert names["optimizer"].state[names["param"]]["m"].dtype == torch.float32
    with pytest.raises(AssertionError):
        exec(assertion, names)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "path",
    [
        "optimi:AdamW",
        "torchao.optim:_AdamW",
        "torchao.optim:AdamW8bit",
        "bitsandbytes.optim:AdamW",
    ],
)
@torch.compiler.set_stance("force_eager")
def test_a_real_adamw_passes_until_a_fault_is_planted_at_step_30(path, dtype):
    module, name = path.split(":")
    cls = spoiled(getattr(pytest.importorskip(module), name), one_cell, at=30)
    optimizer = cls(parameters((5,), (16, 256), dtype=dtype), lr=0.05, betas=(0.9, 0.999))
    run = audited(optimizer, steps=30, rule="adamw")
    assert_found(run, 30)
    assert (run.checked, run.wrong, run.finding.wrong_cells) == (30, 1, 1)


def test_it_finds_that_bitsandbytes_misses_the_nearest_code():
    cls = pytest.importorskip("bitsandbytes").optim.AdamW8bit
    finding = audited(cls(parameters((16, 256))), steps=1, rule="adamw").finding
    assert finding.quantity.startswith("exp_avg") and finding.wrong_cells < finding.cells / 10


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"state": {"exp_avg": "m"}}, "give rule="),
        ({"rule": "adamw", "state": ["m"]}, "must be a dictionary"),
        ({"rule": "adamw", "state": {"m": "exp_avg"}}, "no state 'm'; it has exp_avg"),
        ({"rule": "adamw", "state": {"exp_avg": 1}}, "must be a key, or a function"),
        ({"rule": "adamw", "options": {"rate": 1}}, "no option 'rate'"),
        ({"rule": "adamw", "options": {"lr": "rate"}}, "neither the groups nor the optimizer"),
        ({"rule": "adamw", "options": {"betas": 0.9}}, "betas must be a pair"),
        ({"rule": "storm"}, "does not treat each tensor alone"),
    ],
)
def test_bad_claims_are_refused_at_the_start(keywords, reason):
    with pytest.raises(steplaw.CheckError, match=reason):
        steplaw.audit(Adamw(parameters()), **keywords)


@pytest.mark.parametrize("where", ["before_step", "after_step", "resolutions"])
def test_a_fault_of_the_audit_waits_for_the_end_of_the_block(where, monkeypatch):
    alone, optimizer = Adamw(parameters()), Adamw(parameters())
    with (
        pytest.raises(steplaw.CheckError, match=r"itself failed: ZeroDiv.*first at step 1"),
        steplaw.audit(optimizer, rule="adamw") as run,
    ):
        with monkeypatch.context() as patch:
            patch.setattr(watch, where, lambda *arguments: 1 / 0)
            train(optimizer, 1)
        train(optimizer, 2)
    parameters()
    train(alone, 3)
    assert torch.equal(last(alone), last(optimizer)) and run.finding is None


def test_a_gradient_that_turns_complex_leaves_the_others_judged():
    def run(cls, raises):
        params = parameters()
        optimizer = cls(params, lr=0.1)
        with steplaw.audit(optimizer, raises=raises) as run:
            train(optimizer, 1)
            params[0].data = params[0].data.to(torch.complex64)
            params[0].grad = torch.ones_like(params[0])
            optimizer.step()
        return run

    summary = str(run(torch.optim.SGD, raises=False))
    assert summary.startswith("2 of 2 steps checked, 0 wrong, not all could be judged")
    assert "cannot audit parameter 0: it is torch.complex64" in summary
    with pytest.raises(steplaw.CheckError, match=r"complex64.*first at step 2"):
        run(torch.optim.SGD, raises=True)
    with pytest.raises(WrongStepError, match="step 2, parameter 1"):
        run(spoiled(torch.optim.SGD, one_cell, at=2), raises=True)
