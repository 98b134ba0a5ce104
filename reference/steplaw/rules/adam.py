"""Adam (Kingma and Ba 2015) and AdamW (Loshchilov and Hutter 2019), as PyTorch defines them.

    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g^2
    p = p - lr * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + eps)

See spec/adam.md and spec/adamw.md.
"""

from dataclasses import dataclass, replace
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.common import State, Stepped, loss_gradient


@dataclass(frozen=True)
class Options(Generic[N]):
    lr: N
    beta1: N
    beta2: N
    eps: N
    weight_decay: N | None = None
    amsgrad: bool = False
    maximize: bool = False


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, p, g, o.weight_decay, o.maximize)
    m = ar.lerp(state.get("exp_avg", ar.zero), g, ar.one - o.beta1)
    v = ar.add_products(o.beta2, state.get("exp_avg_sq", ar.zero), (ar.one - o.beta2) * g, g)
    state = {**state, "exp_avg": m, "exp_avg_sq": v}
    if o.amsgrad:
        v = ar.maximum(state.get("max_exp_avg_sq", ar.zero), v)
        state = {**state, "max_exp_avg_sq": v}
    step_size = o.lr / bias_correction(ar, o.beta1, t)
    denominator = ar.sqrt(v) / ar.sqrt(bias_correction(ar, o.beta2, t)) + o.eps
    return Stepped(p - step_size * m / denominator, state)


def adamw_step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    """Decay shrinks the parameter directly, and never reaches the moments."""
    if o.weight_decay is not None:
        p = p * (ar.one - o.lr * o.weight_decay)
    return step(ar, replace(o, weight_decay=None), p, g, state, t)


def bias_correction(ar: Arithmetic[N], beta: N, t: int) -> N:
    """The total weight that t steps of a moving average have given to their inputs."""
    return ar.one - ar.power(beta, t)
