"""What lies outside the formula: groups, missing gradients, lists, memory, save and load."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steplaw import optim
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FORMATS
from tests.reference.running import OPTIMIZERS, optimizer_of, rate_name
from tests.reference.stateful import (
    OPTIONS,
    build,
    every_rule,
    every_rule_but_storm,
    frozen,
    step,
    tensors,
)

few = settings(max_examples=settings().max_examples // 4)
# For each step, whether each of the two parameters has a gradient.
presences = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=5)


def gradients(seed, present, dtype=np.float32):
    return [g if has else None for g, has in zip(tensors(seed, dtype), present, strict=True)]


@every_rule_but_storm
@few
@given(presences)
def test_each_parameter_runs_as_if_alone_with_its_groups_options_and_its_own_steps(rule, history):
    rate = rate_name(rule)
    changes = [{}, {rate: OPTIONS[rule][rate] / 3}]
    together, apart = tensors(0), tensors(0)
    groups = [{"params": [p], **own} for p, own in zip(together, changes, strict=True)]
    optimizer = build(rule, groups)
    alone = [build(rule, [p], **own) for p, own in zip(apart, changes, strict=True)]
    for seed, present in enumerate(history, 1):
        optimizer.step(gradients(seed, present))
        for single, grad in zip(alone, gradients(seed, present), strict=True):
            if grad is not None:
                single.step([grad])
    assert frozen(together) == frozen(apart)
    assert frozen(optimizer.state()) == frozen([single.state()[0] for single in alone])


def test_configure_reaches_one_group_or_all_and_a_late_group_takes_the_constructors_options():
    params = [[0.0], [0.0], [0.0]]
    optimizer = optim.SGD([{"params": params[:1]}, {"params": params[1:2], "lr": 2}], lr=1)
    optimizer.configure(group=0, lr=4)
    optimizer.add_group(params[2:])
    optimizer.step([[1.0]] * 3)
    assert params == [[-4], [-2], [-1]]
    optimizer.configure(lr=8)
    optimizer.step([[1.0]] * 3)
    assert params == [[-12], [-10], [-9]]


@pytest.mark.parametrize("rule", [r for r in OPTIONS if OPTIMIZERS[r].cell_state])
def test_a_zero_gradient_is_a_step_and_a_missing_one_is_not(rule):
    params = tensors(0)
    optimizer = build(rule, params)
    step(optimizer, tensors(1))
    zero, missing = frozen(params)
    step(optimizer, [np.zeros_like(params[0]), None])
    assert frozen(params[0]) != zero
    assert frozen(params[1]) == missing


def test_under_a_shared_count_nadams_product_goes_on_through_a_missed_step():
    products = {}
    for count in ("own", "shared"):
        optimizer = optimizer_of("nadam", {"count": count})(tensors(0))
        for seed, has in enumerate([True, False, True], 1):
            optimizer.step(gradients(seed, (True, has)))
        products[count] = [state["mu_product"].item() for state in optimizer.state()]
    thrice, twice = products["own"]
    assert products["shared"] == [thrice, thrice] != [thrice, twice]


def test_storms_parameters_are_one_vector():
    apart = tensors(0)
    whole = np.concatenate(apart, axis=None)
    by_parts, at_once = build("storm", apart), build("storm", [whole])
    for seed in (1, 2, 3):
        step(by_parts, tensors(seed))
        step(at_once, [np.concatenate(tensors(seed), axis=None)])
    assert frozen(np.concatenate(apart, axis=None)) == frozen(whole)


@every_rule_but_storm
def test_a_parameter_listed_twice_takes_two_steps_on_one_state(rule):
    twice, once = tensors(0)[0], tensors(0)[0]
    build(rule, [twice, twice]).step([tensors(1)[0], tensors(2)[0]])
    optimizer = build(rule, [once])
    for seed in (1, 2):
        optimizer.step([tensors(seed)[0]])
    assert frozen(twice) == frozen(once)


@every_rule
def test_lists_are_float64_and_are_updated_in_place(rule):
    arrays = tensors(0, np.float64)
    lists = [each.tolist() for each in arrays]
    inner = lists[1][0]
    on_arrays, on_lists = build(rule, arrays), build(rule, lists)
    for seed in (1, 2):
        step(on_arrays, tensors(seed, np.float64))
        step(on_lists, [each.tolist() for each in tensors(seed, np.float64)])
        arrays[0][0] = lists[0][0] = 5.0  # the caller may write between steps
    assert lists == [each.tolist() for each in arrays]
    assert lists[1][0] is inner


@every_rule
def test_views_are_stepped_by_their_strides_and_the_cells_between_stay(rule):
    plain, memory = tensors(0), np.full((2, 7), 9, np.float32)
    views = [memory[0, 5::-2], memory[1, 1:5].reshape(2, 2).T]
    for view, values in zip(views, plain, strict=True):
        view[...] = values
    for params in (plain, views):
        optimizer = build(rule, params)
        for seed in (1, 2):
            step(optimizer, tensors(seed))
    assert frozen(views) == frozen(plain)
    assert np.count_nonzero(memory == 9) == 7


@every_rule
def test_gradient_storage_is_neither_kept_nor_written(rule):
    fresh, reusing, storage = tensors(0), tensors(0), tensors(0)
    on_fresh, on_storage = build(rule, fresh), build(rule, reusing)
    for seed in (1, 2, 3):
        step(on_fresh, tensors(seed))
        for target, values in zip(storage, tensors(seed), strict=True):
            target[...] = values
        step(on_storage, storage)
        assert (frozen(storage) != frozen(tensors(seed))) == (rule == "sgd.executorch")
    assert frozen(reusing) == frozen(fresh)


@every_rule
def test_a_tensor_without_cells_or_without_dimensions(rule):
    empty, scalar, vector = np.zeros((0, 3)), np.array(1.0), np.array([1.0])
    odd, usual = build(rule, [empty, scalar]), build(rule, [vector])
    for g in (2.0, -3.0):
        step(odd, [np.zeros((0, 3)), np.array(g)])
        step(usual, [np.array([g])])
    assert scalar == vector[0] != 1


@every_rule
@few
@given(presences, st.sampled_from(list(map(dtype_of, FORMATS.values()))))
def test_a_run_resumed_before_every_step_equals_an_unbroken_one(rule, history, dtype):
    unbroken, broken = tensors(0, dtype), tensors(0, dtype)
    optimizer, resumed = build(rule, unbroken), build(rule, broken)
    for seed, present in enumerate(history, 1):
        saved = pickle.loads(pickle.dumps(resumed.save()))
        resumed = build(rule, broken, **{rate_name(rule): 3})  # options come from the snapshot too
        resumed.load(saved)
        step(optimizer, gradients(seed, present, dtype))
        step(resumed, gradients(seed, present, dtype))
    assert frozen([broken, resumed.save()]) == frozen([unbroken, optimizer.save()])


@every_rule
def test_snapshots_and_shown_state_are_copies(rule):
    optimizer = build(rule, tensors(0))
    step(optimizer, tensors(1))
    loaded = optimizer.save()
    optimizer.load(loaded)
    before = frozen(optimizer.save())
    for state in [*loaded["state"], *optimizer.save()["state"], *optimizer.state()]:
        for array in state.values():
            array[...] = 7
    assert frozen(optimizer.save()) == before


def test_a_version_1_snapshot_is_still_written_and_still_read():
    """Do not edit this snapshot: users hold ones like it. A new layout takes a new version."""
    options = {"betas": (0.5, 0.75), "eps": 0.0, "weight_decay": 0.0, "amsgrad": True}
    version_1 = {
        "version": 1,
        "rule": "adam",
        "options": [options | {"lr": lr, "maximize": False} for lr in (1.0, 0.5)],
        "steps": [1, 0],
        "state": [
            {
                "exp_avg": np.array([1.0]),
                "exp_avg_sq": np.array([1.0]),
                "max_exp_avg_sq": np.array([1.0]),
            },
            {},
        ],
    }
    writer = optim.Adam([{"params": [[0.0]]}, {"params": [[0.0]], "lr": 0.5}], lr=1, **options)
    writer.step([[2.0], None])
    assert frozen(writer.save()) == frozen(version_1)

    params = [[-1.0], [0.0]]
    reader = optim.Adam([{"params": [each]} for each in params])
    reader.load(version_1)
    reader.step([[2.0], [2.0]])
    assert params == [[-2], [-0.5]]  # under a constant gradient, each step is lr
