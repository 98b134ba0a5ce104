"""Lion (Chen and others 2023), as its authors define it (spec/lion.md).

p = p * (1 - lr * weight_decay) - lr * sign(beta1 * m + (1 - beta1) * g)
m = beta2 * m + (1 - beta2) * g
"""

from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import decayed_after, decayed_before, loss_gradient
from steplaw.rules.rule import Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], Protocol[N]):
    beta1: N
    beta2: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g, m = loss_gradient(ar, o, p, g), state.get("exp_avg", ar.zero)
    direction = ar.sign(ar.add_products(o.beta1, m, ar.one - o.beta1, g))
    p = ar.multiply_add(-o.lr, direction, decayed_before(ar, o, p))
    m = ar.add_products(o.beta2, m, ar.one - o.beta2, g)
    return Stepped(decayed_after(ar, o, p), {"exp_avg": m})


LION = Rule(
    "lion",
    summary="Lion, which moves by the sign of a momentum",
    class_name="Lion",
    options=(
        common.learning_rate(1e-4),
        common.BETA1,
        common.beta("beta2", (0.75, 0.5), (0.99, 0.98, 0.999)),
        common.WEIGHT_DECAY,
    ),
    lacks=(common.MAXIMIZE,),
    state={"exp_avg": "like_param"},
    choices={"decay": common.DECOUPLED_DECAY},
    step=step,
    profiles=(PLAIN, TORCH_FMA),
)
RULES = (
    LION,
    LION.named("lion.optax", "Optax's lion", weight_decay=1e-3),
    LION.named("lion.keras", "Keras's Lion", lr=1e-3),
    LION.named("lion.mlx", "MLX's Lion"),
    LION.named("lion.timm", "timm's Lion"),
)
