"""A function is a subject, with no glue."""

import json

import pytest

import steplaw
from steplaw.cli import main
from tests.oracle.judging import fails
from tests.subjects import functions

FILE = functions.__file__


@pytest.mark.parametrize(
    ("rule", "function"),
    [
        ("sgd", functions.sgd),
        ("adamw", functions.adamw_in_place),
        ("adagrad", functions.adagrad),
        ("nadam", functions.nadam),
    ],
)
def test_a_right_function_follows_the_rule(rule, function):
    assert not fails(rule, function, "float32", "rule")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "function"), [("sgd", functions.sgd), ("adamw", functions.adamw_in_place)]
)
def test_a_right_function_passes_a_whole_check(rule, function):
    report = steplaw.check(rule, function, search=10)
    assert report, report


@pytest.mark.slow
def test_steplaw_keeps_a_master_copy_and_wide_state():
    contract = {"compute": "float32", "state": "float32", "update": "master"}
    how = {"dtype": "bfloat16", "precision": contract, "case": "rule"}
    report = steplaw.check("adamw", functions.adamw_with_master, **how)
    assert report, report


def test_a_fault_in_a_function_gets_its_cause():
    report = steplaw.check("sgd", functions.sgd_without_first_step, case="rule/first-step")
    assert [each.id for each in report.failures] == ["first-step-dampened"]


def test_a_write_outside_the_state_is_seen():
    report = steplaw.check("sgd", functions.overruns_state, case="behaviour/missing*", shrink=False)
    assert [each.id for each in report.failures] == ["out-of-bounds"]


@pytest.mark.slow
def test_loss_scaling_reaches_a_function():
    def ignores_overflow(p, g, lr, grad_scale, found_inf):
        return p - lr * (g / grad_scale)

    assert not fails("sgd", functions.scaled_descent, "float32", "behaviour/s[ck]*")
    assert fails("sgd", ignores_overflow, "float32", "behaviour/skipped-steps")


def test_the_report_says_how_each_argument_was_understood():
    def step(w, dw, v, lr, beta, block, wd, unroll=4):
        v[...] = beta * v + dw + wd * w
        w -= lr * v

    report = steplaw.check("sgd", step, case="rule", keywords={"block": 8, "wd": 0.5})
    assert report, report
    assert json.loads(report.to_json())["arguments"] == {
        "w": "the parameter",
        "dw": "the gradient",
        "v": "the state momentum_buffer",
        "lr": "the option lr",
        "beta": "the option momentum",
        "block": "fixed at 8",
        "wd": "fixed at 0.5",
        "unroll": "left at its default",
    }
    assert "w is the parameter" in str(report)


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (lambda p, g, lr, block: None, {}, "--with block=VALUE"),
        (lambda q, g, lr: None, {}, "no argument for the parameter"),
        (lambda p, q, rate: None, {}, "names no gradient"),
        (lambda p, g: None, {}, "takes no lr"),
        (lambda p, g, lr: (p, g), {}, "returns 2 values"),
        (lambda p, g, lr: p[None], {}, "in the shape"),
        (lambda p, g, lr: None, {"arrays": "pandas"}, "numpy, torch, jax, cupy"),
        (lambda p, g, lr: None, {"arrays": "numpy", "device": "cuda"}, "no device cuda"),
        (functions.sgd, {"precision": {"state": "torchao-8bit"}}, "no quantized state"),
    ],
)
def test_what_gives_no_verdict(function, arguments, words):
    with pytest.raises(steplaw.CheckError, match=words):
        steplaw.check("sgd", function, case="rule/first-step", **arguments)


def test_an_argument_that_cannot_be_placed_is_exit_2(capsys):
    assert main(["check", "sgd", f"{FILE}:adagrad"]) == 2
    assert "--with h=VALUE" in capsys.readouterr().err


@pytest.mark.slow
def test_identify_names_the_rule_of_a_function():
    assert steplaw.identify(f"{FILE}:adamw").arguments == ("adamw",)
