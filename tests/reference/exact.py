"""Compares the code in `rules` with `spec` on numbers that do not round."""

from fractions import Fraction

import sympy
from hypothesis import strategies as st

from proofs.provers.symbols import as_written
from spec.principles import exact
from steplaw.numbers.arithmetic import Arithmetic
from tests.reference.families import FAMILIES, quantities

rationals = st.fractions(-100, 100, max_denominator=1000)
# Small enough for SymPy to take every square out of a root, which makes equal roots identical.
eighths = st.integers(1, 7).map(lambda n: Fraction(n, 8))
halves = st.integers(-9, 9).map(lambda n: Fraction(n, 2))


def enough(numbers):
    return st.lists(numbers, min_size=9, max_size=9)


class Radicals(Arithmetic):
    """Exact arithmetic in which an irrational root stays a root."""

    scalar = staticmethod(as_written)
    sqrt = staticmethod(sympy.sqrt)
    power = staticmethod(sympy.Pow)
    maximum = staticmethod(sympy.Max)

    def inverse_cbrt(self, x):
        return 1 / sympy.cbrt(x)

    def real_power(self, base, exponent):
        return as_written(base) ** exponent

    def select(self, test, if_positive, otherwise):
        return if_positive if test > 0 else otherwise


def followed(rule, ar, start, gradients, options):
    return list(FAMILIES[rule].follow(ar, lambda x: x, start, gradients, options))


def assert_equal(rule, ar, start, gradients, options):
    ours = followed(rule, ar, start, gradients, options)
    derived = FAMILIES[rule].spec(start, gradients, **options)
    found = [{key: exact(x) for key, x in quantities(point).items()} for point in ours]
    assert found == [quantities(point) for point in derived], options
