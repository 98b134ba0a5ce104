"""AdaGrad (Duchi, Hazan and Singer 2011), as PyTorch defines it (spec/adagrad.md).

s = s + g^2
p = p - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)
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
from steplaw.rules.rule import COUNT, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], common.Root[N], Protocol[N]):
    lr_decay: N
    initial_accumulator_value: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    s = ar.multiply_add(g, g, state.get("sum", ar.narrow(o.initial_accumulator_value)))
    step_size = o.lr / (ar.one + ar.scalar(t - 1) * o.lr_decay)
    p = decayed_before(ar, o, p) - step_size * g / root_with_eps(ar, o, s)
    return Stepped(decayed_after(ar, o, p), {"sum": s})


_ZERO_OR_MORE = Option("any", 0.0, domain=ZERO_OR_MORE, unusual=(-0.5,))
ADAGRAD = Rule(
    "adagrad",
    summary="PyTorch's Adagrad, with a decaying rate",
    class_name="Adagrad",
    options=(
        common.learning_rate(1e-2),
        replace(_ZERO_OR_MORE, name="lr_decay", dyadic=(0.5, 1.0), clause="rate-decay"),
        common.WEIGHT_DECAY,
        replace(
            _ZERO_OR_MORE,
            name="initial_accumulator_value",
            dyadic=(1.0, 0.75),
            realistic=(0.1,),
            changeable=False,
            clause="accumulator",
        ),
        common.eps(1e-10),
        common.MAXIMIZE,
    ),
    state={"sum": "like_param", "step": "counter"},
    choices={
        "eps": common.EPS_AND_ROOT,
        "decay": common.DECAY,
        "count": COUNT,
    },
    step=step,
    profiles=(PLAIN, TORCH_FMA),
    largest_rate=common.rate_of_float32,
)
_INSIDE, _DEFAULTS = (
    ADAGRAD.choose(eps="inside-root"),
    {"initial_accumulator_value": 0.1, "eps": 1e-7},
)
RULES = (
    ADAGRAD,
    _INSIDE.choose(decay="decoupled").named("adagrad.keras", "Keras's Adagrad", "", **_DEFAULTS),
    _INSIDE.named("adagrad.optax", "Optax's adagrad", "", **_DEFAULTS),
)
