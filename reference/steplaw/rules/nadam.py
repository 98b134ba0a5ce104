"""NAdam (Dozat 2016), as PyTorch defines it (spec/nadam.md). m and v are Adam's moments.

mu(t) = beta1 * (1 - 0.96^(t * momentum_decay) / 2)        and P(t) = mu(1) * ... * mu(t)
d = (1 - mu(t)) * g / (1 - P(t)) + mu(t + 1) * m / (1 - P(t + 1))
p = p - lr * d / (sqrt(v / (1 - beta2^t)) + eps)
"""

from dataclasses import replace
from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import (
    bias_correction,
    decayed_after,
    decayed_before,
    loss_gradient,
    moments,
)
from steplaw.rules.options import Option
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], common.Moments[N], Protocol[N]):
    eps: N
    momentum_decay: N
    decoupled_weight_decay: bool


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    m, v = moments(ar, o, g, state)
    state = {**state, "exp_avg": m, "exp_avg_sq": v}
    if o.chosen["schedule"] == "rising":
        mu, mu_next = momentum_at(ar, o, t), momentum_at(ar, o, t + 1)
        product = state.get("mu_product", ar.narrow(ar.one)) * mu
        state = {**state, "mu_product": product}
        c, c_next = ar.one - ar.wide(product), ar.one - ar.wide(product) * mu_next
    else:
        mu = mu_next = o.beta1
        c = bias_correction(ar, o.beta1, t)
        c_next = bias_correction(ar, o.beta1, t + 1) if o.chosen["schedule"] == "constant" else c
    denominator = ar.sqrt(v / bias_correction(ar, o.beta2, t)) + o.eps
    p = decayed_before(ar, o, p) - ar.narrow(o.lr * (ar.one - mu) / c) * g / denominator
    p = p - ar.narrow(o.lr * mu_next / c_next) * m / denominator
    return Stepped(decayed_after(ar, o, p), state)


def momentum_at(ar: Arithmetic[N], o: Options[N], t: int) -> N:
    fading = ar.real_power(0.96, ar.scalar(t) * o.momentum_decay)
    return ar.kept(o.beta1 * (ar.one - ar.scalar(0.5) * fading))


NADAM = Rule(
    "nadam",
    summary="PyTorch's NAdam: Adam with Nesterov's look-ahead",
    class_name="NAdam",
    options=(
        common.learning_rate(2e-3),
        common.BETA1,
        common.BETA2,
        common.eps(1e-8),
        common.WEIGHT_DECAY,
        Option(
            "momentum_decay",
            0.004,
            domain=common.ZERO_OR_MORE,
            dyadic=(4.0, 0.5),
            realistic=(0.004, 1.0),
            unusual=(0.0, -0.5),
            clause="momentum-schedule",
        ),
        common.DECOUPLES,
        common.MAXIMIZE,
    ),
    state={
        "exp_avg": "like_param",
        "exp_avg_sq": "like_param",
        "mu_product": "follows_count",
        "step": "counter",
    },
    choices={
        "schedule": Choice(
            {
                "rising": "the momentum rises towards beta1",
                "constant": "the momentum is beta1 throughout",
                "one-correction": "the momentum is beta1, and both terms take this step's "
                "bias correction",
            },
            "momentum-schedule",
        ),
        "decay": common.DECAY,
        "count": COUNT,
    },
    step=step,
    # PyTorch reads the product back as a Python float.
    profiles=(replace(PLAIN, widens=True), replace(TORCH_FMA, widens=True)),
    largest_rate=common.rate_of_float32,
)
_DECOUPLED = NADAM.choose(decay="decoupled")
RULES = (
    NADAM,
    _DECOUPLED.choose(schedule="constant").named("nadam.optax", "Optax's nadam and nadamw"),
    _DECOUPLED.choose(count="shared").named(
        "nadam.keras", "Keras's Nadam", lr=1e-3, eps=1e-7, momentum_decay=1.0
    ),
    _DECOUPLED.choose(schedule="one-correction").named(
        "nadam.timm", "timm's NAdamW", lr=1e-3, weight_decay=0.01
    ),
)
