"""Stochastic gradient descent (spec/sgd.md). Plain SGD is `p = p - lr * g`. PyTorch's is:

    g = ±gradient + weight_decay * p
    b = g on the first step, then momentum * b + (1 - dampening) * g
    p = p - lr * (g + momentum * b if nesterov else b)

>>> from fractions import Fraction
>>> from steplaw.numbers.exact import ExactArithmetic
>>> options = SGD.options_type(lr=Fraction(1), momentum=Fraction(1, 2), nesterov=True)
>>> step(ExactArithmetic(), options, p=Fraction(0), g=Fraction(1), state={}, t=1).param
Fraction(-3, 2)
"""

from dataclasses import replace
from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import OPTAX_JIT, PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import accepting_nan, decayed_after, decayed_before, loss_gradient
from steplaw.rules.options import Option, Values
from steplaw.rules.rule import Choice, Rule
from steplaw.rules.step import State, Stepped


def plain_sgd(ar: Arithmetic[N], lr: N, p: N, g: N) -> N:
    """p - lr * g, which a profile may round once or twice."""
    return ar.multiply_add(-lr, g, p)


class Options(common.Decay[N], Protocol[N]):
    momentum: N | None
    dampening: N | None
    nesterov: bool


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    p = decayed_before(ar, o, p)
    if o.momentum is None or o.chosen["lr"] == "outside-buffer":
        direction, state = with_momentum(ar, o, g, state)
        p = plain_sgd(ar, o.lr, p, direction)
    else:  # as in Keras
        move, state = with_momentum(ar, o, o.lr * g, state)
        p = p - move
    return Stepped(decayed_after(ar, o, p), state)


def with_momentum(ar: Arithmetic[N], o: Options[N], g: N, state: State[N]) -> tuple[N, State[N]]:
    """The direction to descend in, and the new state."""
    if o.momentum is None:
        return g, state
    weight = ar.one if o.dampening is None else ar.one - o.dampening
    if o.chosen["momentum"] == "averages":
        weight = weight * (ar.one - o.momentum)
    b = g
    if "momentum_buffer" in state or o.chosen["first-step"] == "dampened":
        b = ar.add_products(o.momentum, state.get("momentum_buffer", ar.zero), weight, g)
    newest = weight * g if o.chosen["nesterov"] == "weighted" else g
    direction = ar.multiply_add(o.momentum, b, newest) if o.nesterov else b
    return direction, {"momentum_buffer": b}


def _refuses(values: Values) -> str | None:
    if values["nesterov"] and (values["momentum"] <= 0 or values["dampening"] != 0):
        return "nesterov needs a momentum above zero, and no dampening"
    return None


LR = accepting_nan(common.learning_rate(1e-3))
MOMENTUM = replace(accepting_nan(common.MOMENTUM), clause="sgd#momentum")
DAMPENING = Option(
    "dampening",
    0.0,
    dyadic=(0.75, 0.5),
    realistic=(0.1, 0.9),
    unusual=(1.0, -1.0),
    none_when_off=True,
    clause="sgd#dampening",
)
WEIGHT_DECAY = replace(accepting_nan(common.WEIGHT_DECAY), clause="sgd#weight-decay")
NESTEROV = Option("nesterov", False, clause="sgd#nesterov")
MAXIMIZE = replace(common.MAXIMIZE, clause="maximize")
SGD = Rule(
    "sgd",
    summary="PyTorch's SGD, with momentum, dampening, Nesterov and weight decay",
    class_name="SGD",
    options=(LR, MOMENTUM, DAMPENING, WEIGHT_DECAY, NESTEROV, MAXIMIZE),
    state={"momentum_buffer": "like_param"},
    choices={
        "first-step": Choice(
            {
                "copied": "the buffer starts as a copy of the first gradient",
                "dampened": "dampening is applied on the first step",
            },
            "sgd#first-step",
            needs="momentum",
        ),
        "decay": replace(common.DECAY, clause="sgd#weight-decay"),
        "lr": replace(common.RATE_AND_BUFFER, clause="sgd#how-upstreams-differ"),
        "momentum": Choice(
            {
                "sums": "the buffer is a discounted sum of gradients",
                "averages": "the buffer is a moving average: gradients are scaled by 1 - momentum",
            },
            "sgd#momentum",
            needs="momentum",
        ),
        "nesterov": Choice(
            {
                "whole": "nesterov adds the whole gradient to the look-ahead",
                "weighted": "nesterov weighs the gradient as the buffer does",
            },
            "sgd#nesterov",
            needs="nesterov",
        ),
    },
    step=step,
    profiles=(PLAIN, TORCH_FMA, OPTAX_JIT),
    refuses=_refuses,
    largest_rate=lambda fmt: fmt.largest,
)
RULES = (SGD,)
