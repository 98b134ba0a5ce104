"""Options on both sides of each rule's limits, over those in `edges.BASE`. The pages show them."""

from math import inf, nan

from tests.reference.edges import BASE, EDGES
from tests.reference.running import run


def each(value, *names):
    return [{name: value} for name in names]


def special(rate):
    return [{rate: value} for value in (-0.0, nan, inf)]


ADAM_REFUSES = [
    *each(-0.1, "lr", "eps", "weight_decay"),
    {"lr": nan},
    {"betas": (1, 0.5)},
    {"betas": (0.5, -0.1)},
]
ADAPTIVE_ACCEPTS = [{"lr": -0.0}, {"lr": inf}, {"eps": 0}]

REFUSED = {
    "sgd": [
        *each(-0.1, "lr", "momentum", "weight_decay"),
        {"lr": -1e-50},
        {"lr": 1e39},
        {"nesterov": True},
        {"nesterov": True, "momentum": 0.5, "dampening": 0.5},
    ],
    "sgd.tape": [{"lr": -0.1}, {"lr": -1e-45}, {"lr": -inf}],
    "sgd.keras": [{"momentum": -0.1}, {"momentum": 1.1}],
    "sgd.onnx": [{"mode": "Nesterov"}],
    "regression": [*each(-0.1, "lr", "momentum", "eps"), {"accumulator": "adam"}],
    "adam": ADAM_REFUSES,
    "adamw": ADAM_REFUSES,
    "adagrad": [
        *each(-0.1, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"),
        {"lr": nan},
    ],
    "rmsprop": [*each(-0.1, "lr", "alpha", "eps", "weight_decay", "momentum"), {"lr": nan}],
}
ACCEPTED = {
    "sgd": [*special("lr"), {"momentum": 2}, {"dampening": -1}],
    "sgd.tape": [*special("lr"), {"lr": -1e-50}, {"lr": 1e39}],
    "sgd.executorch": [
        *special("lr"),
        *each(-0.1, "lr", "momentum", "weight_decay"),
        {"nesterov": True},
    ],
    "sgd.autodiff": [*special("lr"), {"lr": -0.1}],
    "sgd.keras": [
        *special("learning_rate"),
        *each(-0.1, "learning_rate", "weight_decay"),
        {"momentum": 1},
        {"nesterov": True},
    ],
    "sgd.onnx": [*special("lr"), *each(-0.1, "lr", "alpha", "beta", "norm_coefficient")],
    "storm": [*special("k"), *each(-0.1, "k", "w", "c")],
    "storm.caffe2": [*special("lr"), {"lr": 0.1}, *each(-0.1, "momentum", "beta")],
    "regression": [*special("lr"), {"momentum": 2}],
    "adam": [*ADAPTIVE_ACCEPTS, {"betas": (0, 0)}],
    "adamw": [*ADAPTIVE_ACCEPTS, {"betas": (0, 0)}],
    "adagrad": ADAPTIVE_ACCEPTS,
    "rmsprop": [*ADAPTIVE_ACCEPTS, {"alpha": 2}],
}


def refusal(rule, options):
    """The message with which a float32 step under these options is refused, or None."""
    edge = EDGES[rule][0]
    try:
        run(rule, edge.start, edge.gradients, BASE[rule] | options)
    except ValueError as error:
        return str(error)
    return None
