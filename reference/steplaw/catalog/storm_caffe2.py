"""Caffe2's Storm and SparseStorm."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from steplaw.catalog import sparse_rows
from steplaw.catalog.common import Ar, Result
from steplaw.catalog.storm import Schedule, rescheduled
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.rule import Cell, Fault, Update, update_of
from steplaw.rules import storm_caffe2


def _stepping(schedule: Schedule) -> Update:
    def step(ar: Ar, o: Any, c: Cell) -> Result:
        return storm_caffe2.move(ar, _scheduled(schedule, ar, o, c), c.p, c.g, c.state)

    return step


def _scheduled(schedule: Schedule, ar: Ar, o: Any, c: Cell) -> Any:
    return schedule(ar, o, c.state.get("grad_sq_sum", o.grad_sq_init), ar.total(c.g * c.g))


def _old_moment(ar: Ar, o: Any, c: Cell) -> Result:
    s = _scheduled(storm_caffe2.schedule, ar, o, c)
    param = c.p + s.rate * c.state.get("moment", ar.zero)
    return replace(storm_caffe2.move(ar, s, c.p, c.g, c.state), param=param)


_caffe2 = update_of(storm_caffe2.step)


def _with_rate(rate: Callable[[Ar, Any, Enclosure, Enclosure], Enclosure]) -> Schedule:
    """Caffe2's schedule with another rate, from the new sum and the old."""
    first = rescheduled(
        storm_caffe2.schedule, "rate", lambda ar, o, s, old: rate(ar, o, s.grad_sq_sum, old)
    )
    return _with_alpha(lambda ar, o, s, _: o.momentum * s.rate * s.rate, first)


def _with_alpha(
    alpha: Callable[[Ar, Any, Any, Enclosure], Enclosure], base: Schedule = storm_caffe2.schedule
) -> Schedule:
    return rescheduled(base, "alpha", alpha)


def _caffe2_faults() -> Iterator[Fault]:
    rates: list[tuple[str, str, Callable[[Ar, Any, Enclosure, Enclosure], Enclosure]]] = [
        (
            "old-sum",
            "the rate leaves out this step's gradient",
            lambda ar, o, new, old: o.lr * ar.inverse_cbrt(o.beta + old),
        ),
        (
            "square-root",
            "the rate takes a square root, not a cube root",
            lambda ar, o, new, old: o.lr / ar.sqrt(o.beta + new),
        ),
        (
            "beta-outside-root",
            "beta stands outside the cube root",
            lambda ar, o, new, old: o.lr / (o.beta + ar.one / ar.inverse_cbrt(new)),
        ),
        (
            "root-multiplies",
            "the rate is multiplied by the cube root, not divided",
            lambda ar, o, new, old: o.lr / ar.inverse_cbrt(o.beta + new),
        ),
        (
            "no-root",
            "the rate ignores the sum of squares, as when -1/3 is an integer division",
            lambda ar, o, new, old: o.lr,
        ),
    ]
    alphas: list[tuple[str, str, Callable[[Ar, Any, Any, Enclosure], Enclosure]]] = [
        (
            "alpha-unsquared",
            "alpha takes the rate, not its square",
            lambda ar, o, s, _: o.momentum * s.rate,
        ),
        (
            "alpha-from-lr",
            "alpha takes lr, not the adapted rate",
            lambda ar, o, s, _: o.momentum * o.lr * o.lr,
        ),
        (
            "alpha-from-last-step",
            "alpha takes the last step's rate, as in storm (the paper)",
            lambda ar, o, s, old: storm_caffe2.schedule(ar, o, old, ar.zero).alpha,
        ),
        ("alpha-clamped", "alpha is clamped to 1", lambda ar, o, s, _: ar.minimum(s.alpha, ar.one)),
        ("alpha-swapped", "alpha and 1 - alpha are swapped", lambda ar, o, s, _: ar.one - s.alpha),
    ]
    yield from (Fault(id, text, "step-size", _stepping(_with_rate(f))) for id, text, f in rates)
    yield from (
        Fault(i, text, "momentum-weight", _stepping(_with_alpha(f))) for i, text, f in alphas
    )
    yield Fault(
        "starts-from-gradient",
        "the moment starts at the first gradient, as in storm (the paper), not at zero",
        "the-update",
        lambda ar, s, c: _caffe2(ar, s, replace(c, state={"moment": c.g, **c.state})),
    )
    yield Fault(
        "old-moment",
        "the step reads the old moment, not the new one",
        "the-update",
        _old_moment,
    )


KNOWN: dict[str, dict[str, object]] = {
    "storm.caffe2": {"faults": (*_caffe2_faults(), *sparse_rows.faults())}
}
