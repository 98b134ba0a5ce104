"""STORM as published."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from steplaw import optim
from steplaw.catalog.common import Ar, Result
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.cases import CELLWISE_CHECKS
from steplaw.oracle.rule import Cell, Fault, Option, Pool, Rule, Schedule
from steplaw.rules import storm

SUM = "grad_sq_sum"


def _published(ar: Ar, s: Any, c: Cell) -> Result:
    return storm.step(ar, s, c.p, c.g, c.previous, c.state)


def rescheduled(
    schedule: Schedule, field: str, value: Callable[[Ar, Any, Any, Enclosure], Enclosure]
) -> Schedule:
    """With one field changed, from the options, the right schedule and the old sum."""

    def changed(ar: Ar, o: Any, before: Enclosure, grads: Iterator[Enclosure]) -> Any:
        s = schedule(ar, o, before, grads)
        return replace(s, **{field: value(ar, o, s, before)})

    return changed


def at_most_one(ar: Ar, x: Enclosure) -> Enclosure:
    return -ar.maximum(-x, -ar.one)


def _published_faults() -> Iterator[Fault]:
    table: list[tuple[str, str, str, Callable[[Ar, Any, Any, Enclosure], Enclosure]]] = [
        (
            "old-sum",
            "the step size leaves out this step's gradient",
            "step_size",
            lambda ar, o, s, before: storm.step_size(ar, o, before),
        ),
        (
            "square-root",
            "the step size takes a square root, not a cube root",
            "step_size",
            lambda ar, o, s, _: o.k / ar.sqrt(o.w + s.grad_sq_sum),
        ),
        (
            "weight-from-this-step",
            "the momentum weight takes this step's size, as in storm.caffe2, not the last one's",
            "momentum_weight",
            lambda ar, o, s, _: o.c * s.step_size * s.step_size,
        ),
        (
            "weight-clamped",
            "the momentum weight is clamped to 1",
            "momentum_weight",
            lambda ar, o, s, _: at_most_one(ar, s.momentum_weight),
        ),
    ]
    for id, text, field, value in table:
        schedule = rescheduled(storm.schedule, field, value)
        yield Fault(id, text, field.replace("_", "-"), schedule=schedule)
    yield Fault(
        "no-variance-reduction",
        "the second gradient is unused, so this is a moving average, as in storm.caffe2",
        "variance-reduction",
        lambda ar, s, c: _published(ar, s, replace(c, previous=c.g)),
    )
    yield Fault(
        "starts-from-zero",
        "the first estimate is averaged with zero, and is not the first gradient",
        "first-step",
        lambda ar, s, c: _published(ar, s, c if c.state else replace(c, g=s.momentum_weight * c.g)),
    )
    yield Fault(
        "starts-from-zero",
        "the first estimate is corrected from zero, and is not the first gradient",
        "first-step",
        lambda ar, s, c: _published(ar, s, replace(c, state={"estimate": ar.zero, **c.state})),
    )


def _fixed(
    name: str, dyadic: tuple[float, ...], realistic: tuple[float, ...], clause: str
) -> Option:
    """The paper's constants hold for a whole run."""
    return Option(name, None, dyadic, realistic, changeable=False, clause=clause)


RULES = (
    Rule(
        "storm",
        "STORM as published, with two gradients a step",
        optim.Storm,
        (
            _fixed("k", (1.0, 0.5), (0.1, 0.01), "step-size"),
            _fixed("w", (2.0, 0.25), (0.1, 1.0), "step-size"),
            _fixed("c", (0.75, 32.0), (10.0, 100.0, 1.0), "momentum-weight"),
        ),
        storm.Options,
        _published,
        CELLWISE_CHECKS,
        tuple(_published_faults()),
        pool=Pool(SUM, lambda values: 0.0, storm.schedule, spans_parameters=True),
        takes_two_gradients=True,
    ),
)
