"""RMSprop (Tieleman and Hinton 2012; centered: Graves 2013), as PyTorch defines it.

    v = alpha * v + (1 - alpha) * g^2
    a = alpha * a + (1 - alpha) * g              if centered, else 0
    b = momentum * b + g / (sqrt(v - a^2) + eps)
    p = p - lr * b

See spec/rmsprop.md.
"""

from dataclasses import replace
from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import (
    ZERO_OR_MORE,
    decayed_after,
    decayed_before,
    loss_gradient,
    root_with_eps,
)
from steplaw.rules.options import Option
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], common.Root[N], Protocol[N]):
    alpha: N
    momentum: N | None
    centered: bool


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    start = ar.narrow(ar.one) if o.chosen["starts"] == "at-one" else ar.zero
    v = ar.add_products(o.alpha, state.get("square_avg", start), (ar.one - o.alpha) * g, g)
    state = {**state, "square_avg": v}
    if o.centered:
        a = ar.lerp(state.get("grad_avg", ar.zero), g, ar.one - o.alpha)
        state = {**state, "grad_avg": a}
        v = ar.multiply_add(-a, a, v)
    p, denominator = decayed_before(ar, o, p), root_with_eps(ar, o, v)
    if o.momentum is None:
        p = p - o.lr * g / denominator
    elif o.chosen["lr"] == "in-buffer":
        b = o.momentum * state.get("momentum_buffer", ar.zero) + o.lr * g / denominator
        p, state = p - b, {**state, "momentum_buffer": b}
    else:
        b = o.momentum * state.get("momentum_buffer", ar.zero) + g / denominator
        p, state = ar.multiply_add(-o.lr, b, p), {**state, "momentum_buffer": b}
    return Stepped(decayed_after(ar, o, p), state)


RMSPROP = Rule(
    "rmsprop",
    summary="PyTorch's RMSprop, centered or not, with momentum",
    class_name="RMSprop",
    options=(
        common.learning_rate(1e-2),
        Option(
            "alpha",
            0.99,
            domain=ZERO_OR_MORE,
            dyadic=(0.75, 0.5),
            realistic=(0.99, 0.9),
            unusual=(0.0, -0.5),
            decay_rate=True,
            aliases=("rho", "decay"),
            clause="square-average",
        ),
        common.eps(1e-8),
        common.WEIGHT_DECAY,
        replace(common.MOMENTUM, may_start_late=False),  # PyTorch makes the buffer at once or never
        Option("centered", False, clause="centered"),
        common.MAXIMIZE,
    ),
    state={
        "square_avg": "like_param",
        "grad_avg": "like_param",
        "momentum_buffer": "like_param",
        "step": "counter",
    },
    choices={
        "eps": common.EPS_AND_ROOT,
        "lr": common.RATE_AND_BUFFER,
        "decay": common.DECAY,
        "starts": Choice(
            {
                "at-zero": "the square average starts at 0",
                "at-one": "the square average starts at 1",
            },
            "square-average",
        ),
        "count": COUNT,
    },
    step=step,
    profiles=(PLAIN, TORCH_FMA),
    largest_rate=common.rate_of_float32,
)
_OTHERS = RMSPROP.choose(eps="inside-root", lr="in-buffer")
RULES = (
    RMSPROP,
    _OTHERS.choose(decay="decoupled").named(
        "rmsprop.keras", "Keras's RMSprop", alpha=0.9, eps=1e-7
    ),
    _OTHERS.named("rmsprop.optax", "Optax's rmsprop", alpha=0.9),
    _OTHERS.choose(starts="at-one").named("rmsprop.timm", "timm's RMSpropTF", alpha=0.9, eps=1e-10),
)
