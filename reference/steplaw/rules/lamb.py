"""LAMB (You and others 2020), as Optax defines it (spec/lamb.md). m and v are Adam's moments.

u = (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + eps) + weight_decay * p
p = p - lr * |p| / |u| * u                     with a ratio of 1 if either norm is 0
"""

from typing import Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules import common
from steplaw.rules.common import bias_correction, decayed_before, moments
from steplaw.rules.rule import COUNT, Choice, Rule
from steplaw.rules.step import State, Stepped


class Options(common.Shrinking[N], common.Moments[N], Protocol[N]):
    eps: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    m, v = moments(ar, o, g, state)
    c1, c2, rate = bias_correction(ar, o.beta1, t), bias_correction(ar, o.beta2, t), o.lr
    if o.chosen["correction"] == "in-rate":
        rate = o.lr * ar.sqrt(c2) / c1
    if o.chosen["correction"] != "both":
        c1 = c2 = ar.one
    u = m / c1 / (ar.sqrt(v / c2) + o.eps)
    if o.weight_decay is not None and o.chosen["decay"] == "in-update":
        u = ar.multiply_add(o.weight_decay, p, u)
    p = decayed_before(ar, o, p)
    ratio = trust_ratio(ar, o, p, u)
    return Stepped(p - rate * ratio * u, {"exp_avg": m, "exp_avg_sq": v})


def trust_ratio(ar: Arithmetic[N], o: Options[N], p: N, u: N) -> N:
    if o.chosen["trust"] == "with-decay" and o.weight_decay is None:
        return ar.one
    p, u = ar.kept(p), ar.kept(u)
    p_squared, u_squared = ar.total(p * p), ar.total(u * u)
    ratio = ar.sqrt(p_squared) / ar.sqrt(u_squared)
    if o.chosen["trust"] == "clamped":
        ratio = ar.minimum(ar.maximum(ratio, ar.scalar(0.01)), ar.scalar(10))
    return ar.select(p_squared, ar.select(u_squared, ratio, ar.one), ar.one)


LAMB = Rule(
    "lamb",
    summary="LAMB: Adam's step, scaled to the length of each tensor",
    class_name="Lamb",
    options=(
        common.learning_rate(1e-3),
        common.BETA1,
        common.BETA2,
        common.eps(1e-6),
        common.WEIGHT_DECAY,
    ),
    state={"exp_avg": "like_param", "exp_avg_sq": "like_param", "step": "counter"},
    choices={
        "decay": Choice(
            {
                "in-update": "weight decay is part of the update that the trust ratio scales",
                "decoupled": "weight decay shrinks the parameter before its norm is taken",
            },
            "weight-decay",
            needs="weight_decay",
        ),
        "trust": Choice(
            {
                "always": "the trust ratio always applies",
                "with-decay": "the trust ratio applies only where there is weight decay",
                "clamped": "the trust ratio is clamped to [0.01, 10]",
            },
            "trust-ratio",
        ),
        "correction": Choice(
            {
                "both": "both moments are bias-corrected",
                "none": "there is no bias correction",
                "in-rate": "the bias correction multiplies the rate, outside the trust ratio",
            },
            "bias-correction",
        ),
        "count": COUNT,
    },
    step=step,
)
RULES = (
    LAMB,
    LAMB.named("lamb.optax", "Optax's lamb"),
    LAMB.choose(decay="decoupled", count="shared").named("lamb.keras", "Keras's Lamb", eps=1e-7),
    LAMB.choose(trust="with-decay", count="group").named(
        "lamb.timm", "timm's Lamb, with max_grad_norm=None", weight_decay=0.01
    ),
)
