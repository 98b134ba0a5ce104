"""The right answer to inputs on which a published optimizer went wrong."""

import numpy as np
import pytest

from spec import adam
from spec.principles import exact
from steplaw import optim
from steplaw.numbers.formats import BFLOAT16, FORMATS
from tests.reference.families import FAMILIES
from tests.reference.running import run

ADAM = {"lr": 1, "betas": (0.5, 0.75), "eps": 0}
DAMPENED = {"lr": 1, "momentum": 0.5, "dampening": 0.5}

# The tempting mistake: rule, start, gradients, options, and where the parameter has to end.
FORMULAS = {
    "first buffer is dampened": ("sgd", 0, [1], DAMPENED, -1),
    "nesterov is unused": ("sgd", 0, [1], {"lr": 1, "momentum": 0.5, "nesterov": True}, -1.5),
    "buffer is cleared, or b += mu*g": ("sgd", 0, [1, 0], {"lr": 1, "momentum": 0.5}, -1.5),
    "lr inside the buffer": ("sgd", 0, [1, 1], {"lr": [1, 0.5], "momentum": 0.5}, -1.75),
    "decay is flipped or discarded": ("sgd", 1, [0], {"lr": 0.5, "weight_decay": 0.5}, 0.75),
    "Adam decays as AdamW": ("adam", 1, [1], ADAM | {"weight_decay": 0.5}, 0),
    "decay lacks lr": ("adamw", 1, [0], ADAM | {"lr": 0.5, "weight_decay": 0.5, "eps": 1}, 0.75),
    "eps before bias correction": ("adam", 0, [1], ADAM | {"eps": 1}, -0.5),
    "eps inside the root": ("rmsprop", 0, [2], {"lr": 1, "alpha": 0.75, "eps": 1}, -1),
    "Adam counts from 0": ("adam", 0, [1], ADAM, -1),
}


@pytest.mark.parametrize(
    ("rule", "start", "gradients", "options", "right"), FORMULAS.values(), ids=FORMULAS
)
def test_formula(rule, start, gradients, options, right):
    assert FAMILIES[rule].spec(start, gradients, **options)[-1].param == exact(right)
    for fmt in FORMATS.values():
        assert run(rule, start, gradients, options, fmt)[-1].param == right


@pytest.mark.parametrize(
    ("rule", "options", "path"),
    [
        ("sgd", {"lr": [1, 0.5, 0], "momentum": 0.5}, [-1, -1.75, -1.75]),
        ("sgd.onnx", {"lr": [1, 0.5, 0], "alpha": 0.5}, [-1, -1.75, -1.75]),
        ("sgd.keras", {"learning_rate": [1, 0.5, 0], "momentum": 0.5}, [-1, -2, -2.5]),
    ],
)
def test_dialects_part_when_the_rate_changes(rule, options, path):
    assert [point.param for point in run(rule, 0, [1, 1, 1], options)] == path


def test_the_first_step_is_not_forgotten_on_load():
    param = [0.0]
    before, after = optim.SGD([param], **DAMPENED), optim.SGD([param], **DAMPENED)
    before.step([[1.0]])
    after.load(before.save())
    after.step([[1.0]])
    assert param == [-2]


def test_state_is_not_narrowed_on_load():
    before, after = (optim.SGD([np.zeros(1, np.float32)], **DAMPENED) for _ in range(2))
    before.step([np.float32([1 + 2**-10])])
    after.load(before.save())
    assert after.state()[0]["momentum_buffer"].tolist() == [1 + 2**-10]


def test_a_full_vector_block_is_stored():
    (end,) = run("sgd", [1] * 16, [[1] * 16], {"lr": 0.5}, BFLOAT16)
    assert end.param.tolist() == [0.5] * 16


def test_a_transposed_gradient_is_read_by_its_strides():
    param, gradient = np.zeros((2, 2), np.float32), np.float32([[1, 3], [2, 4]]).T
    optim.SGD([param], lr=1).step([gradient])
    assert param.tolist() == [[-1, -2], [-3, -4]]


def test_decay_does_not_reach_the_callers_gradient():
    (end,) = run("sgd", 1, [0], {"lr": 1, "weight_decay": 0.5})
    assert (end.param, end.grad) == (0.5, 0)


def test_adams_usual_eps_guards_a_zero_gradient_wherever_the_format_can_hold_it():
    """In float16 it would round to 0."""
    options = ADAM | {"eps": 1e-8}
    assert adam.trajectory(1, [0], **options)[0].param == 1
    for fmt in FORMATS.values():
        (end,) = run("adam", 1, [0], options, fmt)
        assert end.param == 1
