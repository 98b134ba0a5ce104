"""STORM as published, and Caffe2's operator of that name."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from steplaw import optim
from steplaw.catalog.common import Ar, Result
from steplaw.oracle.case import Gradient
from steplaw.oracle.cases import CELLWISE_CHECKS, sparse
from steplaw.oracle.enclosure import Enclosure
from steplaw.oracle.faults import regrading
from steplaw.oracle.model import Model
from steplaw.oracle.rule import Cell, Fault, Option, Pool, Rule, Schedule
from steplaw.rules import storm, storm_caffe2

_SUM = "grad_sq_sum"


def _published(ar: Ar, s: Any, c: Cell) -> Result:
    return storm.step(ar, s, c.p, c.g, c.previous, c.state)


def _caffe2(ar: Ar, s: Any, c: Cell) -> Result:
    return storm_caffe2.step(ar, s, c.p, c.g, c.state)


def _rescheduled(
    schedule: Schedule, field: str, value: Callable[[Ar, Any, Any, Enclosure], Enclosure]
) -> Schedule:
    """With one field changed, from the options, the right schedule and the old sum."""

    def changed(ar: Ar, o: Any, before: Enclosure, grads: Iterator[Enclosure]) -> Any:
        s = schedule(ar, o, before, grads)
        return replace(s, **{field: value(ar, o, s, before)})

    return changed


def _at_most_one(ar: Ar, x: Enclosure) -> Enclosure:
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
            lambda ar, o, s, _: _at_most_one(ar, s.momentum_weight),
        ),
    ]
    for id, text, field, value in table:
        schedule = _rescheduled(storm.schedule, field, value)
        yield Fault(id, text, field.replace("_", "-"), schedule=schedule)
    yield Fault(
        "no-variance-reduction",
        "the second gradient is unused, so this is a moving average, as in storm.caffe2",
        "variance-reduction",
        lambda ar, s, c: _published(ar, s, replace(c, previous=c.g)),
    )
    yield Fault(
        "starts-from-zero",
        "the first estimate is corrected from zero, and is not the first gradient",
        "first-step",
        lambda ar, s, c: _published(ar, s, replace(c, state={"estimate": ar.zero, **c.state})),
    )


def _with_rate(rate: Callable[[Ar, Any, Enclosure, Enclosure], Enclosure]) -> Schedule:
    """Caffe2's schedule with another rate, from the new sum and the old."""
    first = _rescheduled(
        storm_caffe2.schedule, "rate", lambda ar, o, s, old: rate(ar, o, s.grad_sq_sum, old)
    )
    return _with_alpha(lambda ar, o, s, _: o.momentum * s.rate * s.rate, first)


def _with_alpha(
    alpha: Callable[[Ar, Any, Any, Enclosure], Enclosure], base: Schedule = storm_caffe2.schedule
) -> Schedule:
    return _rescheduled(base, "alpha", alpha)


def _merged(grad: Gradient) -> Gradient:
    if grad.rows is None or not grad.rows.size:
        return grad
    rows, positions = np.unique(grad.rows.reshape(-1), return_inverse=True)
    given = grad.values.astype(float).reshape(grad.rows.size, -1)
    values = np.zeros((rows.size, given.shape[1]))
    np.add.at(values, positions, given)
    return Gradient(values, rows=rows)


def _densified(model: Model, index: int, grad: Gradient | None) -> Gradient | None:
    if grad is None or grad.rows is None or not grad.rows.size:
        return grad
    merged = _merged(grad)
    dense = np.zeros((len(model.case.params[index].values), merged.values.shape[1]))
    dense[merged.rows] = merged.values
    return Gradient(dense)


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
            lambda ar, o, s, old: storm_caffe2.schedule(ar, o, old, ()).alpha,
        ),
        ("alpha-clamped", "alpha is clamped to 1", lambda ar, o, s, _: _at_most_one(ar, s.alpha)),
        ("alpha-swapped", "alpha and 1 - alpha are swapped", lambda ar, o, s, _: ar.one - s.alpha),
    ]
    yield from (Fault(id, text, "step-size", schedule=_with_rate(f)) for id, text, f in rates)
    yield from (Fault(i, text, "momentum-weight", schedule=_with_alpha(f)) for i, text, f in alphas)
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
        lambda ar, s, c: replace(
            _caffe2(ar, s, c), param=c.p + s.rate * c.state.get("moment", ar.zero)
        ),
    )
    merging = regrading(lambda model, index, grad: grad and _merged(grad))
    rows = "sparse-rows"
    yield Fault("rows-merged", "duplicate indices are merged into one row", rows, apply=merging)
    text = "the squares are summed after duplicate indices are merged"
    yield Fault("squares-after-merging", text, rows, pooled=_merged)
    text = "absent rows move, as if their gradient were zero"
    yield Fault("absent-rows-move", text, rows, apply=regrading(_densified))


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
            _fixed("c", (0.75, 4.0), (10.0, 100.0, 1.0), "momentum-weight"),
        ),
        storm.Options,
        _published,
        CELLWISE_CHECKS,
        tuple(_published_faults()),
        pool=Pool(_SUM, lambda values: 0.0, storm.schedule, spans_parameters=True),
        takes_two_gradients=True,
    ),
    Rule(
        "storm.caffe2",
        "Caffe2's Storm and SparseStorm operators",
        optim.Caffe2Storm,
        (
            Option("lr", None, (-1.0, -0.5), (-0.1, -0.01), unusual=(0.25,), clause="step-size"),
            Option("momentum", 10.0, (0.5, 4.0), (10.0, 1.0), (0.0,), clause="momentum-weight"),
            Option("beta", 0.1, (2.0, 0.25), (0.1, 0.01), (0.0,), clause="step-size"),
            Option(
                "grad_sq_init",
                0.01,
                dyadic=(0.75, 0.125),
                realistic=(0.01, 0.1),
                unusual=(0.0,),
                changeable=False,
                clause="sum-of-squares",
            ),
        ),
        storm_caffe2.Options,
        _caffe2,
        (*CELLWISE_CHECKS[:-2], sparse.CHECK, *CELLWISE_CHECKS[-2:]),
        tuple(_caffe2_faults()),
        pool=Pool(
            _SUM,
            lambda values: values["grad_sq_init"],
            storm_caffe2.schedule,
            spans_parameters=False,
        ),
    ),
)
