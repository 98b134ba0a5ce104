"""The oracle passes PyTorch where it is right, and finds its real defects with generated cases."""

import pytest

import steplaw
from steplaw.cli import main

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live


def failures(report):
    return {each.id: each for each in report.failures}


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16"])
def test_the_for_loop_sgd_conforms(dtype, capsys):
    depth = [] if dtype == "float32" else ["--quick"]
    status = main(
        ["check", "sgd", "torch.optim:SGD", "--with=foreach=False", "--dtype", dtype, *depth]
    )
    printed = capsys.readouterr().out
    assert status == 0, printed
    assert "lacks it: the options" not in printed and "state values" not in printed


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(("AdamW", dtype) for dtype in ("float32", "float64", "bfloat16", "float16")),
        *((name, "float32") for name in ("Adam", "Adagrad", "RMSprop")),
    ],
)
def test_the_adaptive_for_loops_have_only_their_known_defect(name, dtype):
    how = {"dtype": dtype, "keywords": {"foreach": False}, "quick": True}
    report = steplaw.check(name.lower(), getattr(torch.optim, name), **how)
    assert list(failures(report)) == (["eps-underflows"] if dtype == "float16" else []), str(report)
    assert report.tested["behaviour/resume"] and report.tested["behaviour/group-options"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_fused_sgd_skips_blocks_of_half_precision_cells(dtype):
    report = steplaw.check(
        "sgd", torch.optim.SGD, dtype=dtype, keywords={"fused": True}, case="rule"
    )
    assert list(failures(report)) == ["cells-skipped"], str(report)
    assert "blocks of 16" in report.failures[0].pattern


@pytest.mark.parametrize("name", ["Adam", "Adagrad"])
def test_fused_kernels_ignore_strides(name):
    optimizer = getattr(torch.optim, name)
    report = steplaw.check(name.lower(), optimizer, keywords={"fused": True}, case="behaviour/la*")
    found = failures(report)
    assert found.keys() == {"strides-ignored", "out-of-bounds"}, str(report)
    assert found["strides-ignored"].checks == ["behaviour/layouts"]


def test_fused_sgd_has_its_known_defects():
    report = steplaw.check("sgd", torch.optim.SGD, keywords={"fused": True}, quick=True)
    assert failures(report).keys() >= {"strides-ignored", "out-of-bounds"}, str(report)
    assert any("behaviour/skipped-steps" in each.checks for each in report.failures), str(report)
    crash = failures(report)["crashed"]
    assert "behaviour/late-gradients" in crash.checks
    assert crash.outcome.startswith("TypeError") and crash.place == "step 2"


def test_foreach_sgd_overwrites_the_gradient_under_nesterov():
    report = steplaw.check(
        "sgd", torch.optim.SGD, keywords={"foreach": True}, case="behaviour/gradient-untouched"
    )
    assert list(failures(report)) == ["gradient-overwritten"], str(report)
    inputs = " ".join(report.failures[0].inputs)
    assert "nesterov" in inputs and "weight_decay" not in inputs


def test_an_optimizer_that_replaces_the_data_of_its_parameters_is_followed():
    class Rebinding(torch.optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    if p.grad is not None:
                        p.data = p.data - group["lr"] * p.grad

    report = steplaw.check("sgd", Rebinding, quick=True)
    assert report.conforms, str(report)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_identify(name):
    found = steplaw.identify(f"torch.optim:{name}", keywords={"foreach": False})
    assert found and found.rule == name.lower(), str(found)


def test_state_that_is_not_read_is_not_said_to_be_lacking():
    class Mine(torch.optim.SGD):
        pass

    printed = str(steplaw.check("sgd", Mine, case="rule/first-step", jobs=0))
    assert "not tested: state values, which steplaw does not read here" in printed
    assert "state values (state)" not in printed
