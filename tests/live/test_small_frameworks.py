"""MLX's and tinygrad's optimizers are subjects as they are."""

import os

import pytest

from tests.oracle.judging import fails

os.environ.setdefault("DEV", "PYTHON")  # tinygrad's own interpreter, which needs no compiler
optim = pytest.importorskip("tinygrad.nn.optim")
mlx = pytest.importorskip("mlx.optimizers")
pytestmark = pytest.mark.live

STEPS = "rule/later-steps/*.0"


def doubles_decay(params, lr, b1, b2, eps, weight_decay):
    return optim.AdamW(params, lr, b1, b2, eps, 2 * weight_decay)


class ForgetsMomentum(mlx.Adam):
    def apply_single(self, gradient, parameter, state):
        return super().apply_single(gradient, parameter, {**state, "m": 0 * state["m"]})


@pytest.mark.parametrize(
    ("rule", "subject", "is_wrong"),
    [
        ("adamw", optim.AdamW, False),
        ("adamw", doubles_decay, True),
        ("sgd", optim.SGD, False),
        ("adam.mlx", mlx.Adam, False),
        ("adam.mlx", ForgetsMomentum, True),
    ],
)
def test_the_verdict(rule, subject, is_wrong):
    assert fails(rule, subject, "float32", STEPS) == is_wrong
