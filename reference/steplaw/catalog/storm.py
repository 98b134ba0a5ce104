"""STORM as published."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from steplaw.catalog.common import Ar, Result
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import storm

Schedule = Callable[[Ar, Any, Enclosure, Enclosure], Any]  # from the old sum, and the new squares

_published = update_of(storm.step, takes_two_gradients=True)


def rescheduled(
    schedule: Schedule, field: str, value: Callable[[Ar, Any, Any, Enclosure], Enclosure]
) -> Schedule:
    """With one field changed, from the options, the right schedule and the old sum."""

    def changed(ar: Ar, o: Any, before: Enclosure, squares: Enclosure) -> Any:
        s = schedule(ar, o, before, squares)
        return replace(s, **{field: value(ar, o, s, before)})

    return changed


def _stepping(
    schedule: Schedule, cell: Callable[[Ar, Any, Cell], Cell] = lambda ar, s, c: c
) -> Update:
    def step(ar: Ar, o: Any, c: Cell) -> Result:
        s = schedule(ar, o, c.state.get("grad_sq_sum", ar.zero), ar.total(c.g * c.g))
        c = cell(ar, s, c)
        return storm.move(ar, s, c.p, c.g, c.previous, c.state)

    return step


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
            lambda ar, o, s, _: ar.minimum(s.momentum_weight, ar.one),
        ),
    ]
    for id, text, field, value in table:
        schedule = rescheduled(storm.schedule, field, value)
        yield Fault(id, text, field.replace("_", "-"), _stepping(schedule))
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
        _stepping(
            storm.schedule,
            lambda ar, s, c: c if "estimate" in c.state else replace(c, g=s.momentum_weight * c.g),
        ),
    )
    yield Fault(
        "starts-from-zero",
        "the first estimate is corrected from zero, and is not the first gradient",
        "first-step",
        lambda ar, s, c: _published(ar, s, replace(c, state={"estimate": ar.zero, **c.state})),
    )


KNOWN: dict[str, dict[str, object]] = {"storm": {"faults": tuple(_published_faults())}}
