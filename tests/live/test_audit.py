"""`audit` on live PyTorch optimizers: silent on sound steps, and exact about wrong ones."""

import copy
import doctest
import math
import re
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

import steplaw
from steplaw.auditing import WrongStepError, audit, clearing, history
from steplaw.errors import CheckError
from tests.audit.optimizers import start_lazy_device

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.live

OPTIONS = {
    "SGD": {"lr": 0.05, "momentum": 0.9, "dampening": 0.1, "weight_decay": 1e-3},
    "Adam": {"lr": 3e-3, "weight_decay": 1e-3, "amsgrad": True},
    "AdamW": {"lr": 3e-3},
    "Adagrad": {"lr": 0.05, "lr_decay": 1e-3, "initial_accumulator_value": 0.1},
    "RMSprop": {"lr": 1e-3, "momentum": 0.5, "centered": True, "weight_decay": 1e-3},
}
PATHS = {"for-loop": {"foreach": False}, "foreach": {"foreach": True}, "fused": {"fused": True}}
FUSED = ["SGD", "Adam", "AdamW", "Adagrad"]  # PyTorch has no fused RMSprop
EVERY_PATH = [(n, path) for n in OPTIONS for path in PATHS if path != "fused" or n in FUSED]


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, PyTorch's threads spend far longer waiting than these tensors take."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Training:
    """A small convolutional network that learns which half of an image is brighter."""

    def __init__(self, name="SGD", path="for-loop", dtype=torch.float32, cls=None, **options):
        torch.manual_seed(0)
        layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 5, 3), nn.ReLU(), nn.Flatten()
        self.model, self.dtype = nn.Sequential(*layers, nn.Linear(20, 2)).to(dtype), dtype
        self.params = list(self.model.parameters())
        self.optimizer = (cls or getattr(torch.optim, name))(
            self.model.named_parameters(), **OPTIONS[name] | PATHS[path] | options
        )

    def loss(self):
        images = torch.randn(8, 3, 6, 6, dtype=self.dtype)
        labels = (images[:, :, :3].sum((1, 2, 3)) > images[:, :, 3:].sum((1, 2, 3))).long()
        return nn.functional.cross_entropy(self.model(images), labels)

    def backward(self):
        self.optimizer.zero_grad()
        loss = self.loss()
        loss.backward()
        return loss

    def run(self, steps):
        for _ in range(steps):
            self.backward()
            self.optimizer.step()

    def scaled_step(self, scaler, overflow=False):
        self.optimizer.zero_grad()
        scaler.scale(self.loss()).backward()
        if overflow:
            self.params[1].grad[0] = math.inf
        scaler.step(self.optimizer)
        scaler.update()


def tampered(name, change, at):
    """A subclass whose step number `at`, and each from then on, ends with `change(optimizer)`."""

    class Tampered(getattr(torch.optim, name)):
        calls = 0

        @torch.no_grad()
        def step(self, closure=None):
            loss = super().step(closure)
            self.calls += 1
            if self.calls >= at:
                change(self)
            return loss

    return Tampered


def finding_of(training, steps, **options):
    with pytest.raises(WrongStepError) as raised, audit(training.optimizer, **options):
        training.run(steps)
    return raised.value.finding


def assert_script_fails(reproducer):
    *setup, assertion = reproducer.script().splitlines()
    names = {}
    exec("\n".join(setup), names)
    with pytest.raises(AssertionError):
        exec(assertion, names)
    return setup, assertion


def cells_with_gradient(values, grad):
    param = nn.Parameter(torch.as_tensor(values))
    param.grad = torch.as_tensor(grad)
    return param


# Sound steps


@pytest.mark.parametrize(("name", "path"), EVERY_PATH)
def test_silent_over_200_sound_steps_and_training_is_unchanged(name, path):
    results = []
    for context in (audit, nullcontext):
        training = Training(name, path)
        with context(training.optimizer) as run:
            training.run(200)
        results.append((run, training.params, training.optimizer.state_dict(), torch.rand(1)))
    (run, *audited), (_, *alone) = results
    assert (run.checked, run.wrong, run.finding) == (200, 0, None)
    torch.testing.assert_close(audited[0], alone[0], rtol=0, atol=0)
    torch.testing.assert_close(audited[1]["state"], alone[1]["state"], rtol=0, atol=0)
    assert audited[2] == alone[2]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("name", "path"), EVERY_PATH)
def test_the_bound_alone_passes_every_cell_in_every_format(name, path, dtype, monkeypatch):
    monkeypatch.setattr(clearing, "evaluations_of", lambda transition: [])
    eps = {"eps": 1e-3} if dtype == torch.float16 and name != "SGD" else {}  # 1e-8 would be 0
    training = Training(name, path, dtype, maximize=True, **eps)
    if (name, path) == ("SGD", "fused") and dtype.itemsize == 2:  # pytorch#191763
        finding = finding_of(training, 1)
        assert 16 <= finding.reproducer.cells < 32  # it takes a full vector
        assert_script_fails(finding.reproducer)
        return
    # In float16 these squares of gradients underflow, which may leave no move to be judged.
    no_verdict = suppress(CheckError) if dtype == torch.float16 else nullcontext()
    with no_verdict, audit(training.optimizer) as run:
        training.run(15)
    assert (run.checked, run.wrong) == (15, 0)


@pytest.mark.parametrize(("name", "path"), EVERY_PATH)
def test_special_gradients_raise_no_alarm(name, path):
    special = [0.0, -0.0, 1e-45, 1e-30, 1e30, -3e38, math.inf, -math.inf, math.nan, 1.0]
    param = cells_with_gradient(torch.linspace(-1, 1, 100), torch.tensor(special).repeat(10))
    optimizer = getattr(torch.optim, name)([param], **OPTIONS[name], **PATHS[path])
    with audit(optimizer) as run:
        for _ in range(3):
            optimizer.step()
            param.grad = param.grad.reshape(10, 10).T.reshape(-1)
    assert run.checked == 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("rate", [float, torch.tensor])
@pytest.mark.parametrize("name", OPTIONS)
def test_groups_schedulers_and_missing_gradients(name, rate, dtype):
    training = Training(name, dtype=dtype)
    first, second, late = training.params[:2], training.params[2:4], training.params[4:]
    groups = [{"params": first, "note": "mine"}, {"params": second, "weight_decay": 0.3}]
    optimizer = getattr(torch.optim, name)(groups, **OPTIONS[name] | {"lr": rate(0.01)})
    training.optimizer = optimizer
    cycles = name != "Adagrad"
    scheduler = torch.optim.lr_scheduler.CyclicLR(optimizer, 1e-3, 0.02, 4, cycle_momentum=cycles)
    with audit(optimizer) as run:
        for step in range(12):
            training.backward()
            if step % 3 == 0:
                second[0].grad = None
            if step == 9:
                optimizer.add_param_group({"params": late, "maximize": True})
            optimizer.step()
            if step < 8:
                scheduler.step()
    assert run.checked == 12
    assert torch.is_tensor(optimizer.param_groups[0]["lr"]) == (rate is not float)


def test_options_that_only_a_group_can_have():
    training = Training("Adam", decoupled_weight_decay=True, weight_decay=0.5)
    with audit(training.optimizer) as run:
        training.run(2)
        training.optimizer.param_groups[0].update(lr=-1e-3, decoupled_weight_decay=False)
        training.run(2)
    assert run.checked == 4


@pytest.mark.parametrize("call", [lambda step, f: step(f), lambda step, f: step(closure=f)])
def test_a_closure_is_called_once_and_its_gradients_are_the_ones_judged(call):
    training, losses = Training("Adam"), []

    def closure():
        losses.append(training.backward())
        return losses[-1]

    with audit(training.optimizer) as run:
        returned = [call(training.optimizer.step, closure) for _ in range(3)]
    assert run.checked == 3
    assert returned == losses


def test_the_users_own_hooks_are_no_part_of_the_step():
    training = Training()
    optimizer, weight = training.optimizer, training.params[0]
    optimizer.register_step_post_hook(lambda *_: weight.data.clamp_(-0.05, 0.05))
    with audit(optimizer) as run:
        optimizer.register_step_pre_hook(lambda *_: nn.utils.clip_grad_value_(weight, 1e-3))
        training.run(3)
    assert run.checked == 3


@pytest.mark.parametrize(("name", "path"), EVERY_PATH)
def test_a_gradient_scaler_unscales_and_skips(name, path):
    training, scaler = Training(name, path), torch.amp.GradScaler("cpu", init_scale=1000.0)
    with audit(training.optimizer) as run:
        for step in range(6):
            # Fused SGD is really wrong when its first step is skipped; see below.
            training.scaled_step(scaler, overflow=step in ((3, 4) if name == "SGD" else (0, 3)))
    assert scaler.get_scale() == 250
    assert (run.checked, run.steps) == (4, 6 if path == "fused" else 4)


def test_tensors_on_another_device():
    start_lazy_device()

    def run_on_device(cls):
        param = cells_with_gradient(torch.ones(2, 3).to("lazy"), torch.rand(2, 3).to("lazy"))
        optimizer = cls([param], lr=0.1)
        with audit(optimizer, raises=False) as run:
            for _ in range(3):
                param.grad = torch.rand(2, 3).to("lazy")
                optimizer.step()
        return run

    assert str(run_on_device(torch.optim.Adam)).startswith(
        "3 of 3 steps checked, 0 wrong; a relative error"
    )
    shifted = tampered("Adam", lambda o: o.param_groups[0]["params"][0].add_(1), at=1)
    assert run_on_device(shifted).finding.reproducer.device.type == "lazy"


def test_a_compiled_step():
    training = Training("Adam")
    step = torch.compile(lambda: training.optimizer.step(), backend="eager")
    with audit(training.optimizer) as run:
        for _ in range(2):
            training.backward()
            step()
    assert run.checked == 2


def test_lazy_modules_empty_tensors_and_scalars():
    layer, others = nn.LazyLinear(2), [cells_with_gradient(x, x) for x in ([], 0.5)]
    optimizer = torch.optim.Adam([*layer.parameters(), *others])
    with audit(optimizer) as run:
        layer(torch.ones(3)).sum().backward()
        optimizer.step()
    assert run.checked == 1


def test_it_leaves_nothing_behind():
    training = Training()
    frozen = training.params[0].requires_grad_(False)
    with audit(training.optimizer) as run:
        training.run(2)
        copy.deepcopy(training.optimizer)
    training.run(1)
    assert run.steps == 2
    assert frozen not in training.optimizer.state
    assert all(p.untyped_storage().resizable() for p in training.params)


def test_a_step_that_raises_does_not_blind_it():
    training = Training()
    with audit(training.optimizer) as run:
        with pytest.raises(ZeroDivisionError):
            training.optimizer.step(lambda: 1 / 0)
        training.run(2)
    assert (run.steps, run.checked) == (3, 2)


# Wrong steps


@pytest.mark.parametrize("name", FUSED)
def test_it_catches_the_fused_step_after_a_move_to_channels_last(name):
    training = Training(name, "fused")
    with pytest.raises(WrongStepError) as raised, audit(training.optimizer) as run:
        training.run(3)
        training.model.to(memory_format=torch.channels_last)
        training.run(2)
    finding = raised.value.finding
    assert (finding.step, finding.label) == (4, "parameter 0 (0.weight)")
    assert (run.checked, run.wrong) == (5, 2)
    assert "strides differ" in str(raised.value)
    assert finding.reproducer.cells == 4
    setup, assertion = assert_script_fails(finding.reproducer)
    exec("\n".join([*setup, assertion]).replace("fused=True", "fused=False"), {})


@pytest.mark.parametrize("path", ["for-loop", "foreach"])
def test_the_other_paths_survive_that_move(path):
    training = Training("Adam", path)
    with audit(training.optimizer) as run:
        training.run(3)
        training.model.to(memory_format=torch.channels_last)
        training.run(2)
    assert run.checked == 5


def test_the_manuals_example(capsys):
    page = (Path(__file__).parents[2] / "docs/audit.md").read_text()
    _, program, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    exec(program, {})
    printed, due = ("\n".join(text.splitlines()[:2]) for text in (capsys.readouterr().out, shown))
    assert doctest.OutputChecker().check_output(due, printed, doctest.ELLIPSIS), printed


def test_it_catches_a_fused_step_on_a_strided_view():
    param = cells_with_gradient(torch.zeros(40)[::2], torch.arange(20.0))
    optimizer = torch.optim.SGD([param], lr=1, fused=True)
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert (run.finding.cell, run.finding.expected, run.finding.got) == ((1,), -1, -2)
    assert run.finding.reproducer.strides == {"param": (2,), "grad": (1,)}
    assert_script_fails(run.finding.reproducer)


def test_it_catches_the_buffer_that_fused_sgd_leaves_unset_when_its_first_step_is_skipped(
    monkeypatch,
):
    monkeypatch.setattr(torch, "empty_like", lambda x: torch.full_like(x, 7))  # any old memory
    training = Training("SGD", "fused")
    with audit(training.optimizer, raises=False) as run:
        training.scaled_step(torch.amp.GradScaler("cpu"), overflow=True)
    assert (run.finding.quantity, run.finding.got, run.finding.idle) == ("momentum_buffer", 7, True)
    assert_script_fails(run.finding.reproducer)


@pytest.mark.parametrize(
    ("name", "quantity"),
    [(name, "param") for name in OPTIONS]
    + [("SGD", "momentum_buffer"), ("Adagrad", "sum"), ("AdamW", "exp_avg")]
    + [("Adam", each) for each in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")]
    + [("RMSprop", each) for each in ("square_avg", "grad_avg", "momentum_buffer")],
)
@pytest.mark.parametrize("factor", [1.001, math.nan])
def test_it_names_the_step_the_parameter_and_the_cell(name, quantity, factor):
    def change(optimizer):
        for param in optimizer.param_groups[0]["params"][2:3]:
            tensor = param if quantity == "param" else optimizer.state[param][quantity]
            tensor[3, 1, 0, 2] *= factor

    finding = finding_of(Training(name, cls=tampered(name, change, at=3)), steps=5)
    assert (finding.step, finding.parameter, finding.quantity) == (3, 2, quantity)
    assert (finding.cell, finding.wrong_cells) == ((3, 1, 0, 2), 1)
    assert not abs(finding.got - finding.expected) <= finding.bound
    assert finding.reproducer is None  # a fresh optimizer has not reached its third step


def test_a_wrong_cell_far_into_a_large_parameter():
    size = 600_000
    param = cells_with_gradient(torch.ones(size), torch.ones(size))
    optimizer = tampered("SGD", lambda _: param[-2:].zero_(), at=1)([param], lr=0.5)
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert (run.finding.cell, run.finding.wrong_cells) == ((size - 2,), 2)


def each_parameter(change):
    def apply(optimizer):
        for param in optimizer.param_groups[0]["params"]:
            change(param, optimizer.state[param])

    return apply


@pytest.mark.parametrize(
    ("change", "quantity", "text"),
    [
        (lambda p, state: state["step"].add_(1), "step", "expected a count of 1, got 2"),
        (lambda p, state: state.pop("exp_avg"), "exp_avg", "got no such state"),
        (lambda p, state: p.add_(1e-4), "param", "108 of 108 cells are wrong"),
    ],
)
def test_a_fault_in_every_cell_shrinks_to_one(change, quantity, text):
    finding = finding_of(Training("AdamW", cls=tampered("AdamW", each_parameter(change), 1)), 1)
    assert (finding.parameter, finding.quantity, finding.reproducer.cells) == (0, quantity, 1)
    assert text in str(finding)
    again = finding.reproducer.build()
    with pytest.raises(WrongStepError), audit(again):
        again.step()


def test_a_parameter_without_a_gradient_must_not_move():
    decays_all = each_parameter(lambda p, state: p.mul_(0.5) if p.grad is None else None)
    training = Training(cls=tampered("SGD", decays_all, at=1))
    training.params[3].requires_grad_(False)
    finding = finding_of(training, 1)
    assert (finding.parameter, finding.idle, finding.bound) == (3, True, 0)


def test_adam_has_a_bound_in_bfloat16():
    param = cells_with_gradient(torch.zeros(3).bfloat16(), torch.ones(3).bfloat16())
    optimizer = tampered("Adam", each_parameter(lambda p, _: p.mul_(1.5)), at=1)([param])
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert (run.finding.quantity, run.finding.wrong_cells, run.unbounded) == ("param", 3, 0)


def test_it_says_when_cells_had_no_bound():
    param = cells_with_gradient(torch.ones(2).half(), torch.tensor([1.0, 1e-4]).half())
    optimizer = torch.optim.Adagrad([param])  # the second square underflows
    with audit(optimizer) as run:
        optimizer.step()
    assert "; 1 updates of a cell had no finite bound; " in str(run)


def test_it_catches_an_eps_that_float16_rounds_to_zero():
    param = cells_with_gradient(torch.ones(2).half(), torch.tensor([1.0, 0.0]).half())
    optimizer = torch.optim.Adam([param])
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert (run.finding.cell, run.finding.expected) == ((1,), 1)
    assert_script_fails(run.finding.reproducer)


def test_a_swallowed_nan_is_wrong():
    param = cells_with_gradient([1.0, 1.0], [1.0, math.nan])
    optimizer = tampered("SGD", each_parameter(lambda p, _: p.nan_to_num_()), 1)([param], lr=0.5)
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert (run.finding.cell, run.finding.got) == ((1,), 0)


def test_a_wrong_run_is_not_changed_either(caplog):
    noisy = tampered("SGD", each_parameter(lambda p, _: p.add_(torch.randn_like(p) / 100)), at=1)
    results = []
    for context in (lambda o: audit(o, raises=False), nullcontext):
        training = Training(cls=noisy)
        with context(training.optimizer):
            training.run(3)
        training.run(1)
        results.append(training.params)
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert caplog.text.count("sgd is wrong at step 1") == 1


def test_every_nth_step():
    training = Training(cls=tampered("SGD", each_parameter(lambda p, _: p.mul_(0.9)), at=3))
    with audit(training.optimizer, every=4, raises=False) as run:
        training.run(10)
    assert (run.steps, run.checked, run.finding.step) == (10, 3, 5)


def test_the_users_exception_comes_through_with_the_finding_attached():
    training = Training(cls=tampered("SGD", each_parameter(lambda p, _: p.mul_(0.9)), at=1))
    with pytest.raises(FloatingPointError) as raised, audit(training.optimizer):
        training.run(1)
        raise FloatingPointError("the loss diverged")
    assert "wrong at step 1" in raised.value.__notes__[0]


def test_measurements_and_plot_of_a_long_run(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MOST_STEPS_KEPT", 8)
    training = Training(cls=tampered("SGD", each_parameter(lambda p, _: p.mul_(0.9)), at=22))
    with audit(training.optimizer, raises=False) as run:
        training.run(30)
    shares = {each.step: each.share for each in run.measurements()}
    assert list(shares) == [1, 9, 17, 22, 25]
    assert all(0 < share <= 1 if step < 22 else share > 1 for step, share in shares.items())
    figure = run.plot(tmp_path / "audit.png")
    assert list(figure.axes[1].lines[0].get_ydata()) == list(shares.values())
    assert (tmp_path / "audit.png").read_bytes().startswith(b"\x89PNG")


# What cannot be checked


class Lars(torch.optim.SGD):
    def __init__(self, params):
        super().__init__(params)
        self.defaults["trust"] = 0.001


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda p: torch.optim.LBFGS([p]), "cannot audit a torch.optim.lbfgs.LBFGS"),
        (lambda p: nn.Linear(1, 1), "cannot audit a Linear"),
        (lambda p: Lars([p]), "the option 'trust'"),
        (lambda p: torch.optim.Adam([p], capturable=True), "capturable=True"),
        (lambda p: torch.optim.SGD([p], differentiable=True), "differentiable=True"),
        (lambda p: torch.optim.SGD([p.to(torch.complex64)]), "complex64"),
        (lambda p: torch.optim.SGD([p.to("meta")]), "cannot be read"),
        (lambda p: torch.optim.SGD([p.to_sparse()]), "sparse"),
        (lambda p: torch.optim.SGD([p, p.detach()]), "parameter 1: it shares memory"),
    ],
)
def test_refusals_come_at_the_start(build, reason):
    with pytest.raises(CheckError, match=reason):
        audit(build(torch.ones(3)))


@pytest.mark.parametrize("every", [0, -1, 1.5])
def test_a_bad_interval_is_refused(every):
    with pytest.raises(CheckError, match="every must be"):
        audit(Training().optimizer, every=every)


def test_a_sparse_gradient_is_refused_before_the_step():
    table = nn.Embedding(5, 2, sparse=True)
    optimizer, before = torch.optim.Adam(table.parameters()), table.weight.detach().clone()
    with pytest.raises(CheckError, match="gradient of parameter 0: it is sparse"), audit(optimizer):
        table(torch.tensor([1])).sum().backward()
        optimizer.step()
    assert torch.equal(table.weight, before)


@pytest.mark.parametrize("steps", [0, 2])
def test_a_context_that_checked_nothing_does_not_pass(steps):
    optimizer = Training().optimizer
    with pytest.raises(CheckError, match="no step was checked"), audit(optimizer):
        for _ in range(steps):
            optimizer.step()
    with audit(optimizer, raises=False) as run:
        for _ in range(steps):
            optimizer.step()
    assert "0 wrong, no verdict" in str(run)


def test_importing_it_loads_neither_torch_nor_matplotlib():
    program = (
        "import sys, steplaw.auditing; sys.exit(bool({'torch', 'matplotlib'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def one_parameter(dtype=torch.float32, gradient=1.0):
    param = nn.Parameter(torch.ones(3, dtype=dtype))
    param.grad = torch.full_like(param, gradient)
    return param


def test_an_audit_in_which_nothing_had_to_move_gives_no_verdict():
    optimizer = torch.optim.SGD([one_parameter(torch.bfloat16)], lr=1e-4)
    with pytest.raises(CheckError, match="no verdict"), audit(optimizer):
        optimizer.step()
    optimizer.param_groups[0]["lr"] = 0.5
    with audit(optimizer) as run:
        optimizer.step()
    assert run.resolution < 0.05 and "would have failed" in str(run)


def test_an_inf_of_the_wrong_sign_is_wrong():
    class Flips(torch.optim.SGD):
        def step(self):
            self.param_groups[0]["params"][0].data.fill_(math.inf)

    optimizer = Flips([one_parameter(gradient=math.inf)], lr=1)
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert isinstance(run.finding, steplaw.Finding) and run.finding.id == "wrong-value"


def test_adagrad_ignores_the_initial_accumulator_of_an_added_group():
    optimizer = torch.optim.Adagrad([one_parameter()])
    optimizer.add_param_group({"params": [one_parameter()], "initial_accumulator_value": 1.0})
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert run.finding.id == "group-option-ignored"
    assert "default initial_accumulator_value, not the group's" in str(run.finding)


def test_a_step_without_a_closure_may_get_a_hook_inside_the_block():
    class NoClosure(torch.optim.SGD):
        def step(self):
            return super().step()

    param = one_parameter()
    optimizer = NoClosure([param], lr=0.25)
    with audit(optimizer) as run:
        optimizer.register_step_pre_hook(lambda *_: setattr(param, "grad", torch.full((3,), 2.0)))
        optimizer.step()
    assert run.checked == 1 and param.tolist() == [0.5] * 3


def test_a_parameters_name_stays_text():
    class Frozen(torch.optim.SGD):
        def step(self):
            pass

    optimizer = Frozen([("\x1b[2Jw", one_parameter())], lr=1)
    with audit(optimizer, raises=False) as run:
        optimizer.step()
    assert "\\x1b[2Jw" in run.finding.label and "\x1b" not in str(run.finding)


@pytest.mark.parametrize(("wrong", "by"), [(0, 1.0), (2, 0.5)])
def test_an_optimizer_is_audited_against_a_rule_of_ones_own(wrong, by):
    class Lion(torch.optim.Optimizer):
        def __init__(self, params, lr, betas=(0.9, 0.99)):
            super().__init__(params, {"lr": lr, "betas": betas})

        def step(self):
            [group] = self.param_groups
            [p], (beta1, beta2) = group["params"], group["betas"]
            m = self.state[p].setdefault("exp_avg", torch.zeros_like(p))
            p.data -= by * group["lr"] * m.lerp(p.grad, 1 - beta1).sign()
            m.lerp_(p.grad, 1 - beta2)

    optimizer = Lion([one_parameter()], lr=0.1)
    rule = f"{Path(__file__).parents[2]}/docs/examples/lion.py:LION"
    with audit(optimizer, rule=rule, raises=False) as run:
        optimizer.step()
        optimizer.step()
    assert (run.checked, run.wrong) == (2, wrong)
