"""Functions on lists, options as 0-d tensors, `--map`, and `betas` of any length."""

import numpy as np
import pytest

import steplaw
from steplaw import Option, Rule, Stepped
from steplaw.cli import main
from tests.oracle.judging import fails
from tests.subjects import on_lists

OF_LISTS = ("rule/later-steps", "behaviour/*-gradients", "behaviour/empty-tensors")
MAPPED = {"slopes": "grads", "firsts": "exp_avgs", "seconds": "vs", "clocks": "steps"}
MAPPED |= {"rate": "lr", "shrinking": "wd"}


@pytest.mark.parametrize("name", ["in_place", "returning", "replacing", "counting", "of_scalars"])
def test_a_right_function_passes(name):
    assert not fails("adamw", getattr(on_lists, name), "float32", OF_LISTS)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("never_counting", "rule/later-steps"),
        ("first_count_for_all", "behaviour/late-gradients"),
        ("ends_at_an_empty_tensor", "behaviour/empty-tensors"),
        ("one_launch", "behaviour/many-parameters"),
        ("of_swapped_scalars", "rule/later-steps"),
    ],
)
def test_a_planted_fault_fails(name, cases):
    assert fails("adamw", getattr(on_lists, name), "float32", cases)


@pytest.mark.parametrize("count", ["shared", "group"])
def test_a_function_is_handed_the_count_that_is_chosen(count):
    how = {"choices": {"count": count}, "case": "behaviour/missing-gradients", "jobs": 0}
    assert steplaw.check("adamw", on_lists.counting, **how)
    assert steplaw.check("adamw", on_lists.first_count_for_all, **how)


def test_a_long_wait_is_cut_short_for_a_function_that_counts():
    assert not fails("adamw", on_lists.counting, "float32", "behaviour/counters")


def test_map_places_any_name_and_is_part_of_the_command_to_run_again():
    name = f"{on_lists.__file__}:oddly_named"
    report = steplaw.check("adamw", name, map=MAPPED, case="rule/later-steps")
    assert report and report.arguments["firsts"] == "the state exp_avg, in a list"
    assert report.arguments["rate"] == "the option lr, as a 0-d tensor"
    swapped = MAPPED | {"rate": "eps", "eps": "lr"}
    report = steplaw.check("adamw", name, map=swapped, case="rule/first-step/plain.0", shrink=False)
    assert not report and "--map rate=eps" in report.failures[0].again


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "give --map ARGUMENT=g, or"),
        (["--map", "slopes=grads"], "give --map seconds=ROLE or --with seconds=VALUE"),
        (["--map", "slope=grads"], "--map names slope, but the arguments"),
        (["--map", "slopes=grads", "--map", "rate=speed"], "speed is no role"),
        (["--map", "slopes"], "--map takes NAME=VALUE"),
    ],
)
def test_an_argument_that_is_not_placed_says_what_to_add(flags, words, capsys):
    assert main(["check", "adamw", f"{on_lists.__file__}:oddly_named", *flags]) == 2
    assert words in capsys.readouterr().err


def test_map_is_only_for_a_function():
    with pytest.raises(steplaw.CheckError, match="arguments of a step function"):
        steplaw.check("sgd", "steplaw.fast:SGD", map={"x": "g"}, jobs=0)


def _two_averages(ar, o, p, g, state, t):
    fast = o.beta1 * state.get("fast", ar.zero) + (1 - o.beta1) * g
    slow = o.beta3 * state.get("slow", ar.zero) + (1 - o.beta3) * g
    direction = fast / (1 - ar.power(o.beta1, t)) + o.beta2 * slow
    return Stepped(p - o.lr * direction, {"fast": fast, "slow": slow})


def three_betas(**declared):
    options = [Option("lr"), *(Option(f"beta{n}", 0.9, domain="[0, 1)") for n in (1, 2, 3))]
    state = {"fast": "like_param", "slow": "like_param"}
    return Rule("two-averages", options=options, state=state, step=_two_averages, **declared)


class TwoAverages:
    """It has one count for all parameters."""

    def __init__(self, params, lr, betas=(0.9, 0.9, 0.9)):
        self.params, self.lr, self.betas, self.t = params, lr, betas, 0
        self.averages = [np.zeros((2, *p.shape), p.dtype) for p in params]

    def step(self, grads):
        self.t += 1
        first, weight, third = self.betas
        for p, g, both in zip(self.params, grads, self.averages, strict=True):
            if g is not None:
                both[0] = first * both[0] + (1 - first) * g
                both[1] = third * both[1] + (1 - third) * g
                p -= self.lr * (both[0] / (1 - first**self.t) + weight * both[1])


class ThirdApart(TwoAverages):
    def __init__(self, params, lr, betas, beta3):
        super().__init__(params, lr, (*betas, beta3))


class ThirdUnused(TwoAverages):
    def __init__(self, params, lr, betas):
        super().__init__(params, lr, (*betas[:2], betas[0]))


def test_betas_may_have_any_length():
    for subject, is_wrong in ((TwoAverages, False), (ThirdApart, False), (ThirdUnused, True)):
        assert fails(three_betas(), subject, "float32", "rule") == is_wrong


def test_an_own_rule_has_the_choice_of_a_count_and_may_declare_its_default():
    how = {"case": "behaviour/late-gradients", "jobs": 0}
    report = steplaw.check(three_betas(), TwoAverages, **how)
    assert [each.id for each in report.failures] == ["count-shared"]
    assert "count=shared" in report.dialect
    assert steplaw.check(three_betas(), TwoAverages, choices={"count": "shared"}, **how)
    shared = three_betas(choices={"count": ["shared"]})
    assert steplaw.check(shared, TwoAverages, **how)
    assert not steplaw.check(shared, TwoAverages, choices={"count": "own"}, **how)
