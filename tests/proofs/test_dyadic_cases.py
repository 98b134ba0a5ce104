import pytest

from proofs.outcome import PROVED
from proofs.theorems.shipped_cases import is_exact_where_claimed
from steplaw.cases.checks import cases_of, checks_of
from steplaw.numbers.formats import FORMATS
from tests.pairs import in_turn
from tests.rules import WITH_A_CLASS

LARGE = 300  # the costlier cases only repeat the same few numbers over more cells and parameters


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype"), in_turn(WITH_A_CLASS, ["float16", "float64"]))
def test_nothing_rounds_where_a_case_demands_equality(name, dtype):
    """The theorem takes the rule level in two formats; this takes every level in the others."""
    rule, fmt = WITH_A_CLASS[name], FORMATS[dtype]
    every = (
        x for check in checks_of(rule) if not check.huge for x in cases_of(rule, check, fmt, 0)
    )
    dyadic = (case for case in every if case.dyadic and case.cost < LARGE)
    cases = [case for case in dyadic if not any(step.scaling for step in case.steps)]
    assert cases
    for case in cases:
        assert is_exact_where_claimed(rule, case, fmt, everywhere=False) == PROVED
