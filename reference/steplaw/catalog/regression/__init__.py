"""Partitioned coordinate regression.

The engine sees one parameter, all weights in the order of the coordinates, and steps that carry
no gradient. The rows and the placement are the case's setting.
"""

from dataclasses import replace
from functools import partial

from steplaw.catalog import common
from steplaw.catalog.regression.cases import CHECKS
from steplaw.catalog.regression.faults import FAULTS
from steplaw.catalog.regression.model import Training
from steplaw.catalog.regression.owners import Owners
from steplaw.numbers.formats import Format
from steplaw.optim.regression import Regression
from steplaw.oracle.rule import CheckedRule, update_of
from steplaw.rules import regression


def _strategy(rule: CheckedRule, fmt: Format) -> object:
    from steplaw.catalog.regression.strategies import cases

    return cases(rule, fmt)


_EPS = replace(common.eps_underflow(update_of(regression.descend)), clause="accumulators")
KNOWN: dict[str, dict[str, object]] = {
    "regression": {
        "reference": Regression,
        "checks": CHECKS,
        "faults": (*FAULTS, _EPS),
        "setting_keywords": ("inputs", "targets", "placement"),
        "model": Training,
        "strategy": _strategy,
        "adapt": lambda build: partial(Owners, build),
    }
}
