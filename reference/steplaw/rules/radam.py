"""RAdam (Liu and others 2020), as PyTorch defines it (spec/radam.md). m and v are Adam's moments.

limit = 2 / (1 - beta2) - 1
rho = limit - 2 * t * beta2^t / (1 - beta2^t)
r = sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
p = p - lr * m / (1 - beta1^t) * (r * sqrt(1 - beta2^t) / (sqrt(v) + eps) if rho > 5 else 1)
"""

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
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], common.Moments[N], Protocol[N]):
    eps: N
    decoupled_weight_decay: bool


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    m, v = moments(ar, o, g, state)
    root_of_c2 = ar.sqrt(bias_correction(ar, o.beta2, t))
    if o.chosen["eps"] == "before-correction":
        adaptive = ar.one / (ar.sqrt(v) + o.eps) * root_of_c2
    else:
        adaptive = ar.one / (ar.sqrt(v) / root_of_c2 + o.eps)
    margin, r = rectification(ar.of_schedules, o, t)
    move = m / bias_correction(ar, o.beta1, t) * o.lr
    p = decayed_before(ar, o, p) - ar.select(margin, move * adaptive * ar.converted(r), move)
    return Stepped(decayed_after(ar, o, p), {"exp_avg": m, "exp_avg_sq": v})


def rectification(ar: Arithmetic[N], o: Options[N], t: int) -> tuple[N, N]:
    """With how far rho is above 5."""
    beta2, two, four = ar.option(o.beta2), ar.scalar(2), ar.scalar(4)
    limit = ar.kept(two / (ar.one - beta2) - ar.one)
    rho = ar.kept(limit - ar.scalar(2 * t) * ar.power(beta2, t) / bias_correction(ar, beta2, t))
    r = ar.sqrt((rho - four) * (rho - two) * limit / ((limit - four) * (limit - two) * rho))
    return rho - ar.scalar(5), r


RADAM = Rule(
    "radam",
    summary="PyTorch's RAdam, which adapts only once the second moment can be trusted",
    class_name="RAdam",
    options=(
        common.learning_rate(1e-3),
        common.BETA1,
        common.beta("beta2", (0.75, 0.875), (0.999, 0.99, 0.95)),  # at 1/2, rho stays below 3
        common.eps(1e-8),
        common.WEIGHT_DECAY,
        common.DECOUPLES,
        common.MAXIMIZE,
    ),
    state={"exp_avg": "like_param", "exp_avg_sq": "like_param", "step": "counter"},
    choices={
        "eps": Choice(
            {
                "before-correction": "eps is added before the bias correction",
                "outside": "eps is added to the corrected root",
            },
            "epsilon",
        ),
        "decay": common.DECAY,
        "count": COUNT,
    },
    step=step,
    profiles=(PLAIN, TORCH_FMA),
)
RULES = (
    RADAM,
    RADAM.choose(eps="outside").named("radam.optax", "Optax's radam"),
    RADAM.choose(decay="decoupled").named("radam.timm", "timm's RAdamLegacy"),
)
