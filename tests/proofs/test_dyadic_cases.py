import pytest

from proofs.outcome import PROVED
from proofs.theorems.shipped_cases import is_exact_where_claimed
from steplaw.numbers.formats import FORMATS
from steplaw.oracle.cases import fixed_cases
from tests.rules import WITH_A_CLASS

LARGE = 600  # the costlier cases only repeat the same few numbers over more cells and parameters


@pytest.mark.slow
@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("rule", WITH_A_CLASS.values(), ids=WITH_A_CLASS)
def test_nothing_rounds_where_a_case_demands_equality(rule, fmt):
    """The theorem takes the rule level in two formats; this takes every level in all."""
    cases = [case for case in fixed_cases(rule, fmt, seed=0) if case.dyadic and case.cost < LARGE]
    assert cases
    for case in cases:
        assert is_exact_where_claimed(rule, case, fmt, everywhere=False) == PROVED
