"""Both backends against ExecuTorch: the 1.4.1 wheel, and the older all-float32 kernels."""

import numpy as np
import pytest

from steplaw.upstreams.executorch import SGD, Options, Status
from tests.fast.runs import bits
from tests.recordings.cases import each, floats, load
from tests.upstreams.support import every_backend, f32

CASES = load("executorch_sgd_wheel.json")


def named(recorded):
    return [(name, floats(words)) for name, words in recorded]


def shown(tensors):
    return [(name, bits(tensor)) for name, tensor in tensors]


def replay(case, profile, backend):
    """For each step, what happened and what was recorded."""
    options = {
        name: word if name == "nesterov" else floats([word], np.float64).item()
        for name, word in case["options"].items()
    }
    params = named(case["params"])
    optimizer = SGD(params, Options(**options), profile=profile, backend=backend)
    for step in case["steps"]:
        grads = named(step["grads"])
        status = optimizer.step(*zip(*grads, strict=True))
        after = (shown(named(step[key])) for key in ("params_after", "grads_after"))
        yield (status, shown(params), shown(grads)), (step["status"], *after)


@every_backend
@each(CASES)
def test_every_bit_of_parameters_and_gradients(case, backend):
    for found, recorded in replay(case, "executorch-wheel", backend):
        assert found == recorded


def test_the_recording_tells_the_two_roundings_apart():
    steps = (step for case in CASES for step in replay(case, "plain", "fast"))
    assert any(found != recorded for found, recorded in steps)


@every_backend
@pytest.mark.parametrize(
    ("start", "options", "word"),
    [
        (1, Options(0.1), "40000001"),
        (1, Options(0.1, momentum=0.1, weight_decay=2, nesterov=True), "3f0a514b"),
        (2, Options(0.1, momentum=0.1, weight_decay=2, nesterov=True), "3f1ef3df"),
    ],
)
def test_ten_steps_of_the_float32_kernels(start, options, word, backend):
    param = f32([start])
    optimizer = SGD([("w", param)], options, backend=backend)
    for _ in range(10):
        assert optimizer.step(["w"], [f32([-1])]) is Status.OK
    assert bits(param) == bits(floats([word]))
