from dataclasses import replace

import numpy as np
import pytest

from steplaw import fast, optim
from tests.fast.runs import bits
from tests.regression.problems import everything, small

every_package = pytest.mark.parametrize("package", [optim, fast], ids=["optim", "fast"])


@every_package
def test_two_steps_of_momentum(package):
    trainer = small().trainer(package, [[2, 0], [], [1]], steps=1)  # the residual is -2
    assert trainer.weights().tolist() == [1.5, 3, 2.5]
    trainer.step()  # and now 9
    assert trainer.weights().tolist() == [1.75, 1.25, -2.25]
    accumulators = [owner["accumulator"].tolist() for owner in trainer.state()]
    assert accumulators == [[4.75, -0.25], [], [1.75]]


@every_package
def test_a_step_of_adagrad(package):
    problem = replace(small(), options={"lr": 1.5, "accumulator": "adagrad", "eps": 4})
    trainer = problem.trainer(package, steps=1)
    assert trainer.weights().tolist() == [1.5, 2.75, 2.5]
    assert trainer.save()["accumulators"].tolist() == [4, 16, 4]


@every_package
def test_an_empty_owner_keeps_pace(package):
    for owner in small().trainer(package, [[], [0, 1, 2]], steps=5).state():
        assert (owner["epoch"], owner["update"], owner["cursor"]) == (2, 5, 1)


@every_package
def test_products_are_added_in_the_order_of_the_coordinates(package):
    """(1 + 1e16) - 1e16 is 0. The first owner's partial sum would keep the 1."""
    params = [[1e16, -1e16], [1.0]]
    package.Regression(params, [[1.0, 1.0, 1.0]], [2.0], [[1, 2], [0]], lr=1).step()
    assert params[1] == [3]


@every_package
def test_a_prediction_of_negative_zero_keeps_its_sign(package):
    trainer = package.Regression([[-0.0]], [[1.0]], [0.0], [[0]], lr=1, momentum=0.5)
    trainer.load(trainer.save() | {"accumulators": np.array([-0.0])})
    trainer.step()
    assert bits(trainer.save()["accumulators"]) == bits([-0.0])


@every_package
def test_a_step_reads_weights_that_the_caller_changed_and_options_that_were_configured(package):
    weights = [0.0]
    trainer = package.Regression([weights], [[1.0]], [0.0], [[0]], lr=1)
    weights[0] = 8.0
    trainer.configure(lr=0.25)
    trainer.step()
    assert weights == [6]
    with pytest.raises(ValueError, match="accumulator rule cannot be changed"):
        trainer.configure(accumulator="adagrad")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"placement": [[0], [0]]}, "shares overlap: coordinate 0"),
        ({"placement": [[0], []]}, "coordinate 1 is missing"),
        ({"placement": [[0], [2]]}, "lists coordinate 2, but there are 2"),
        ({"placement": [[0], [1.0]]}, "whole coordinate numbers"),
        ({"placement": [[0, 1]]}, "the placement has 1 owners, params 2"),
        ({"placement": [[0, 1], []]}, "its owner holds 2 coordinates"),
        ({"placement": [], "params": []}, "at least one owner"),
        ({"params": [np.ones(1)] * 2}, "one vector for two owners"),
        ({"params": [np.ones(1), np.ones(1, np.float32)]}, "parameter 1 is float32"),
        ({"inputs": [[1.0, 2.0], [3.0]], "targets": [0.0, 0.0]}, "row 1 has 1 inputs, not 2"),
        ({"inputs": np.ones((1, 3))}, "rows have 3 inputs, not 2"),
        ({"inputs": np.ones((0, 2)), "targets": []}, "one row or more"),
        ({"inputs": np.ones((1, 2), np.float32)}, "inputs has format float32"),
        ({"targets": [1.0, 2.0]}, "but there are 1 rows"),
        ({"lr": -1}, "lr must not be below zero"),
        ({"momentum": "high"}, "momentum must be a number"),
        ({"accumulator": "adam"}, "not 'adam'"),
        ({"profile": "torch-fma"}, "no profile 'torch-fma'"),
    ],
)
def test_bad_arguments_are_named(changes, cause):
    good = {"params": [[1.0], [2.0]], "inputs": [[1.0, 2.0]], "targets": [4.0], "lr": 1}
    with pytest.raises(ValueError, match=cause):
        optim.Regression(**good | {"placement": [[0], [1]]} | changes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rule": "sgd"}, r"not something that regression's save\(\) returned"),
        ({"version": 2}, "version 2, not 1"),
        ({"accumulators": np.zeros(2)}, r"shape \(2,\)"),
        ({"progress": {"epoch": 0, "update": 2, "cursor": 2}}, "cursor 2 is past the 2 rows"),
        ({"progress": {"epoch": 0, "update": -1, "cursor": 0}}, "update must be a whole number"),
        ({"progress": {"epoch": 0, "update": 0}}, "lacks its cursor"),
        ({"options": {"lr": 1, "momentum": 0, "accumulator": "momentum"}}, "option 'eps'"),
    ],
)
def test_a_refused_load_changes_nothing(changes, cause):
    trainer = small().trainer(fast, steps=1)
    before = everything(trainer)
    with pytest.raises(ValueError, match=cause):
        trainer.load(small().trainer(fast).save() | changes, np.zeros(3))
    assert everything(trainer) == before
