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
from steplaw.bound.enclosure import Range
from steplaw.cases.case import Case
from steplaw.cases.checks import cases_of, checks_of
from steplaw.cases.following import advance
from steplaw.cases.position import Position
from steplaw.numbers.formats import BFLOAT16, FLOAT32, Format
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule


def _expectations(position: Position) -> Iterator[Range]:
    for param in position.params:
        yield from (param.cells, *param.state.values())
    yield from (bounds.grad for bounds in position.stepped.values() if bounds.grad)


@np.errstate(all="ignore")
def is_exact_where_claimed(rule: Rule, case: Case, fmt: Format, everywhere: bool) -> Outcome:
    """That nothing can round in `fmt` in the cells whose error is 0, or `everywhere`."""
    oracle = Position.at_start(rule, case)
    contract: Any = copy(oracle.params[0].contract)
    contract.fmt, contract.ar = fmt, ExpansionArithmetic(fmt)
    expanded = oracle._replace(params=tuple(x._replace(contract=contract) for x in oracle.params))
    for number, operation in enumerate(case.operations, 1):
        oracle, expanded = advance(oracle, operation), advance(expanded, operation)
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
    with_classes = [rule for rule in BUILT_IN.values() if rule.class_name]
    for fmt, rule in product((FLOAT32, BFLOAT16), with_classes):
        for check in (each for each in checks_of(rule) if each.level.is_baseline):
            for case in cases_of(rule, check, fmt, 0):
                yield is_exact_where_claimed(
                    rule, case, judged_in(fmt), rule.name.startswith("sgd")
                )
