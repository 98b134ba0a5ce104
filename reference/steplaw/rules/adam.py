"""Adam (Kingma and Ba 2015) and AdamW (Loshchilov and Hutter 2019), as PyTorch defines them.

    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g^2
    p = p - lr * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + eps)

See spec/adam.md and spec/adamw.md.
"""

from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import PLAIN, TORCH_FMA
from steplaw.rules import common
from steplaw.rules.common import bias_correction, decayed_after, decayed_before, loss_gradient
from steplaw.rules.options import Option
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Decay[N], common.Moments[N], Protocol[N]):
    eps: N
    amsgrad: bool


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, o, p, g)
    m = ar.lerp(state.get("exp_avg", ar.zero), g, ar.one - o.beta1)
    v = ar.add_products(o.beta2, state.get("exp_avg_sq", ar.zero), (ar.one - o.beta2) * g, g)
    state = {**state, "exp_avg": m, "exp_avg_sq": v}
    c1 = bias_correction(ar, o.beta1, t) if o.chosen["correction"] in ("both", "first") else ar.one
    c2 = bias_correction(ar, o.beta2, t) if o.chosen["correction"] in ("both", "second") else ar.one
    if o.amsgrad:
        if o.chosen["amsgrad"] == "corrected":
            v, c2 = v / c2, ar.one
        v = ar.maximum(state.get("max_exp_avg_sq", ar.zero), v)
        state = {**state, "max_exp_avg_sq": v}
    step_size = o.lr / c1
    p = decayed_before(ar, o, p) - step_size * m / denominator(ar, o, v, c2)
    return Stepped(decayed_after(ar, o, p), state)


def denominator(ar: Arithmetic[N], o: Options[N], v: N, c2: N) -> N:
    if o.chosen["eps"] == "inside-root":
        return ar.sqrt(v / c2 + o.eps)
    if o.chosen["eps"] == "before-correction":
        return (ar.sqrt(v) + o.eps) / ar.sqrt(c2)
    return ar.sqrt(v) / ar.sqrt(c2) + o.eps


ADAM = Rule(
    "adam",
    summary="PyTorch's Adam, with AMSGrad",
    class_name="Adam",
    options=(
        common.learning_rate(1e-3),
        common.BETA1,
        common.BETA2,
        common.eps(1e-8),
        common.WEIGHT_DECAY,
        Option("amsgrad", False, clause="amsgrad"),
        common.MAXIMIZE,
    ),
    state={
        "exp_avg": "like_param",
        "exp_avg_sq": "like_param",
        "max_exp_avg_sq": "like_param",
        "step": "counter",
    },
    choices={
        "eps": Choice(
            {
                "outside": "eps is added to the corrected root",
                "inside-root": "eps stands inside the square root",
                "before-correction": "eps is added before the bias correction",
            },
            "epsilon",
        ),
        "correction": Choice(
            {
                "both": "both moments are bias-corrected",
                "none": "there is no bias correction",
                "first": "the second moment has no bias correction",
                "second": "the first moment has no bias correction",
            },
            "bias-correction",
        ),
        "decay": common.DECAY,
        "amsgrad": Choice(
            {
                "uncorrected": "amsgrad takes the maximum before the bias correction",
                "corrected": "amsgrad takes the maximum after the bias correction",
            },
            "amsgrad",
            needs="amsgrad",
        ),
        "count": COUNT,
    },
    step=step,
    profiles=(PLAIN, TORCH_FMA),
    largest_rate=common.rate_of_float32,
)
_DECOUPLED = ADAM.choose(decay="decoupled")
_KERAS = _DECOUPLED.choose(eps="before-correction", count="shared")
_MLX = ADAM.choose(correction="none", count="shared")
ADAMW = _DECOUPLED.named(
    "adamw", "PyTorch's AdamW: Adam with decoupled weight decay", "AdamW", weight_decay=0.01
)
RULES = (
    ADAM,
    ADAMW,
    _KERAS.named("adam.keras", "Keras's Adam", eps=1e-7),
    _KERAS.named("adamw.keras", "Keras's AdamW", eps=1e-7, weight_decay=0.004),
    ADAM.choose(eps="before-correction").named("adam.onnx", "ONNX's Adam operator", eps=1e-6),
    _MLX.named("adam.mlx", "MLX's Adam, which by default corrects no bias"),
    _MLX.choose(decay="decoupled").named("adamw.mlx", "MLX's AdamW", weight_decay=0.01),
)
