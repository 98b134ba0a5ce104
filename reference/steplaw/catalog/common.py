"""Faults that several rules share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from steplaw.numbers.enclosure import Enclosure, EnclosureArithmetic
from steplaw.oracle.case import Operation, Step
from steplaw.oracle.judging.model import Model
from steplaw.oracle.rule import Cell, Fault, Update
from steplaw.rules.common import decayed_after, decayed_before, loss_gradient
from steplaw.rules.rule import Stepped

Ar: TypeAlias = EnclosureArithmetic
Result: TypeAlias = Stepped[Enclosure]


def gradient(ar: Ar, o: Any, c: Cell) -> Enclosure:
    return loss_gradient(ar, o, c.p, c.g)


def moved(ar: Ar, o: Any, c: Cell, move: Enclosure) -> Enclosure:
    """The parameter after this move, and the decay of its dialect."""
    return decayed_after(ar, o, decayed_before(ar, o, c.p) - move)


def _wrapping(
    update: Update, id: str, text: str, clause: str, step: Callable[..., Result]
) -> Fault:
    """`step(update, ar, options, cell)` works around any update, so it combines with others."""
    return Fault(id, text, clause, partial(step, update), wraps=lambda other: partial(step, other))


def decay_faults(update: Update, clause: str) -> list[Fault]:
    def flipped(inner: Update, ar: Ar, o: Any, c: Cell) -> Result:
        is_flipped = o.maximize and o.weight_decay is not None
        return inner(ar, replace(o, weight_decay=-o.weight_decay) if is_flipped else o, c)

    vectors = "weight decay is left out for tensors of one dimension, such as biases"
    return [
        _wrapping(
            update, "decay-maximized", "weight decay is flipped by maximize", clause, flipped
        ),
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
        model.set_options([{**o, "weight_decay": 0.0} if is_vector else o for o in options])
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
