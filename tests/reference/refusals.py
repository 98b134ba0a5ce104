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
ODD_RATES = [{"lr": -0.0}, {"lr": inf}]
ADAPTIVE_ACCEPTS = [*ODD_RATES, {"eps": 0}]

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
    "nadam": [*ADAM_REFUSES, {"momentum_decay": -0.1}],
    "radam": ADAM_REFUSES,
    "adamax": ADAM_REFUSES,
    "adadelta": [*each(-0.1, "lr", "rho", "eps", "weight_decay"), {"lr": nan}, {"rho": 1.1}],
    "lion": [options for options in ADAM_REFUSES if "eps" not in options],
    "lamb": ADAM_REFUSES,
    "adafactor": [
        *each(-0.1, "lr", "weight_decay"),
        {"lr": nan},
        {"beta2_decay": 0.1},
        {"eps": (-0.1, 0.5)},
        {"eps": (-1, 0.5)},
        {"eps": (None, -0.1)},
        {"d": 0.9},
    ],
    "muon": [
        *each(-0.1, "lr", "weight_decay", "momentum"),
        {"lr": nan},
        {"ns_steps": 100},
        {"ns_steps": 2.5},
        {"ns_coefficients": (1.5, -0.5)},
        {"adjust_lr_fn": "spectral"},
    ],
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
    "nadam": [*ADAPTIVE_ACCEPTS, {"betas": (0, 0)}, {"momentum_decay": 0}],
    "radam": [*ADAPTIVE_ACCEPTS, {"betas": (0, 0)}],
    "adamax": [*ADAPTIVE_ACCEPTS, {"betas": (0, 0)}],
    "adadelta": [*ADAPTIVE_ACCEPTS, {"rho": 0}, {"rho": 1}],
    "lion": [*ODD_RATES, {"betas": (0, 0)}],
    "lamb": [*ADAPTIVE_ACCEPTS, {"betas": (0, 0)}],
    "adafactor": [*ODD_RATES, {"eps": (0, 0)}, {"beta2_decay": 0}, {"d": inf}],
    "muon": [*ODD_RATES, {"eps": -0.1}, {"momentum": 2}, {"ns_steps": 0}, {"momentum": 0}],
}


def refusal(rule, options):
    """The message with which a float32 step under these options is refused, or None."""
    edge = EDGES[rule][0]
    try:
        run(rule, edge.start, edge.gradients, BASE[rule] | options)
    except ValueError as error:
        return str(error)
    return None
