"""The oracle's fixed cases, checked one by one without its error bound."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from proofs.outcome import PROVED, Outcome, refuted
from proofs.provers.monomials import ExpansionArithmetic
from proofs.theorem import Claims, by_enumeration
from steplaw.catalog import RULES
from steplaw.numbers.enclosure import Range
from steplaw.numbers.formats import BFLOAT16, FLOAT32, Format
from steplaw.oracle.case import Case
from steplaw.oracle.cases import cases_of
from steplaw.oracle.judging.model import Model, model_of
from steplaw.oracle.rule import CheckedRule


def _expectations(model: Model) -> Iterator[Range]:
    yield from model.params
    yield from (known for state in model.state for known in state.values())
    yield from model.grads_left.values()


@np.errstate(all="ignore")
def is_exact_where_claimed(rule: CheckedRule, case: Case, fmt: Format, everywhere: bool) -> Outcome:
    """That nothing can round in `fmt` in the cells whose error is 0, or `everywhere`."""
    oracle = model_of(rule, case)
    expanded: Any = model_of(rule, case)
    storing = copy(expanded.storing[0])
    storing.fmt = fmt
    expanded.ar = storing.ar = ExpansionArithmetic(fmt)
    expanded.storing = [storing] * len(case.params)
    expanded.set_options([case.options])
    for number, operation in enumerate(case.operations, 1):
        oracle.follow(operation)
        expanded.follow(operation)
        for claimed, found in zip(_expectations(oracle), _expectations(expanded), strict=True):
            demanded = claimed.error == 0
            confirmed = demanded & (found.error == 0) & (found.value == claimed.value)
            if not (confirmed | ~(demanded | everywhere)).all():
                return refuted(f"{rule.name}, {case.fmt.name}, {case.id}, operation {number}")
    return PROVED


@by_enumeration(
    "oracle",
    control="the cases are said to be exact in half the precision",
    is_long=True,
    judged_in=lambda fmt: replace(fmt, precision=fmt.precision // 2),
)
def rule_level_cases_cannot_round(
    judged_in: Callable[[Format], Format] = lambda fmt: fmt,
) -> Claims:
    """In every rule-level case of the default seed, for every rule with a class, in float32 and
    bfloat16: wherever the oracle demands equality, it demands the exact result, and every partial
    product and partial sum of the multiplied-out step can be stored. For SGD and its dialects, that
    is every cell. A maximum or a selection counts as the operand that wins in float64: that no
    rounding changes the winner is left to the error bound."""
    for fmt, rule in product((FLOAT32, BFLOAT16), RULES.values()):
        for check in rule.checks if rule.class_name else ():
            for case in cases_of(rule, check, fmt, 0) if check.level.is_baseline else ():
                yield is_exact_where_claimed(
                    rule, case, judged_in(fmt), rule.name.startswith("sgd")
                )
