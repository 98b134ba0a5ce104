"""Adamax (Kingma and Ba 2015), as PyTorch defines it (spec/adamax.md).

m = beta1 * m + (1 - beta1) * g
u = max(beta2 * u, |g| + eps)
p = p - lr * (m / (1 - beta1^t)) / u
"""

from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import bias_correction, decayed_after, decayed_before, loss_gradient
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], common.Moments[N], Protocol[N]):
    eps: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    m = ar.lerp(state.get("exp_avg", ar.zero), g, ar.one - o.beta1)
    faded = o.beta2 * state.get("exp_inf", ar.zero)
    if o.chosen["eps"] == "in-maximum":
        u = denominator = ar.maximum(ar.absolute(g) + o.eps, faded)
    else:
        u = ar.maximum(ar.absolute(g), faded)
        denominator = u + o.eps
    c1 = bias_correction(ar, o.beta1, t) if o.chosen["correction"] == "first" else ar.one
    p = decayed_before(ar, o, p) - o.lr / c1 * m / denominator
    return Stepped(decayed_after(ar, o, p), {"exp_avg": m, "exp_inf": u})


ADAMAX = Rule(
    "adamax",
    summary="PyTorch's Adamax: Adam with a fading maximum in place of the root",
    class_name="Adamax",
    options=(
        common.learning_rate(2e-3),
        common.BETA1,
        common.BETA2,
        common.eps(1e-8),
        common.WEIGHT_DECAY,
        common.MAXIMIZE,
    ),
    state={"exp_avg": "like_param", "exp_inf": "like_param", "step": "counter"},
    choices={
        "eps": Choice(
            {
                "in-maximum": "eps is added to the gradient's size, inside the maximum",
                "outside": "eps is added to the maximum",
            },
            "epsilon",
        ),
        "correction": Choice(
            {"first": "the first moment is bias-corrected", "none": "there is no bias correction"},
            "bias-correction",
        ),
        "decay": common.DECAY,
        "count": COUNT,
    },
    step=step,
    profiles=(PLAIN, TORCH_FMA),
    largest_rate=common.rate_of_float32,
)
_OTHERS = ADAMAX.choose(eps="outside", count="shared")
RULES = (
    ADAMAX,
    ADAMAX.named("adamax.optax", "Optax's adamax"),
    _OTHERS.choose(decay="decoupled").named("adamax.keras", "Keras's Adamax", lr=1e-3, eps=1e-7),
    _OTHERS.choose(correction="none").named("adamax.mlx", "MLX's Adamax"),
)
