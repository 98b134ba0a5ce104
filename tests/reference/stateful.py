"""Each optimizer that takes gradients, with every piece of its state switched on.

Muon takes no vector, and so is in `test_whole_tensors.py`.
"""

import pickle

import numpy as np
import pytest

from tests.reference.running import OPTIMIZERS

MOMENTUM = {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.2}
BETAS = {"lr": 0.1, "betas": (0.8, 0.6), "weight_decay": 0.2}
ADAM = BETAS | {"amsgrad": True}
OPTIONS = {
    "sgd": MOMENTUM,
    "sgd.tape": {"lr": 0.1},
    "sgd.executorch": MOMENTUM,
    "sgd.autodiff": {"lr": 0.1},
    "sgd.keras": {"learning_rate": 0.1, "momentum": 0.9, "weight_decay": 0.2, "nesterov": True},
    "sgd.onnx": {"lr": 0.1, "alpha": 0.9, "beta": 0.7, "norm_coefficient": 0.2},
    "storm": {"k": 0.3, "w": 0.2, "c": 1.5},
    "storm.caffe2": {"lr": -0.1},
    "adam": ADAM,
    "adamw": ADAM,
    "adagrad": {"lr": 0.1, "lr_decay": 0.3, "weight_decay": 0.2, "initial_accumulator_value": 0.4},
    "rmsprop": {"lr": 0.1, "alpha": 0.7, "momentum": 0.9, "weight_decay": 0.2, "centered": True},
    "nadam": BETAS | {"momentum_decay": 0.5},
    "radam": BETAS,
    "adamax": BETAS,
    "adadelta": {"lr": 0.1, "rho": 0.7, "eps": 0.1, "weight_decay": 0.2},
    "lion": BETAS,
    "lamb": BETAS,
    "adafactor": {"lr": 0.1, "weight_decay": 0.2},
}
SHAPES = [(3,), (2, 2)]

every_rule = pytest.mark.parametrize("rule", OPTIONS)
# STORM's parameters share one step size, so they are not independent and have no groups.
every_rule_but_storm = pytest.mark.parametrize("rule", [r for r in OPTIONS if r != "storm"])


def tensors(seed, dtype=np.float32):
    stream = np.random.default_rng(seed)
    return [stream.normal(size=shape).astype(dtype) for shape in SHAPES]


def build(rule, params, **changes):
    return OPTIMIZERS[rule](params, **OPTIONS[rule] | changes)


def step(optimizer, grads):
    """STORM also takes gradients at the previous point; any will do."""
    optimizer.step(*[grads] * (2 if optimizer.rule == "storm" else 1))


def frozen(value):
    """Something to compare that is equal only if every bit of a nest of arrays is."""
    if isinstance(value, dict):
        return {key: frozen(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [frozen(each) for each in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return pickle.dumps(value)
