"""AdaGrad."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from steplaw import optim
from steplaw.catalog import common
from steplaw.catalog.common import Ar, Result
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.cases import CELLWISE_CHECKS
from steplaw.oracle.rule import Cell, Fault, Option, Rule, Update, cellwise
from steplaw.rules import adagrad

_UPDATE = cellwise(adagrad.step)


def _dividing_by(divisor: Callable[[Ar, Enclosure, Enclosure, Enclosure], Enclosure]) -> Update:
    """AdaGrad with another divisor, from eps, the new sum and the old."""

    def step(ar: Ar, o: Any, c: Cell) -> Result:
        stepped = _UPDATE(ar, o, c)
        sums = stepped.state["sum"], c.state.get("sum", o.initial_accumulator_value)
        rate = o.lr / (ar.one + ar.scalar(c.t - 1) * o.lr_decay)
        move = rate * common.gradient(ar, o, c) / divisor(ar, o.eps, *sums)
        return replace(stepped, param=c.p - move)

    return step


RULES = (
    Rule(
        "adagrad",
        "PyTorch's Adagrad, with a decaying rate",
        optim.Adagrad,
        (
            common.LR,
            Option(
                "lr_decay",
                0.0,
                dyadic=(0.5, 1.0),
                realistic=(0.01, 0.1),
                refused=(-0.5,),
                off=0.0,
                clause="rate-decay",
            ),
            common.WEIGHT_DECAY,
            Option(
                "initial_accumulator_value",
                0.0,
                dyadic=(1.0, 0.75),
                realistic=(0.1,),
                refused=(-0.5,),
                off=0.0,
                changeable=False,
                clause="accumulator",
            ),
            common.eps(1e-10),
            common.MAXIMIZE,
        ),
        adagrad.Options,
        _UPDATE,
        CELLWISE_CHECKS,
        (
            Fault(
                "eps-inside-root",
                "eps stands inside the square root, the dialect of Keras and Optax",
                "epsilon",
                _dividing_by(lambda ar, eps, new, old: ar.sqrt(new + eps)),
            ),
            Fault(
                "old-sum",
                "the step divides by the sum before this gradient was added",
                "accumulator",
                _dividing_by(lambda ar, eps, new, old: ar.sqrt(old) + eps),
            ),
            Fault(
                "no-root",
                "the step divides by the sum, not by its square root",
                "accumulator",
                _dividing_by(lambda ar, eps, new, old: new + eps),
            ),
            *common.decay_faults(_UPDATE, "weight-decay", like="Keras"),
            *common.counter_faults(_UPDATE, "rate-decay"),
            common.eps_underflow(_UPDATE),
        ),
        counters=("step",),
    ),
)
