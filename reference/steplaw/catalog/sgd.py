"""PyTorch's SGD."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result, gradient
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.case import Operation, Step
from steplaw.oracle.diagnosis.faults import Apply, forgetting
from steplaw.oracle.judging.model import Model
from steplaw.oracle.judging.ranges import exactly
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import sgd
from steplaw.rules.rule import Stepped

BUFFER = "momentum_buffer"
UPDATE = update_of(sgd.step)


def _weight(ar: Ar, o: Any) -> Enclosure:
    return ar.one if o.dampening is None else ar.one - o.dampening


def _buffering(
    buffer: Callable[[Ar, Any, Enclosure, Enclosure], Enclosure], from_zero: bool = False
) -> Update:
    """SGD with another way to make the new buffer from the old one and the gradient."""

    def step(ar: Ar, o: Any, c: Cell) -> Result:
        if o.momentum is None or not (from_zero or c.state):
            return UPDATE(ar, o, c)
        g = gradient(ar, o, c)
        b = buffer(ar, o, c.state.get(BUFFER, ar.zero), g)
        return Stepped(c.p - o.lr * (g + o.momentum * b if o.nesterov else b), {BUFFER: b})

    return step


def _looking_ahead(direction: Callable[[Any, Enclosure, Enclosure, Any], Enclosure]) -> Update:
    """SGD with another Nesterov direction, from the gradient, the new buffer and the old."""

    def step(ar: Ar, o: Any, c: Cell) -> Result:
        stepped = UPDATE(ar, o, c)
        if not o.nesterov or o.momentum is None:
            return stepped
        g, old = gradient(ar, o, c), c.state.get(BUFFER)
        return replace(stepped, param=c.p - o.lr * direction(o, g, stepped.state[BUFFER], old))

    return step


def _decay_only(with_momentum: bool) -> Update:
    def step(ar: Ar, o: Any, c: Cell) -> Result:
        decays = (o.momentum is not None) == with_momentum
        return UPDATE(ar, o if decays else replace(o, weight_decay=None), c)

    return step


def _always_buffered(ar: Ar, o: Any, c: Cell) -> Result:
    if o.momentum is not None:
        return UPDATE(ar, o, c)
    return replace(UPDATE(ar, o, c), state={BUFFER: gradient(ar, o, c)})


def _one_flag(is_late: Callable[[Model, Step, int], bool]) -> Apply:
    """A parameter that comes after the flag has flipped starts from a buffer of zeros."""

    def apply(model: Model, operation: Operation) -> None:
        for index, param in enumerate(model.case.params):
            if isinstance(operation, Step) and is_late(model, operation, index):
                model.state[index].setdefault(BUFFER, exactly(0 * param.values.astype(float)))
        model.apply(operation)

    return apply


_ONE_FLAG = "one first-step flag serves all parameters, so a late first gradient is dampened"
_SCALES = "momentum multiplies the gradient, not the buffer"
FAULTS = (
    Fault(
        "first-step-shared",
        _ONE_FLAG,
        "sgd#first-step",
        apply=_one_flag(lambda model, step, index: model.clock > 0),
    ),
    Fault(
        "first-step-shared",
        _ONE_FLAG,
        "sgd#first-step",
        apply=_one_flag(lambda model, step, index: any(model.counts)),
    ),
    Fault(
        "first-step-shared",
        _ONE_FLAG,
        "sgd#first-step",
        apply=_one_flag(lambda model, step, i: any(model.counts) or any(step.grads[:i])),
    ),
    Fault(
        "first-step-after-load",
        "save and load forget that the first step is over, so the next is not dampened",
        "sgd#first-step",
        lambda ar, o, c: UPDATE(ar, replace(o, dampening=None) if c.t == 1 else o, c),
        apply=forgetting(counts=True),
    ),
    Fault(
        "first-step-twice",
        "the first gradient enters the buffer twice",
        "sgd#first-step",
        lambda ar, o, c: UPDATE(ar, o, replace(c, state=c.state or {BUFFER: gradient(ar, o, c)})),
    ),
    *common.decay_faults(UPDATE, "sgd#weight-decay"),
    Fault(
        "decay-needs-momentum",
        "weight decay is applied only with momentum",
        "sgd#weight-decay",
        _decay_only(with_momentum=True),
    ),
    Fault(
        "decay-not-with-momentum",
        "weight decay is applied only without momentum",
        "sgd#weight-decay",
        _decay_only(with_momentum=False),
    ),
    Fault(
        "dialect-keras",
        "this is sgd.keras: lr is folded into the buffer, and weight decay is decoupled",
        "sgd#how-upstreams-differ",
        choices={"lr": "in-buffer", "decay": "decoupled"},
    ),
    *(
        Fault("momentum-scales-gradient", _SCALES, "sgd#momentum", _buffering(buffer, from_zero))
        for from_zero in (False, True)
        for buffer in (
            lambda ar, o, b, g: b + o.momentum * g,
            lambda ar, o, b, g: b + o.momentum * _weight(ar, o) * g,
            lambda ar, o, b, g: _weight(ar, o) * b + o.momentum * g,
        )
    ),
    Fault(
        "momentum-scales-both",
        "momentum multiplies the gradient as well as the buffer",
        "sgd#momentum",
        _buffering(lambda ar, o, b, g: o.momentum * (b + _weight(ar, o) * g)),
    ),
    Fault(
        "buffer-without-momentum",
        "the buffer is written while momentum is 0, as in sgd.onnx and Optax",
        "sgd#momentum",
        _always_buffered,
    ),
    Fault(
        "dampening-without-momentum",
        "dampening is applied although momentum is 0, as in sgd.onnx",
        "sgd#dampening",
        lambda ar, o, c: UPDATE(ar, replace(o, momentum=ar.zero) if o.momentum is None else o, c),
    ),
    Fault(
        "dampening-without-momentum",
        "dampening is applied although momentum is 0",
        "sgd#dampening",
        lambda ar, o, c: UPDATE(
            ar, replace(o, lr=o.lr * _weight(ar, o)) if o.momentum is None else o, c
        ),
    ),
    Fault(
        "nesterov-ignored",
        "nesterov has no effect: it is ignored, or reads the old buffer, which comes to the same",
        "sgd#nesterov",
        options=lambda values: {**values, "nesterov": False},
    ),
    Fault(
        "nesterov-old-buffer",
        "nesterov reads the old buffer, not the new one",
        "sgd#nesterov",
        _looking_ahead(lambda o, g, new, old: g + o.momentum * (new if old is None else old)),
    ),
    Fault(
        "nesterov-not-first",
        "nesterov is left out of the first step",
        "sgd#nesterov",
        _looking_ahead(lambda o, g, new, old: g if old is None else g + o.momentum * new),
    ),
    Fault(
        "nesterov-swapped",
        "nesterov scales the gradient by momentum, not the buffer",
        "sgd#nesterov",
        _looking_ahead(lambda o, g, new, old: new + o.momentum * g),
    ),
)

ADDS = Fault(
    "dialect-autodiff",
    "the step adds lr * g, as in sgd.autodiff: it has the wrong sign",
    "the-update",
    options=lambda values: {**values, "lr": -values["lr"]},
)

LIKENESSES = {"lr-in-buffer": "sgd.keras", "decay-decoupled": "sgd.keras"}
KNOWN: dict[str, dict[str, object]] = {
    "sgd": {
        "faults": (*FAULTS, ADDS),
        "likenesses": {**LIKENESSES, "gradient-overwritten": "sgd.executorch"},
    }
}
