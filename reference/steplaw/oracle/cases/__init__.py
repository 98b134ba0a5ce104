"""The cases that every cell-wise rule gets, made from its options alone."""

from collections.abc import Iterator
from dataclasses import replace

from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case
from steplaw.oracle.cases import accuracy, bits, edges, exact, huge, search, sequences, storage
from steplaw.oracle.cases.builder import Builder
from steplaw.oracle.check import Check
from steplaw.oracle.rule import Rule

CELLWISE_CHECKS = (
    *exact.CHECKS,
    *accuracy.CHECKS,
    *edges.CHECKS,
    *sequences.CHECKS,
    *storage.CHECKS,
    huge.CHECK,
    search.CHECK,
    bits.CHECK,
)


def cases_of(rule: Rule, check: Check, fmt: Format, seed: int, search: int = 0) -> Iterator[Case]:
    """They depend on no subject and on no other check, so an id always means the same case."""
    for case in check.cases(Builder(rule, fmt, seed, check.id, search)):
        yield replace(case, id=f"{check.id}/{case.id}")


def fixed_cases(rule: Rule, fmt: Format, seed: int = 0) -> Iterator[Case]:
    for check in rule.checks:
        if not check.huge:
            yield from cases_of(rule, check, fmt, seed)
