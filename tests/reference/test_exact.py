"""The code in `rules` equals `spec` exactly, on rationals, under every combination of options."""

import random
from fractions import Fraction
from functools import partial
from inspect import Parameter, signature
from math import lcm, prod

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy.solvers.diophantine.diophantine import sum_of_four_squares

import spec.adam
from proofs.provers.symbols import as_written
from spec import storm_caffe2
from spec.histories import Written
from spec.principles import exact
from spec.regression import prediction
from steplaw.numbers.arithmetic import Arithmetic
from steplaw.numbers.exact import ExactArithmetic
from tests.depth import one_in
from tests.reference.families import (
    BY_HISTORY,
    CELLWISE,
    FAMILIES,
    TENSOR_SHAPES,
    dialects,
    filled,
    history,
    in_dialect,
    quantities,
)
from tests.reference.running import OPTIMIZERS, Sparse, option_defaults, rate_name

WITH_ROOTS = ["adam", "adamw", "adagrad", "rmsprop"]

# Each example runs every combination of options, and an identity needs few points to fail.
few = settings(max_examples=settings().max_examples // 3)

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


@pytest.mark.parametrize("rule", [rule for rule in CELLWISE if rule.startswith("sgd")])
@few
@given(rationals, st.lists(rationals, min_size=2, max_size=5), enough(rationals))
def test_sgd_and_its_dialects(rule, start, gradients, numbers):
    for combination in FAMILIES[rule].combinations():
        options = filled(combination, numbers, len(gradients))
        assert_equal(rule, ExactArithmetic(), start, gradients, options)


def assert_equal_with_roots(rule, combination, start, slopes, numbers):
    """Gradients are chosen to cancel the decay term, so that what goes under a root is rational."""
    options = filled(combination, numbers, len(slopes))
    decay = 0 if rule == "adamw" else exact(options["weight_decay"])
    gradients, param = [], exact(start)
    steps = FAMILIES[rule].follow(Radicals(), lambda x: x, start, gradients, options)
    for slope in slopes:
        gradients.append((exact(slope) - decay * param) * (-1 if options["maximize"] else 1))
        param = next(steps).param
    assert_equal(rule, Radicals(), start, gradients, options)


@pytest.mark.parametrize("rule", WITH_ROOTS)
@few
@given(halves, st.lists(halves, min_size=2, max_size=4), enough(eighths))
def test_rules_with_a_square_root(rule, start, slopes, numbers):
    for combination in FAMILIES[rule].combinations():
        assert_equal_with_roots(rule, combination, start, slopes, numbers)


# Whole exponents keep powers rational, and this beta2 takes RAdam past its switch.
RATIONAL_POWERS = {"nadam": {"momentum_decay": 1}, "adafactor": {"beta2_decay": -1}}
LATE_SWITCH = {"betas": (Fraction(1, 2), Fraction(7, 8))}


def of_rational_length(numbers):
    """One cell more than there are numbers, by Euclid's formula."""
    return np.array([*(2 * x for x in numbers), sum(x**2 for x in numbers) - 1])


def assert_equal_when_written(rule, choices, combination, numbers, cell, shape, steps):
    """The parameter is written before each step, so that roots do not nest ever deeper."""
    options = filled(combination, numbers, steps) | RATIONAL_POWERS.get(rule, {})
    options |= LATE_SWITCH if steps > 5 else {}
    (_, params), (_, gradients) = (history(rule, cell, None, steps, shape) for _ in "pg")
    if rule == "muon":  # a root in its norm would be raised to the 25th power
        pattern = of_rational_length([cell() for _ in range(prod(shape) - 1)]).reshape(shape)
        params, gradients = ([pattern * cell() for _ in range(steps)] for _ in "pg")
    family, start = in_dialect(rule, choices), Written(params)
    ours = family.follow(Radicals(), lambda x: x, start, gradients, options)
    for found, derived in zip(ours, family.spec(start, gradients, **options), strict=True):
        found, derived = quantities(found), quantities(derived)
        assert found.keys() == derived.keys()
        assert {sympy.expand(found[key] - derived[key]) for key in found} == {0}, (choices, options)


@pytest.mark.slow
@pytest.mark.parametrize("rule", BY_HISTORY)
@few
@given(enough(eighths), st.data())
def test_rules_whose_spec_is_a_function_of_the_history(rule, numbers, data):
    choices = data.draw(st.sampled_from(dialects(rule)))
    combination = data.draw(st.sampled_from(FAMILIES[rule].combinations()))
    shape = data.draw(st.sampled_from(TENSOR_SHAPES.get(rule, [()])))
    steps = data.draw(st.sampled_from([2, 3, 7] if rule == "radam" else [2, 3]))
    cell = partial(data.draw, halves)
    assert_equal_when_written(rule, choices, combination, numbers, cell, shape, steps)


@pytest.mark.parametrize(
    ("rule", "choices"),
    one_in(16, [(rule, each) for rule in BY_HISTORY for each in dialects(rule)]),
)
def test_every_combination_of_their_choices(rule, choices):
    """With each option on that a choice may need."""
    stream = random.Random(str(choices))
    numbers = [Fraction(stream.randint(1, 7), 8) for _ in range(9)]
    combination = FAMILIES[rule].combinations()[-1]
    combination |= {"adjust_lr_fn": None} if rule == "muon" else {}
    combination |= {"decoupled_weight_decay": False} if rule in ("nadam", "radam") else {}
    shape, steps = stream.choice(TENSOR_SHAPES.get(rule, [()])), 7 if rule == "radam" else 3
    cell = partial(stream.choice, [Fraction(n, 2) for n in range(-9, 10)])
    assert_equal_when_written(rule, choices, combination, numbers, cell, shape, steps)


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


@few
@given(four, rises, st.lists(four, min_size=4, max_size=4), enough(eighths))
def test_storm(start, rises, previous, numbers):
    for combination in FAMILIES["storm"].combinations():
        options = filled(combination, numbers, len(rises))
        options["w"] **= 3
        gradients = zip(gradients_that_keep_a_cube(options["w"], rises), previous, strict=False)
        assert_equal("storm", ExactArithmetic(), start, list(gradients), options)


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@few
@given(four, rises, st.lists(st.integers(0, 3), min_size=7, max_size=7), enough(eighths))
def test_caffe2_storm(sparse, start, rises, rows, numbers):
    for combination in FAMILIES["storm.caffe2"].combinations():
        options = filled(combination, numbers, len(rises))
        options["lr"] *= -1
        total = options["beta"] + options["grad_sq_init"]
        gradients = list(gradients_that_keep_a_cube(total, rises))
        if sparse:
            gradients = [Sparse(rows[t : t + 4], each) for t, each in enumerate(gradients)]
        assert_equal("storm.caffe2", ExactArithmetic(), start, gradients, options)


three = st.lists(halves, min_size=3, max_size=3)


@few
@given(three, st.lists(st.tuples(three, halves), min_size=2, max_size=4), enough(eighths))
def test_regression(start, inputs_and_residuals, numbers):
    """Targets are chosen to leave a rational residual, whatever roots the weights hold."""
    for combination in FAMILIES["regression"].combinations():
        options = filled(combination, numbers, steps=0)
        rows, weights = [], start
        steps = FAMILIES["regression"].follow(Radicals(), lambda x: x, start, rows, options)
        for inputs, residual in inputs_and_residuals:
            rows.append((inputs, prediction(weights, inputs) - exact(residual)))
            weights = next(steps).param
        assert_equal("regression", Radicals(), start, rows, options)


def as_floats(default):
    """None stands for an option that is off, or for one that is left open."""
    if isinstance(default, tuple):
        return tuple(map(as_floats, default))
    return (
        default if isinstance(default, str) or default is Parameter.empty else float(default or 0)
    )


@pytest.mark.parametrize("rule", FAMILIES)
def test_no_option_is_left_out_and_defaults_agree(rule):
    defaults = option_defaults(rule)
    assert FAMILIES[rule].choices.keys() == defaults.keys()
    special = {"storm.caffe2": storm_caffe2.trajectory, "adamw": spec.adam.adamw_trajectory}
    trajectory = special.get(rule, FAMILIES[rule].spec)
    for name in defaults.keys() - {rate_name(rule)}:
        ours, derived = defaults[name], signature(trajectory).parameters[name].default
        assert as_floats(ours) == as_floats(derived), name


def test_every_optimizer_has_a_spec():
    assert FAMILIES.keys() == OPTIMIZERS.keys()
