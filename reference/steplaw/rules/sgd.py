"""Stochastic gradient descent with momentum, as PyTorch defines it (spec/sgd.md).

    g = ±gradient + weight_decay * p
    b = g on the first step, then momentum * b + (1 - dampening) * g
    p = p - lr * (g + momentum * b if nesterov else b)

>>> from fractions import Fraction
>>> from steplaw.numbers.exact import ExactArithmetic
>>> options = Options(lr=Fraction(1), momentum=Fraction(1, 2), nesterov=True)
>>> step(ExactArithmetic(), options, p=Fraction(0), g=Fraction(1), state={}, t=1).param
Fraction(-3, 2)
"""

from dataclasses import dataclass
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.common import State, Stepped, loss_gradient


@dataclass(frozen=True)
class Options(Generic[N]):
    lr: N
    momentum: N | None = None
    dampening: N | None = None
    weight_decay: N | None = None
    nesterov: bool = False
    maximize: bool = False


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    g = loss_gradient(ar, p, g, o.weight_decay, o.maximize)
    direction, state = with_momentum(ar, o, g, state)
    return Stepped(ar.multiply_add(-o.lr, direction, p), state)


def with_momentum(ar: Arithmetic[N], o: Options[N], g: N, state: State[N]) -> tuple[N, State[N]]:
    """The direction to descend in, and the new state."""
    if o.momentum is None:
        return g, state
    if "momentum_buffer" in state:
        weight = ar.one if o.dampening is None else ar.one - o.dampening
        b = ar.add_products(o.momentum, state["momentum_buffer"], weight, g)
    else:
        b = g
    direction = ar.multiply_add(o.momentum, b, g) if o.nesterov else b
    return direction, {"momentum_buffer": b}
