"""Partitioned coordinate regression.

The engine sees one parameter, all weights in the order of the coordinates, and steps that carry
no gradient. The rows and the placement are the case's setting.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from steplaw import optim
from steplaw.catalog import common
from steplaw.catalog.regression.cases import CHECKS
from steplaw.catalog.regression.faults import FAULTS
from steplaw.catalog.regression.model import COUNTERS, Training, update
from steplaw.catalog.regression.owners import Owners
from steplaw.numbers.formats import Format
from steplaw.oracle.rule import Rule, Spelling, flag
from steplaw.rules import regression


def _strategy(rule: Rule, fmt: Format) -> Any:
    from steplaw.catalog.regression.strategies import cases

    return cases(rule, fmt)


def _accumulator(name: str) -> tuple[bool]:
    if name not in ("momentum", "adagrad"):
        raise ValueError('accumulator must be "momentum" or "adagrad"')
    return (name == "adagrad",)


RULES = (
    Rule(
        "regression",
        "linear regression whose coordinates are spread over owners",
        optim.Regression,
        (
            replace(common.LR, dyadic=(0.25, 0.125), realistic=(0.01, 0.05, 0.001)),
            replace(common.MOMENTUM, clause="accumulators"),
            flag("adagrad", "accumulators"),
            replace(common.eps(1e-10), clause="accumulators"),
        ),
        regression.Options,
        update,
        CHECKS,
        (*FAULTS, replace(common.eps_underflow(update), clause="accumulators")),
        spellings=(
            Spelling(
                "accumulator",
                ("adagrad",),
                lambda on: "adagrad" if on else "momentum",
                _accumulator,
            ),
        ),
        counters=COUNTERS,
        setting_keywords=("inputs", "targets", "placement"),
        model=Training,
        strategy=_strategy,
        adapt=lambda build: partial(Owners, build),
    ),
)
