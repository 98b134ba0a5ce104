"""What other upstreams call SGD."""

from dataclasses import replace
from typing import Any

from steplaw import optim
from steplaw.catalog import sgd
from steplaw.catalog.common import LR, Ar, Result, never_refused, on_this_page, without
from steplaw.oracle.cases import CELLWISE_CHECKS
from steplaw.oracle.rule import Cell, Fault, Option, Rule, Spelling, cellwise, flag
from steplaw.rules import sgd_dialects as rules
from steplaw.rules.sgd import Options

_DIFFER = "how-upstreams-differ"
_KERAS, _ONNX = cellwise(rules.keras_step), cellwise(rules.onnx_step)


def _pytorch(ar: Ar, o: Any, c: Cell) -> Result:
    options = Options(o.learning_rate, o.momentum, None, o.weight_decay, o.nesterov)
    return sgd.UPDATE(ar, options, c)


def _rate_outside(ar: Ar, o: Any, c: Cell) -> Result:
    if o.weight_decay is not None:
        c = replace(c, p=c.p - o.learning_rate * o.weight_decay * c.p)
    return _pytorch(ar, replace(o, weight_decay=None), c)


def _coupled(ar: Ar, o: Any, c: Cell) -> Result:
    if o.weight_decay is not None:
        c = replace(c, g=c.g + o.weight_decay * c.p)
    return _KERAS(ar, replace(o, weight_decay=None), c)


def _onnx_as_pytorch(ar: Ar, o: Any, c: Cell) -> Result:
    momentum = o.alpha if o.alpha.value else None
    options = Options(o.lr, momentum, ar.one - o.beta, o.norm_coefficient, o.nesterov)
    return sgd.UPDATE(ar, options, c)


def _onnx_as_keras(ar: Ar, o: Any, c: Cell) -> Result:
    scaled = replace(c, g=o.lr * (c.g + o.norm_coefficient * c.p))
    return _ONNX(ar, replace(o, lr=ar.one, norm_coefficient=ar.zero), scaled)


def _mode(mode: str) -> tuple[bool]:
    if mode not in ("standard", "nesterov"):
        raise ValueError('mode must be "standard" or "nesterov"')
    return (mode == "nesterov",)


RULES = (
    Rule(
        "sgd.tape",
        "BendTorch's step over a tape: p - lr * g",
        optim.TapeSGD,
        (LR,),
        Options,
        sgd.UPDATE,
        CELLWISE_CHECKS,
        (sgd.ADDS,),
    ),
    Rule(
        "sgd.executorch",
        "ExecuTorch's SGD, which refuses nothing and overwrites the gradient",
        optim.ExecuTorchSGD,
        (*map(never_refused, (LR, sgd.MOMENTUM, sgd.DAMPENING, sgd.WEIGHT_DECAY)), sgd.NESTEROV),
        Options,
        cellwise(rules.executorch_step),
        CELLWISE_CHECKS,
        (*without("decay-maximized", sgd.FAULTS), sgd.ADDS),
        likenesses={"gradient-spared": "sgd"},
        writes_gradients=True,
    ),
    Rule(
        "sgd.autodiff",
        "auto-diff's step, which adds: p + lr * g",
        optim.AutodiffSGD,
        (never_refused(LR),),
        Options,
        cellwise(rules.autodiff_step),
        CELLWISE_CHECKS,
        (Fault("dialect-sgd", "the step subtracts lr * g, as in sgd", _DIFFER, sgd.UPDATE),),
    ),
    Rule(
        "sgd.keras",
        "Keras's SGD: lr inside the velocity, and decoupled weight decay",
        optim.KerasSGD,
        (
            replace(never_refused(LR), name="learning_rate", aliases=("lr",)),
            replace(on_this_page(sgd.MOMENTUM), refused=(-0.5, 1.5)),
            on_this_page(never_refused(sgd.WEIGHT_DECAY)),
            flag("nesterov"),
        ),
        rules.KerasOptions,
        _KERAS,
        CELLWISE_CHECKS,
        (
            Fault(
                "lr-outside-buffer",
                "the learning rate stays outside the velocity, as in sgd (PyTorch) and sgd.onnx",
                _DIFFER,
                _rate_outside,
            ),
            Fault(
                "decay-coupled",
                "weight decay is added to the gradient, as in sgd (PyTorch) and sgd.onnx",
                _DIFFER,
                _coupled,
            ),
            Fault(
                "dialect-sgd",
                "this is sgd (PyTorch): lr outside the buffer, weight decay in the gradient",
                _DIFFER,
                _pytorch,
            ),
        ),
    ),
    Rule(
        "sgd.onnx",
        "ONNX's Momentum operator",
        optim.OnnxMomentum,
        (
            never_refused(LR),
            replace(on_this_page(never_refused(sgd.MOMENTUM)), name="alpha", aliases=("momentum",)),
            Option("beta", 1.0, (0.25, 0.5), (0.9, 0.1), unusual=(0.0, 2.0), off=1.0),
            replace(
                on_this_page(never_refused(sgd.WEIGHT_DECAY)),
                name="norm_coefficient",
                aliases=("weight_decay",),
            ),
            flag("nesterov"),
        ),
        rules.OnnxOptions,
        _ONNX,
        CELLWISE_CHECKS,
        (
            Fault(
                "first-step-scaled",
                "beta is applied on the first step",
                "the-update",
                lambda ar, o, c: _ONNX(ar, o, replace(c, t=2)),
            ),
            Fault(
                "count-shared",
                "all parameters share one step count",
                "the-update",
                lambda ar, o, c: _ONNX(ar, o, replace(c, t=c.clock)),
            ),
            Fault(
                "dialect-sgd",
                "with alpha = 0 the buffer and beta are skipped, as in sgd (PyTorch)",
                _DIFFER,
                _onnx_as_pytorch,
            ),
            Fault(
                "lr-in-buffer",
                "the learning rate is folded into the buffer, as in sgd.keras",
                _DIFFER,
                _onnx_as_keras,
            ),
            Fault(
                "decay-decoupled",
                "the norm term shrinks the parameter directly, as in sgd.keras",
                _DIFFER,
                lambda ar, o, c: _ONNX(
                    ar,
                    replace(o, norm_coefficient=ar.zero),
                    replace(c, p=c.p - o.lr * o.norm_coefficient * c.p),
                ),
            ),
        ),
        spellings=(
            Spelling("mode", ("nesterov",), lambda on: "nesterov" if on else "standard", _mode),
        ),
        counters=("step",),
    ),
)
