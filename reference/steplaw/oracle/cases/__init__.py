"""The cases that every rule gets, made from its definition alone."""

from collections.abc import Iterator
from dataclasses import replace

from steplaw.numbers.formats import Format
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.oracle.case import Case
from steplaw.oracle.cases import (
    accuracy,
    bits,
    edges,
    exact,
    groups,
    huge,
    quantized,
    random_rounding,
    reductions,
    scaling,
    search,
    sequences,
    small_moves,
    sparse,
    storage,
    warm_up,
)
from steplaw.oracle.cases.builder import Builder
from steplaw.oracle.cases.ranks import reshaped_for
from steplaw.oracle.check import Check
from steplaw.oracle.rule import CheckedRule
from steplaw.rules.rule import Rule
from steplaw.rules.trial import Needs


def checks_for(rule: Rule, needs: Needs) -> tuple[Check, ...]:
    return (
        *exact.CHECKS,
        *accuracy.CHECKS,
        *([accuracy.AUTOMATIC_CHECK] if any(o.automatic for o in rule.options) else ()),
        *(
            [reductions.CHECK]
            if needs.couples_cells and rule.takes_groups and not rule.takes_sparse
            else ()
        ),
        *([warm_up.OF_ACCURACY] if rule.warm_up else ()),
        *edges.CHECKS,
        *sequences.CHECKS,
        *([warm_up.OF_BEHAVIOUR] if rule.warm_up else ()),
        *(groups.CHECKS if rule.takes_groups else ()),
        *(() if rule.takes_two_gradients or rule.writes_gradients else scaling.CHECKS),
        *(each for each in storage.CHECKS if rule.takes_empty or each is not storage.OF_EMPTY),
        *(() if needs.shapes or rule.ranks else [huge.CHECK]),
        *([sparse.CHECK] if rule.takes_sparse else ()),
        search.CHECK,
        *small_moves.CHECKS,
        *random_rounding.CHECKS,
        quantized.CHECK,
        bits.CHECK,
    )


def cases_of(
    rule: CheckedRule,
    check: Check,
    fmt: Format,
    seed: int,
    search: int = 0,
    precision: Precision = UNDECLARED,
) -> Iterator[Case]:
    """They depend on no subject and on no other check, so an id always means the same case."""
    builder = Builder(rule, fmt, seed, check.id, search, precision)
    for number, case in enumerate(check.cases(builder) if check.applies(precision, fmt) else ()):
        named = replace(case, id=f"{check.id}/{case.id}")
        if rule.takes_empty or all(param.values.size for param in case.params):
            yield reshaped_for(rule, named, prefers_matrices=number % 2 == 0)


def fixed_cases(rule: CheckedRule, fmt: Format, seed: int = 0) -> Iterator[Case]:
    for check in rule.checks:
        if not check.huge:
            yield from cases_of(rule, check, fmt, seed)
