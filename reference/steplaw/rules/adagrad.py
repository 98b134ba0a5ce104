"""AdaGrad (Duchi, Hazan and Singer 2011), as PyTorch defines it (spec/adagrad.md).

s = s + g^2
p = p - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)
"""

from dataclasses import dataclass
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.common import State, Stepped, loss_gradient


@dataclass(frozen=True)
class Options(Generic[N]):
    lr: N
    lr_decay: N
    initial_accumulator_value: N
    eps: N
    weight_decay: N | None = None
    maximize: bool = False


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, p, g, o.weight_decay, o.maximize)
    s = ar.multiply_add(g, g, state.get("sum", ar.narrow(o.initial_accumulator_value)))
    step_size = o.lr / (ar.one + ar.scalar(t - 1) * o.lr_decay)
    return Stepped(p - step_size * g / (ar.sqrt(s) + o.eps), {"sum": s})
