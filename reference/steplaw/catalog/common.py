"""Options and faults that several rules share.

Where a dyadic value is subtracted from 1, the difference is a power of two, so that a kernel
which divides by it is still exact.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from steplaw.numbers.enclosure import Enclosure, EnclosureArithmetic
from steplaw.oracle.case import Operation, Step
from steplaw.oracle.judging.model import Model
from steplaw.oracle.rule import Cell, Fault, Option, Update, flag
from steplaw.rules.common import Stepped, loss_gradient

Ar: TypeAlias = EnclosureArithmetic
Result: TypeAlias = Stepped[Enclosure]

LR = Option(
    "lr",
    None,
    dyadic=(1.0, 0.25),
    realistic=(0.01, 0.1, 0.001, 0.3),
    unusual=(3.0,),
    refused=(-0.125,),
    aliases=("learning_rate",),
)
MOMENTUM = Option(
    "momentum",
    0.0,
    dyadic=(0.5, 0.75),
    realistic=(0.9, 0.99, 0.1),
    unusual=(1.0, 1.5),
    refused=(-0.5,),
    off=0.0,
    clause="momentum",
)
WEIGHT_DECAY = Option(
    "weight_decay",
    0.0,
    dyadic=(0.25, 0.5),
    realistic=(0.01, 1e-4, 0.1),
    unusual=(2.0,),
    refused=(-0.25,),
    off=0.0,
    clause="weight-decay",
)
MAXIMIZE = flag("maximize")


def eps(default: float) -> Option:
    return Option(
        "eps",
        default,
        dyadic=(0.5, 0.125),
        realistic=(default, 1e-6, 1e-3),
        unusual=(0.0,),
        refused=(-0.5,),
        aliases=("epsilon",),
        clause="epsilon",
    )


def never_refused(option: Option) -> Option:
    return replace(option, unusual=(*option.unusual, *option.refused), refused=())


def on_this_page(option: Option) -> Option:
    return replace(option, clause="the-update")


def gradient(ar: Ar, o: Any, c: Cell) -> Enclosure:
    return loss_gradient(ar, c.p, c.g, o.weight_decay, o.maximize)


def _wrapping(
    update: Update, id: str, text: str, clause: str, step: Callable[..., Result]
) -> Fault:
    """`step(update, ar, options, cell)` works around any update, so it combines with others."""
    return Fault(id, text, clause, partial(step, update), wraps=lambda other: partial(step, other))


def decay_faults(update: Update, clause: str, like: str = "") -> list[Fault]:
    """`like` names the rule that a subject with decoupled decay follows."""

    def apart(decay: Callable[[Enclosure, Enclosure, Any], Enclosure]) -> Callable[..., Result]:
        def step(inner: Update, ar: Ar, o: Any, c: Cell) -> Result:
            stepped = inner(ar, replace(o, weight_decay=None), c)
            if o.weight_decay is None:
                return stepped
            return replace(stepped, param=stepped.param - decay(c.p, stepped.param, o))

        return step

    def flipped(inner: Update, ar: Ar, o: Any, c: Cell) -> Result:
        is_flipped = o.maximize and o.weight_decay is not None
        return inner(ar, replace(o, weight_decay=-o.weight_decay) if is_flipped else o, c)

    table: list[tuple[str, str, Callable[..., Result]]] = [
        (
            "decay-decoupled",
            "weight decay is decoupled: it shrinks the parameter, and stays out of the gradient"
            + (f", as in {like}" if like else ""),
            apart(lambda before, after, o: o.lr * o.weight_decay * before),
        ),
        (
            "decay-after-update",
            "weight decay is applied after the update",
            apart(lambda before, after, o: o.lr * o.weight_decay * after),
        ),
        (
            "decay-without-lr",
            "weight decay shrinks the parameter without being scaled by lr, a dialect of AdamW",
            apart(lambda before, after, o: o.weight_decay * before),
        ),
        ("decay-maximized", "weight decay is flipped by maximize", flipped),
    ]
    vectors = "weight decay is left out for tensors of one dimension, such as biases"
    return [
        *(_wrapping(update, id, text, clause, step) for id, text, step in table),
        Fault("decay-skips-vectors", vectors, clause, apply=_sparing_vectors),
    ]


def without(id: str, faults: Iterable[Fault]) -> list[Fault]:
    return [fault for fault in faults if fault.id != id]


def _sparing_vectors(model: Model, operation: Operation) -> None:
    if not isinstance(operation, Step):
        model.apply(operation)
        return
    options, params = model.options, model.case.params
    for is_vector in (True, False):
        model.set_options({**options, "weight_decay": 0.0} if is_vector else options)
        pairs = zip(params, operation.grads, strict=True)
        grads = tuple(g if (p.values.ndim < 2) == is_vector else None for p, g in pairs)
        model.apply(replace(operation, grads=grads))


def counter_faults(update: Update, clause: str) -> list[Fault]:
    def counting(count: Callable[[Cell], int]) -> Callable[..., Result]:
        return lambda inner, ar, o, c: inner(ar, o, replace(c, t=count(c)))

    table: list[tuple[str, str, Callable[[Cell], int]]] = [
        ("counts-from-zero", "steps are counted from 0, not from 1", lambda c: c.t - 1),
        ("counts-from-two", "the step count is one too high", lambda c: c.t + 1),
        ("count-stuck", "the step count never advances", lambda c: 1),
        ("count-shared", "all parameters share one step count", lambda c: c.clock),
    ]
    return [_wrapping(update, id, text, clause, counting(count)) for id, text, count in table]


def eps_underflow(update: Update) -> Fault:
    def step(ar: Ar, o: Any, c: Cell) -> Result:
        vanishes = o.eps.value <= ar.fmt.smallest_subnormal / 2
        return update(ar, replace(o, eps=ar.zero) if vanishes else o, c)

    text = "eps rounds to 0 in this format, so a zero gradient gives 0 / 0"
    return Fault("eps-underflows", text, "epsilon", step)
