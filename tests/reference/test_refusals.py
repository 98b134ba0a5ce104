"""Bad input is refused with its cause, and changes nothing."""

from contextlib import contextmanager
from math import nan

import numpy as np
import pytest

from tests.reference.refusals import ACCEPTED, REFUSED, refusal
from tests.reference.running import OPTIMIZERS, rate_name
from tests.reference.stateful import OPTIONS, build, every_rule, frozen, step, tensors


def under_way(rule):
    params = tensors(0)
    optimizer = build(rule, params)
    step(optimizer, tensors(1))
    return params, optimizer


@contextmanager
def refused(cause, optimizer, *untouched):
    before = frozen([optimizer.save(), *untouched])
    with pytest.raises(ValueError, match=cause):
        yield
    assert frozen([optimizer.save(), *untouched]) == before


@pytest.mark.parametrize("rule", REFUSED)
def test_a_refused_option_is_named(rule):
    for options in REFUSED[rule]:
        assert next(iter(options)).removesuffix("s") in (refusal(rule, options) or ""), options


@pytest.mark.parametrize("rule", OPTIMIZERS)
def test_odd_options_that_upstream_accepts_are_accepted(rule):
    assert {refusal(rule, options) for options in ACCEPTED[rule]} == {None}


@pytest.mark.parametrize("rule", [rule for rule in REFUSED if rule in OPTIONS])
def test_a_refused_change_of_options_changes_nothing(rule):
    params, optimizer = under_way(rule)
    for options in REFUSED[rule]:
        if options != {"lr": 1e39}:  # too large only for some formats, so the step refuses it
            with refused(next(iter(options)).removesuffix("s"), optimizer, params):
                optimizer.configure(**{rate_name(rule): 0.7} | options)


def test_a_change_that_one_group_refuses_reaches_no_group():
    first, second = tensors(0)
    optimizer = build("sgd", [{"params": [first], "dampening": 0}, {"params": [second]}])
    with refused("nesterov", optimizer):
        optimizer.configure(nesterov=True)


@pytest.mark.parametrize("rule", ["sgd", "adam", "adamw", "adagrad", "rmsprop", "nadam", "adamax"])
def test_a_rate_too_large_for_one_format_stops_the_step_before_any_buffer_moves(rule):
    params = [np.ones(1, np.float64), np.ones(1, np.float32)]
    optimizer = build(rule, params, lr=1e39)
    with refused("too large for float32", optimizer, params):
        optimizer.step([np.ones_like(each) for each in params])


BAD_LAST_GRADIENTS = {
    r"gradient 1 has shape \(4,\)": np.ones(4, np.float32),
    r"gradient 1 has shape \(2,\)": np.ones(2, np.float32),  # though it would broadcast
    "gradient 1 has format float64": np.ones((2, 2)),
    "gradient 1 has dtype int32": np.ones((2, 2), np.int32),
    "gradient 1 is a float": 1.0,
    "gradient 1 holds something other than floats": [["a", "b"], ["c", "d"]],
}


@every_rule
def test_a_bad_last_gradient_leaves_the_first_parameter_alone(rule):
    params, optimizer = under_way(rule)
    good, _ = tensors(2)
    for cause, bad in BAD_LAST_GRADIENTS.items():
        with refused(cause, optimizer, params, good):
            step(optimizer, [good, bad])
    with refused("1 gradients were given for 2 parameters", optimizer, params, good):
        step(optimizer, [good])


@every_rule
def test_a_parameter_made_read_only_stops_the_whole_step(rule):
    params, optimizer = under_way(rule)
    params[1].flags.writeable = False
    with refused("parameter 1 is read-only", optimizer, params):
        step(optimizer, tensors(2))


def test_executorch_needs_a_gradient_that_it_can_overwrite():
    params, optimizer = under_way("sgd.executorch")
    grads = tensors(2)
    grads[1].flags.writeable = False
    with refused("gradient 1 is read-only", optimizer, params, grads):
        optimizer.step(grads)


@every_rule
def test_bad_arguments_of_the_constructor(rule):
    for cause, params, changes in [
        ("parameter 0 has dtype int64", [np.ones(2, np.int64)], {}),
        ("parameter 0 is a tuple", [(1.0, 2.0)], {}),
        ("params must be a list", np.ones((2, 2)), {}),
        ("has no option 'speed'", [{"params": tensors(0), "speed": 1}], {}),
        ("has no profile 'quick'", tensors(0), {"profile": "quick"}),
        ("must be a number", tensors(0), {rate_name(rule): "0.1"}),
    ]:
        with pytest.raises(ValueError, match=cause):
            build(rule, params, **changes)


def test_a_group_with_a_bad_parameter_is_not_added():
    params, optimizer = under_way("sgd")
    with refused("parameter 3 has dtype", optimizer, params):
        optimizer.add_group([np.ones(1), np.ones(1, np.int32)])
    with refused("there is no group 1", optimizer):
        optimizer.configure(group=1, lr=1)


def test_storm_has_one_step_size_and_needs_both_gradients():
    params, optimizer = under_way("storm")
    with refused("parameter 0 needs its gradient at the previous point", optimizer, params):
        optimizer.step(tensors(2))
    with refused("previous gradient 1 has shape", optimizer, params):
        optimizer.step(tensors(2), [tensors(3)[0]] * 2)
    with refused("has no groups", optimizer):
        optimizer.add_group([np.ones(1, np.float32)])
    with pytest.raises(ValueError, match="need one format"):
        build("storm", [np.ones(1), np.ones(1, np.float32)])


@pytest.mark.parametrize(
    ("cause", "indices", "rows"),
    [
        ("index 2 is outside the 2 rows", [0, 2], 2),
        ("index -1 is outside the 2 rows", [0, -1], 2),
        (r"has shape \(3, 2\)", [0, 1], 3),
        (r"has shape \(1, 2\)", [0, 1], 1),
        ("int32 or int64", np.int16([0, 1]), 2),
    ],
)
def test_sparse_rows_that_caffe2_would_take_out_of_bounds(cause, indices, rows):
    params, optimizer = under_way("storm.caffe2")
    good, bad = ([0], np.float32([1])), (indices, np.ones((rows, 2), np.float32))
    with refused(cause, optimizer, params):
        optimizer.step_sparse([good, bad])


def with_last_state(saved, **state):
    return saved | {"state": [saved["state"][0], saved["state"][1] | state]}


BAD_SNAPSHOTS = {
    "not something that save": lambda saved: saved["state"],
    "version 2, not 1": lambda saved: saved | {"version": 2},
    "for adamw, not for adam": lambda saved: saved | {"rule": "adamw"},
    "'state' has 1 entries": lambda saved: saved | {"state": saved["state"][:1]},
    "'options' has 2 entries": lambda saved: saved | {"options": saved["options"] * 2},
    "lists of dictionaries": lambda saved: saved | {"state": [saved["state"][0], None]},
    "whole numbers": lambda saved: saved | {"steps": [1, -1]},
    "lr must be zero or more": lambda saved: saved | {"options": [{"lr": nan}]},
    "no state 'velocity'": lambda saved: with_last_state(saved, velocity=np.ones(1)),
    "exp_avg has shape": lambda saved: with_last_state(saved, exp_avg=np.ones(4, np.float32)),
    "exp_avg has format": lambda saved: with_last_state(saved, exp_avg=np.ones((2, 2))),
}


@pytest.mark.parametrize(("cause", "spoil"), BAD_SNAPSHOTS.items(), ids=BAD_SNAPSHOTS)
def test_a_bad_snapshot_loads_no_part_of_itself(cause, spoil):
    params, optimizer = under_way("adam")
    saved = optimizer.save()
    step(optimizer, tensors(2))
    optimizer.configure(lr=0.7)
    with refused(cause, optimizer, params):
        optimizer.load(spoil(saved))
