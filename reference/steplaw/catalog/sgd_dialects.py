"""What other upstreams call SGD."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from steplaw.catalog import sgd
from steplaw.catalog.common import Ar, Result, without
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import sgd_dialects as rules
from steplaw.rules.sgd import SGD

_DIFFER = "how-upstreams-differ"
_KERAS, _ONNX = update_of(rules.keras_step), update_of(rules.onnx_step)


def _pytorch(ar: Ar, o: Any, c: Cell) -> Result:
    options = SGD.options_type(o.learning_rate, o.momentum, None, o.weight_decay, o.nesterov)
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
    options = SGD.options_type(o.lr, momentum, ar.one - o.beta, o.norm_coefficient, o.nesterov)
    return sgd.UPDATE(ar, options, c)


def _onnx_as_keras(ar: Ar, o: Any, c: Cell) -> Result:
    scaled = replace(c, g=o.lr * (c.g + o.norm_coefficient * c.p))
    return _ONNX(ar, replace(o, lr=ar.one, norm_coefficient=ar.zero), scaled)


def _choices_of_sgd() -> Iterator[Fault]:
    """ExecuTorch's rule has no choices of its own, but a subject may make PyTorch's other ones."""
    for name, choice in SGD.open_choices.items():
        for value, text in list(choice.values.items())[1:]:
            yield Fault(f"{name}-{value}", text, choice.clause, _as_pytorch(**{name: value}))


def _as_pytorch(**choices: str) -> Update:
    return lambda ar, o, c: sgd.UPDATE(ar, replace(o, chosen={**o.chosen, **choices}), c)


_KERAS_FAULTS = (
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
)
_ONNX_FAULTS = (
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
)
_OF_SGD = (
    replace(each, update=_as_pytorch(**each.choices), choices={}) if each.choices else each
    for each in without("decay-maximized", sgd.FAULTS)
)
_SUBTRACTS = Fault(
    "dialect-sgd",
    "the step subtracts lr * g, as in sgd",
    _DIFFER,
    options=lambda values: {**values, "lr": -values["lr"]},
)
KNOWN: dict[str, dict[str, object]] = {
    "sgd.tape": {"faults": (sgd.ADDS,)},
    "sgd.executorch": {
        "faults": (*_choices_of_sgd(), *_OF_SGD, sgd.ADDS),
        "likenesses": {**sgd.LIKENESSES, "gradient-spared": "sgd"},
    },
    "sgd.autodiff": {"faults": (_SUBTRACTS,)},
    "sgd.keras": {"faults": _KERAS_FAULTS},
    "sgd.onnx": {"faults": _ONNX_FAULTS},
}
