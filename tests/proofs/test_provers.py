"""The provers must not prove what is false, above all where a false claim looks true."""

import math
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
import z3
from hypothesis import given
from hypothesis import strategies as st
from sympy import Abs, Max, Min, Piecewise, Rational, S, cbrt, sqrt, symbols

from proofs.outcome import Verdict
from proofs.provers import floats, laws
from proofs.provers.branches import every_path
from proofs.provers.floats import Claim, Z3Arithmetic, as_float, for_all
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.monomials import ExpansionArithmetic
from proofs.provers.solver import FLOATS, is_valid
from proofs.provers.symbols import run
from steplaw.bound.enclosure import EnclosureArithmetic
from steplaw.numbers import softfloat
from steplaw.numbers.formats import FLOAT16, FLOAT32, Format
from steplaw.numbers.profiles import CAFFE2, PLAIN, TORCH_FMA
from steplaw.numbers.rounded import RoundedArithmetic

x, y = symbols("x y")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (sqrt(x**2), x),
        (Abs(x * y), x * y),
        (Max(x, 0), x),
        (Max(x, -y), x),
        (Min(x, 100), x),
        (Max(y * Max(x, 1), 0), Max(x * y, y, 0)),
        (Piecewise((x, y > 0), (0, True)), x),
        (Piecewise((x, y > 0), (0, True)), Piecewise((x, y > -1), (0, True))),
        (Piecewise((x, (x > 0) & (y > 0)), (0, True)), Piecewise((x, x > 0), (0, True))),
    ],
)
def test_an_equation_that_fails_only_beyond_a_switch_is_refuted(left, right):
    assert equal([left], [right]).verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (Piecewise((x, y > Rational(1, 10**40)), (0, True)), Piecewise((x, y > 0), (0, True))),
        (sqrt(x + Rational(1, 10**40)), sqrt(x)),
        (1 / (sqrt(x) + y + Rational(1, 10**40)), 1 / (sqrt(x) + y)),
    ],
)
def test_a_false_equation_that_holds_at_the_sample_point_is_not_proved(left, right):
    assert equal([left], [right]).verdict is Verdict.UNDECIDED


def test_the_normal_form_refutes_what_is_too_small_for_a_sample():
    assert equal([x + 1 + Rational(1, 10**40)], [x + 1]).verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    ("left", "right", "given"),
    [
        (sqrt(x) / sqrt(y), sqrt(x / y), []),
        ((cbrt(x) + 1) ** 3, x + 3 * cbrt(x) ** 2 + 3 * cbrt(x) + 1, []),
        (Max(x * y, 0), x * y, [x > 0, y > 0]),
        (Max(y * Max(x, 1), x), Max(x * y, y, x), [y > 0]),
        (Min(x, y), -Max(-x, -y), []),
        (x * Piecewise((y, 2 * x > 1), (1, True)), Piecewise((x * y, x > S.Half), (x, True)), []),
    ],
)
def test_equations_with_roots_and_maxima(left, right, given):
    assert equal([left], [right], given).verdict is Verdict.PROVED
    assert equal([left], [right + y], given).verdict is Verdict.REFUTED


def test_a_side_that_is_never_defined_is_refuted():
    assert "undefined" in equal([x / S.Zero], [x]).detail


def test_hypotheses_that_nothing_meets_prove_nothing():
    def empty(inputs):
        p = inputs.cell("p")
        return Claim(p > 0, [p > 1, p < 1])

    assert equal([x], [x], [x > 1, x < 1]).verdict is Verdict.UNDECIDED
    assert holds(x > 0, [x > 1, x < 1]).verdict is Verdict.UNDECIDED
    assert for_all(FLOAT32, empty).verdict is Verdict.UNDECIDED


def test_an_inequality_must_be_defined_to_hold():
    assert holds(sqrt(x) + y**2 >= 0, [x >= 0]).verdict is Verdict.PROVED
    with pytest.raises(TypeError, match="non-real"):
        holds(sqrt(x) + y**2 >= 0)


def test_an_irrational_counterexample_is_replayed_exactly():
    assert holds(x < 0, [x**2 <= 2, x**2 >= 2]).detail == "at x=sqrt(2)"


@pytest.mark.parametrize("rule", [lambda ar, a: a if a else -a, lambda ar, a: a == a])
def test_a_rule_cannot_branch_on_a_symbol(rule):
    with pytest.raises(TypeError, match="a rule must not"):
        run(rule, x)


def test_every_path_is_taken_once():
    def decide(path):
        return "small" if path.branch(x < 1) else "middling" if path.branch(x < 2) else "large"

    assert sorted(every_path(decide), key=lambda each: each[1]) == [
        ([x >= 1, x >= 2], "large"),
        ([x >= 1, x < 2], "middling"),
        ([x < 1], "small"),
    ]


def doubling_never_lowers(inputs):
    ar = inputs.arithmetic(PLAIN)
    p = ar.cell(inputs.cell("p"))
    return Claim(inputs.term(p + p) >= inputs.term(p), [inputs.term(p) >= 0])


def test_a_counterexample_that_the_softfloat_denies_refutes_nothing(monkeypatch):
    assert for_all(FLOAT16, doubling_never_lowers).verdict is Verdict.PROVED
    monkeypatch.setitem(floats._OPERATIONS, softfloat.add, z3.fpSub)
    assert "soft-float does not reproduce" in for_all(FLOAT16, doubling_never_lowers).detail


def test_a_false_law_is_not_used(monkeypatch):
    monkeypatch.setitem(laws.LAWS, z3.Z3_OP_FPA_MUL, (z3.fpMul, lambda z, a, b: [z >= 0]))
    a, b = z3.FPs("a b", z3.FPSort(3, 3))
    assert not is_valid(FLOATS, laws.by_laws_alone(a * b >= 0))


def test_a_false_rewrite_is_not_used():
    def claim(inputs):
        p, q = (inputs.term(inputs.arithmetic(PLAIN).cell(inputs.cell(name))) for name in "pq")
        return Claim(p == q, rewrites=[p == q])

    assert for_all(FLOAT16, claim).verdict is Verdict.REFUTED


@given(st.sampled_from([PLAIN, TORCH_FMA, CAFFE2]), st.floats(), *[st.floats(width=32)] * 2)
def test_z3_and_the_softfloat_round_alike(profile, option, first, second):
    def results(ar):
        o, a, b = ar.scalar(option), ar.cell(first), ar.cell(second)
        mixed = ar.narrow(ar.wide(a) * o - b)
        return [ar.add_products(o, a, ar.one - o, b).value, ar.sqrt(a / b).value, mixed.value]

    modelled = [as_float(z3.simplify(each)) for each in results(Z3Arithmetic(FLOAT32, profile))]
    assert repr(modelled) == repr(results(RoundedArithmetic(FLOAT32, profile)))


SMALL = Format("small", precision=5, exponent_bits=4)
dyadics = st.builds(math.ldexp, st.integers(-7, 7), st.integers(-3, 2))


def subsets(items):
    return (each for size in range(1, len(items) + 1) for each in combinations(items, size))


@pytest.mark.parametrize(
    "ar", [ExpansionArithmetic(SMALL), EnclosureArithmetic(SMALL, tracks_grain=True)]
)
@given(st.lists(st.lists(dyadics, min_size=1, max_size=3), min_size=1, max_size=3))
@np.errstate(all="ignore")
def test_where_the_error_is_zero_every_partial_result_can_be_stored(ar, terms):
    products = [math.prod(map(ar.scalar, rest), start=ar.scalar(first)) for first, *rest in terms]
    found = sum(products[1:], products[0]).range()
    terms = [[Fraction(each) for each in term] for term in terms if all(term)]
    partial = [math.prod(part) for term in terms for part in subsets(term)]
    partial += [sum(map(math.prod, part)) for part in subsets(terms)]
    if found.error == 0:
        assert found.value == sum(map(math.prod, terms))
        assert all(softfloat.cast(SMALL, float(each)) == each for each in partial)


def test_an_expansion_is_exact_up_to_the_last_bit():
    ar = ExpansionArithmetic(SMALL)
    for first, second in product(range(1, 40, 2), (1, 2)):
        exact = (ar.scalar(first) + ar.scalar(second)).range().error == 0
        assert exact == (first + second <= 2**SMALL.precision)
