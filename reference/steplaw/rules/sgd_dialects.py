"""What other upstreams call SGD (spec/sgd-dialects.md). BendTorch's is `sgd.step` with lr alone."""

from dataclasses import dataclass
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules import sgd
from steplaw.rules.common import State, Stepped, loss_gradient


def executorch_step(
    ar: Arithmetic[N], o: sgd.Options[N], p: N, g: N, state: State[N], t: int
) -> Stepped[N]:
    """PyTorch's step, with decay and Nesterov's term added into the caller's gradient."""
    g = loss_gradient(ar, p, g, o.weight_decay, maximize=False)
    direction, state = sgd.with_momentum(ar, o, g, state)
    return Stepped(ar.multiply_add(-o.lr, direction, p), state, direction if o.nesterov else g)


def autodiff_step(
    ar: Arithmetic[N], o: sgd.Options[N], p: N, g: N, state: State[N], t: int
) -> Stepped[N]:
    """It adds, because auto-diff's callers seed the backward pass with -1."""
    return Stepped(ar.multiply_add(o.lr, g, p), state)


@dataclass(frozen=True)
class KerasOptions(Generic[N]):
    learning_rate: N
    momentum: N | None = None
    weight_decay: N | None = None
    nesterov: bool = False


def keras_step(
    ar: Arithmetic[N], o: KerasOptions[N], p: N, g: N, state: State[N], t: int
) -> Stepped[N]:
    """The rate goes into a velocity, and decay shrinks the parameter directly."""
    if o.weight_decay is not None:
        p = p - p * o.weight_decay * o.learning_rate
    if o.momentum is None:
        return Stepped(p - g * o.learning_rate, state)
    v = o.momentum * state.get("velocity", ar.zero) - g * o.learning_rate
    move = o.momentum * v - g * o.learning_rate if o.nesterov else v
    return Stepped(p + move, {"velocity": v})


@dataclass(frozen=True)
class OnnxOptions(Generic[N]):
    lr: N
    alpha: N
    beta: N
    norm_coefficient: N
    nesterov: bool = False


def onnx_step(
    ar: Arithmetic[N], o: OnnxOptions[N], p: N, g: N, state: State[N], t: int
) -> Stepped[N]:
    """ONNX's Momentum operator. A coefficient of zero is multiplied like any other."""
    g = ar.multiply_add(o.norm_coefficient, p, g)
    beta = ar.one if t == 1 else o.beta
    v = ar.add_products(o.alpha, state.get("momentum_buffer", ar.zero), beta, g)
    direction = ar.multiply_add(o.alpha, v, g) if o.nesterov else v
    return Stepped(ar.multiply_add(-o.lr, direction, p), {"momentum_buffer": v})
