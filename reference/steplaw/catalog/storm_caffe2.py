"""Caffe2's Storm and SparseStorm."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from steplaw import optim
from steplaw.catalog import sparse_rows
from steplaw.catalog.common import Ar, Result
from steplaw.catalog.storm import SUM, at_most_one, rescheduled
from steplaw.numbers.enclosure import Enclosure
from steplaw.oracle.cases import CELLWISE_CHECKS, sparse
from steplaw.oracle.rule import Cell, Fault, Option, Pool, Rule, Schedule
from steplaw.rules import storm_caffe2


def _caffe2(ar: Ar, s: Any, c: Cell) -> Result:
    return storm_caffe2.step(ar, s, c.p, c.g, c.state)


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
            lambda ar, o, s, old: storm_caffe2.schedule(ar, o, old, ()).alpha,
        ),
        ("alpha-clamped", "alpha is clamped to 1", lambda ar, o, s, _: at_most_one(ar, s.alpha)),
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


RULES = (
    Rule(
        "storm.caffe2",
        "Caffe2's Storm and SparseStorm operators",
        optim.Caffe2Storm,
        (
            Option("lr", None, (-1.0, -0.5), (-0.1, -0.01), unusual=(0.25,), clause="step-size"),
            Option("momentum", 10.0, (0.5, 16.0), (10.0, 1.0), (0.0,), clause="momentum-weight"),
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
        (*_caffe2_faults(), *sparse_rows.faults()),
        pool=Pool(
            SUM,
            lambda values: values["grad_sq_init"],
            storm_caffe2.schedule,
            spans_parameters=False,
        ),
    ),
)
