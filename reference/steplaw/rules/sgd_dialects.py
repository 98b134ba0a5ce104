"""What other upstreams call SGD (spec/sgd-dialects.md). BendTorch's is `sgd.step` with lr alone."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import EXECUTORCH_WHEEL, PLAIN
from steplaw.rules import common, sgd
from steplaw.rules.common import loss_gradient, never_refused
from steplaw.rules.options import Option, Spelling, Values, word_for_flag
from steplaw.rules.rule import COUNT, Rule
from steplaw.rules.step import State, Stepped


class Rate(Protocol[N]):
    lr: N


class KerasOptions(Protocol[N]):
    learning_rate: N
    momentum: N | None
    weight_decay: N | None
    nesterov: bool


class OnnxOptions(Protocol[N]):
    lr: N
    alpha: N
    beta: N
    norm_coefficient: N
    nesterov: bool


def executorch_step(
    ar: Arithmetic[N], o: sgd.Options[N], p: N, g: N, state: State[N], t: int
) -> Stepped[N]:
    """PyTorch's step, with decay and Nesterov's term added into the caller's gradient."""
    g = loss_gradient(ar, o, p, g)
    direction, state = sgd.with_momentum(ar, o, g, state)
    return Stepped(ar.multiply_add(-o.lr, direction, p), state, direction if o.nesterov else g)


def autodiff_step(ar: Arithmetic[N], o: Rate[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    """It adds, because auto-diff's callers seed the backward pass with -1."""
    return Stepped(ar.multiply_add(o.lr, g, p), state)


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


def onnx_step(
    ar: Arithmetic[N], o: OnnxOptions[N], p: N, g: N, state: State[N], t: int
) -> Stepped[N]:
    """ONNX's Momentum operator. A coefficient of zero is multiplied like any other."""
    g = ar.multiply_add(o.norm_coefficient, p, g)
    beta = ar.one if t == 1 else o.beta
    v = ar.add_products(o.alpha, state.get("momentum_buffer", ar.zero), beta, g)
    direction = ar.multiply_add(o.alpha, v, g) if o.nesterov else v
    return Stepped(ar.multiply_add(-o.lr, direction, p), {"momentum_buffer": v})


def is_below_zero(lr: float) -> bool:
    """BendTorch's test, on the float32: -0.0, NaN, +inf and -1e-50 (which is -0.0) all pass."""
    with np.errstate(all="ignore"):
        return bool(np.float32(lr) < 0)


def _tape_refuses(values: Values) -> str | None:
    return f"lr must not be below zero, got {values['lr']}" if is_below_zero(values["lr"]) else None


def _on_its_own_page(option: Option) -> Option:
    return replace(never_refused(option), clause="the-update")


def _of_onnx(option: Option, name: str) -> Option:
    """There it has another name, and a value of zero is multiplied like any other."""
    return replace(_on_its_own_page(option), name=name, aliases=(option.name,), none_when_off=False)


_LR = never_refused(common.learning_rate(None))
_NESTEROV = _on_its_own_page(sgd.NESTEROV)
TAPE = Rule(
    "sgd.tape",
    summary="BendTorch's step over a tape: p - lr * g",
    class_name="TapeSGD",
    options=(_LR,),
    lacks=tuple(sgd.SGD.options[1:]),
    preset=sgd.SGD.chosen,
    step=sgd.step,
    refuses=_tape_refuses,
)
EXECUTORCH = Rule(
    "sgd.executorch",
    summary="ExecuTorch's SGD, which refuses nothing and overwrites the gradient",
    class_name="ExecuTorchSGD",
    options=(_LR, *map(never_refused, sgd.SGD.options[1:-1])),
    lacks=(sgd.MAXIMIZE,),
    preset=sgd.SGD.chosen,
    state=sgd.SGD.state,
    step=executorch_step,
    profiles=(PLAIN, EXECUTORCH_WHEEL),
    writes_gradients=lambda o: bool(o["weight_decay"] or (o["nesterov"] and o["momentum"])),
)
AUTODIFF = Rule(
    "sgd.autodiff",
    summary="auto-diff's step, which adds: p + lr * g",
    class_name="AutodiffSGD",
    options=(_LR,),
    step=autodiff_step,
)
KERAS = Rule(
    "sgd.keras",
    summary="Keras's SGD: lr inside the velocity, and decoupled weight decay",
    class_name="KerasSGD",
    options=(
        replace(_LR, name="learning_rate", default=0.01, aliases=("lr",)),
        replace(_on_its_own_page(sgd.MOMENTUM), domain="[0, 1]"),
        _on_its_own_page(sgd.WEIGHT_DECAY),
        _NESTEROV,
    ),
    spellings=(
        Spelling("weight_decay", ("weight_decay",), decode=lambda x: (0.0 if x is None else x,)),
    ),
    keyword_order=("learning_rate", "momentum", "nesterov", "weight_decay"),
    keyword_defaults={"weight_decay": None},
    state={"velocity": "like_param"},
    step=keras_step,
)
ONNX = Rule(
    "sgd.onnx",
    summary="ONNX's Momentum operator",
    class_name="OnnxMomentum",
    options=(
        _LR,
        _of_onnx(sgd.MOMENTUM, "alpha"),
        Option("beta", 1.0, dyadic=(0.25, 0.5), realistic=(0.9, 0.1), unusual=(0.0, 2.0), off=1.0),
        _of_onnx(sgd.WEIGHT_DECAY, "norm_coefficient"),
        _NESTEROV,
    ),
    spellings=(word_for_flag("mode", "nesterov", "standard", "nesterov"),),
    state={"momentum_buffer": "like_param", "step": "counter"},
    choices={"count": COUNT},
    step=onnx_step,
)
RULES = (TAPE, EXECUTORCH, AUTODIFF, KERAS, ONNX)
