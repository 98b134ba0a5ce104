"""RMSprop (Tieleman and Hinton 2012; centered: Graves 2013), as PyTorch defines it.

    v = alpha * v + (1 - alpha) * g^2
    a = alpha * a + (1 - alpha) * g              if centered, else 0
    b = momentum * b + g / (sqrt(v - a^2) + eps)
    p = p - lr * b

See spec/rmsprop.md.
"""

from dataclasses import dataclass
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.common import State, Stepped, loss_gradient


@dataclass(frozen=True)
class Options(Generic[N]):
    lr: N
    alpha: N
    eps: N
    weight_decay: N | None = None
    momentum: N | None = None
    centered: bool = False
    maximize: bool = False


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, p, g, o.weight_decay, o.maximize)
    v = ar.add_products(o.alpha, state.get("square_avg", ar.zero), (ar.one - o.alpha) * g, g)
    state = {**state, "square_avg": v}
    if o.centered:
        a = ar.lerp(state.get("grad_avg", ar.zero), g, ar.one - o.alpha)
        state = {**state, "grad_avg": a}
        v = ar.multiply_add(-a, a, v)
    denominator = ar.sqrt(v) + o.eps
    if o.momentum is None:
        return Stepped(p - o.lr * g / denominator, state)
    b = o.momentum * state.get("momentum_buffer", ar.zero) + g / denominator
    return Stepped(ar.multiply_add(-o.lr, b, p), {**state, "momentum_buffer": b})
