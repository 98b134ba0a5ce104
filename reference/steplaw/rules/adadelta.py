"""Adadelta (Zeiler 2012), as PyTorch defines it (spec/adadelta.md).

v = rho * v + (1 - rho) * g^2
d = sqrt(w + eps) / sqrt(v + eps) * g
w = rho * w + (1 - rho) * d^2
p = p - lr * d
"""

from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import decayed_after, decayed_before, loss_gradient
from steplaw.rules.options import Option
from steplaw.rules.rule import COUNT, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], Protocol[N]):
    rho: N
    eps: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g, w = loss_gradient(ar, o, p, g), state.get("acc_delta", ar.zero)
    v = ar.add_products(o.rho, state.get("square_avg", ar.zero), (ar.one - o.rho) * g, g)
    d = ar.sqrt(w + o.eps) / ar.sqrt(v + o.eps) * g
    w = ar.add_products(o.rho, w, (ar.one - o.rho) * d, d)
    p = ar.multiply_add(-o.lr, d, decayed_before(ar, o, p))
    return Stepped(decayed_after(ar, o, p), {"square_avg": v, "acc_delta": w})


ADADELTA = Rule(
    "adadelta",
    summary="PyTorch's Adadelta, whose step size follows its own past steps",
    class_name="Adadelta",
    options=(
        common.learning_rate(1.0),
        Option(
            "rho",
            0.9,
            domain="[0, 1]",
            dyadic=(0.75, 0.5),
            realistic=(0.9, 0.95),
            unusual=(0.0, 1.0, -0.5, 1.5),
            decay_rate=True,
            clause="averages",
        ),
        common.eps(1e-6),
        common.WEIGHT_DECAY,
        common.MAXIMIZE,
    ),
    state={"square_avg": "like_param", "acc_delta": "like_param", "step": "counter"},
    choices={"decay": common.DECAY, "count": COUNT},
    step=step,
    profiles=(PLAIN, TORCH_FMA),
)
RULES = (
    ADADELTA,
    ADADELTA.named("adadelta.optax", "Optax's adadelta"),
    ADADELTA.choose(decay="decoupled").named(
        "adadelta.keras", "Keras's Adadelta", lr=1e-3, rho=0.95, eps=1e-7
    ),
    ADADELTA.named("adadelta.mlx", "MLX's AdaDelta"),
)
