"""AdaGrad."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import adagrad
from steplaw.rules.common import root_with_eps

_UPDATE = update_of(adagrad.step)


def _dividing_by(divisor: Callable[[Ar, Any, Enclosure, Enclosure], Enclosure]) -> Update:
    """AdaGrad with another divisor, from the options, the new sum and the old."""

    def step(ar: Ar, o: Any, c: Cell) -> Result:
        stepped = _UPDATE(ar, o, c)
        sums = stepped.state["sum"], c.state.get("sum", o.initial_accumulator_value)
        rate = o.lr / (ar.one + ar.scalar(c.t - 1) * o.lr_decay)
        move = rate * common.gradient(ar, o, c) / divisor(ar, o, *sums)
        return replace(stepped, param=common.moved(ar, o, c, move))

    return step


_FAULTS = (
    Fault(
        "old-sum",
        "the step divides by the sum before this gradient was added",
        "accumulator",
        _dividing_by(lambda ar, o, new, old: root_with_eps(ar, o, old)),
    ),
    Fault(
        "no-root",
        "the step divides by the sum, not by its square root",
        "accumulator",
        _dividing_by(lambda ar, o, new, old: new + o.eps),
    ),
    *common.decay_faults(_UPDATE, "weight-decay"),
    *common.counter_faults(_UPDATE, "rate-decay"),
    common.eps_underflow(_UPDATE),
)
KNOWN: dict[str, dict[str, object]] = {"adagrad": {"faults": _FAULTS}}
