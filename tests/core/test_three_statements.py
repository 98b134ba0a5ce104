"""SGD, both forms of STORM, and regression: the spec, the reference and the fast path agree."""

import math
from fractions import Fraction
from math import lcm

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy.solvers.diophantine.diophantine import sum_of_four_squares

from spec.principles import Point, exact
from spec.regression import prediction
from steplaw import fast, optim
from steplaw.numbers.exact import ExactArithmetic
from steplaw.numbers.formats import BFLOAT16, FLOAT32, FLOAT64, FORMATS
from tests.fast.pairs import assert_dense_steps_agree, assert_sparse_steps_agree
from tests.reference.bounded import accepted_combinations, check_drawn_run, outside_bound, precise
from tests.reference.exact import Radicals, assert_equal, eighths, enough, halves, rationals
from tests.reference.families import FAMILIES, filled, history, quantities
from tests.reference.running import OPTIMIZERS, Sparse, rate_name, run
from tests.regression.problems import everything, placements, problems

many = settings(max_examples=max(200, settings().max_examples))
every_rule = pytest.mark.parametrize("rule", ["sgd", "storm", "storm.caffe2", "regression"])
formats = st.sampled_from(list(FORMATS.values()))


def combinations(rule):
    return st.sampled_from(FAMILIES[rule].combinations())


# The reference equals SymPy's derivation on exact numbers.


@many
@given(
    combinations("sgd"), rationals, st.lists(rationals, min_size=2, max_size=5), enough(rationals)
)
def test_sgd_is_exact(combination, start, gradients, numbers):
    options = filled(combination, numbers, len(gradients))
    assert_equal("sgd", ExactArithmetic(), start, gradients, options)


def gradients_that_keep_a_cube(total, rises):
    """Four cells a step, whose squares take `total` from cube to cube (Lagrange's theorem)."""
    root = 2  # its cube is above any total that the tests start from
    for step, rise in enumerate(rises):
        root += rise
        gap, total = Fraction(root**3 - total), root**3
        scale = lcm(gap.denominator, 2)
        cells = sum_of_four_squares(int(gap * scale**2))
        yield [Fraction(n, scale) * (-1) ** (step + cell) for cell, n in enumerate(cells)]


four = st.lists(rationals, min_size=4, max_size=4)
rises = st.lists(eighths, min_size=2, max_size=4)


@many
@given(combinations("storm"), four, rises, st.lists(four, min_size=4, max_size=4), enough(eighths))
def test_storm_is_exact(combination, start, rises, previous, numbers):
    options = filled(combination, numbers, len(rises))
    options["w"] **= 3
    gradients = zip(gradients_that_keep_a_cube(options["w"], rises), previous, strict=False)
    assert_equal("storm", ExactArithmetic(), start, list(gradients), options)


@many
@given(
    combinations("storm.caffe2"),
    four,
    rises,
    st.none() | st.lists(st.integers(0, 3), min_size=7, max_size=7),
    enough(eighths),
)
def test_caffe2s_storm_is_exact_on_dense_and_sparse_steps(combination, start, rises, rows, numbers):
    options = filled(combination, numbers, len(rises))
    options["lr"] *= -1
    gradients = list(gradients_that_keep_a_cube(options["beta"] + options["grad_sq_init"], rises))
    if rows:
        gradients = [Sparse(rows[t : t + 4], each) for t, each in enumerate(gradients)]
    assert_equal("storm.caffe2", ExactArithmetic(), start, gradients, options)


three = st.lists(halves, min_size=3, max_size=3)


@many
@given(
    combinations("regression"),
    three,
    st.lists(st.tuples(three, halves), min_size=2, max_size=3),
    enough(eighths),
)
def test_regression_is_exact(combination, start, inputs_and_residuals, numbers):
    """Targets are chosen to leave a rational residual, whatever roots the weights hold."""
    options, rows, weights = filled(combination, numbers, steps=0), [], start
    steps = FAMILIES["regression"].follow(Radicals(), lambda x: x, start, rows, options)
    for inputs, residual in inputs_and_residuals:
        rows.append((inputs, prediction(weights, inputs) - exact(residual)))
        weights = next(steps).param
    assert_equal("regression", Radicals(), start, rows, options)


# On floats, it stays within the derived bound of that derivation.


@every_rule
@many
@given(st.data())
def test_on_finite_floats_from_the_least_to_the_largest(rule, data):
    check_drawn_run(rule, data)


SPECIAL = st.sampled_from([-0.0, math.nan, math.inf, 0.0, -math.inf])
SMALL = st.sampled_from([1.0, -0.5, 0.25, -1.5, 2.0])


@every_rule
@many
@given(st.data())
def test_on_zeros_infinities_and_nan(rule, data):
    """SymPy computes on the extended reals. They have one zero, and regrouping may turn an inf
    into NaN, so tests/reference/test_edges.py has those bits."""
    fmt = data.draw(st.sampled_from([FLOAT32, FLOAT64, BFLOAT16]))
    profile = data.draw(st.sampled_from(OPTIMIZERS[rule].profiles))
    combination = data.draw(st.sampled_from(accepted_combinations(rule)))
    options = filled(combination, [0.5, 0.25, 0.75], steps=2)
    rate = data.draw(st.sampled_from([-0.0, math.nan, math.inf, None]))
    options |= {} if rate is None else {rate_name(rule): rate}
    cells = data.draw(st.sampled_from([SMALL | SPECIAL, SMALL]))
    start, gradients = history(rule, lambda: data.draw(cells), None, steps=2)
    # An input that the rule does not read is multiplied by 0 in the spec, where it must be finite.
    if rule == "storm":
        gradients[0] = gradients[0][0], [1.0, 1.0]
    reads_param = rule != "sgd" or options["weight_decay"]
    found = run(rule, start, gradients, options, fmt, profile=profile.name)
    given_precisely = {name: precise(value) for name, value in options.items()}
    derived = FAMILIES[rule].spec(precise(start), precise(gradients), **given_precisely)
    is_all_finite = True
    for seen, right in zip(found, derived, strict=True):
        values = quantities(seen, like=right)
        for key, expected in quantities(right if reads_param else Point(right.param)).items():
            assert math.isfinite(values[key]) == bool(expected.is_finite), (key, expected)
            if math.isinf(values[key]) and expected.is_infinite and rate is None:
                assert values[key] == expected, key
            is_all_finite &= math.isfinite(values[key])
    if is_all_finite:
        assert not outside_bound(rule, start, gradients, options, fmt, profile)


# NumPy gives the bits of the reference, on special values too.


@pytest.mark.parametrize("name", ["SGD", "Storm", "Caffe2Storm"])
@many
@given(st.data(), formats)
def test_the_fast_path(name, data, fmt):
    profile = data.draw(st.sampled_from(getattr(optim, name).profiles))
    assert_dense_steps_agree(name, profile.name, fmt, data)


@many
@given(st.data(), formats, st.sampled_from(["caffe2", "plain"]))
def test_the_fast_path_on_sparse_rows(data, fmt, profile):
    assert_sparse_steps_agree(profile, fmt, data)


@many
@given(st.data(), problems())
def test_the_fast_path_of_regression_under_any_placement(data, problem):
    placed = placements(problem.start.size)
    whole = problem.trainer(optim)
    others = [problem.trainer(package, data.draw(placed)) for package in (optim, fast)]
    for _ in range(4):
        whole.step()
        for trainer in others:
            trainer.step()
            assert everything(trainer) == everything(whole)
