"""The code in `rules` equals `spec` exactly, on rationals. tests/core has the core rules."""

import random
from fractions import Fraction
from functools import partial
from inspect import Parameter, signature
from math import prod

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import spec.adam
from spec import storm_caffe2
from spec.histories import Written
from spec.principles import exact
from steplaw.numbers.exact import ExactArithmetic
from tests.pairs import pairwise
from tests.reference.exact import Radicals, assert_equal, eighths, enough, halves, rationals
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
from tests.reference.running import OPTIMIZERS, option_defaults, rate_name

WITH_ROOTS = ["adam", "adamw", "adagrad", "rmsprop"]

# Each example runs every combination of options, and an identity needs few points to fail.
few = settings(max_examples=settings().max_examples // 3)


@pytest.mark.parametrize("rule", [rule for rule in CELLWISE if rule.startswith("sgd.")])
@few
@given(rationals, st.lists(rationals, min_size=2, max_size=5), enough(rationals))
def test_what_upstreams_call_sgd(rule, start, gradients, numbers):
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "choices"), [(rule, each) for rule in BY_HISTORY for each in pairwise(dialects(rule))]
)
def test_every_pair_of_their_choices(rule, choices):
    """With each option on that a choice may need. The proofs take every combination."""
    stream = random.Random(str(choices))
    numbers = [Fraction(stream.randint(1, 7), 8) for _ in range(9)]
    combination = FAMILIES[rule].combinations()[-1]
    combination |= {"adjust_lr_fn": None} if rule == "muon" else {}
    combination |= {"decoupled_weight_decay": False} if rule in ("nadam", "radam") else {}
    shape, steps = stream.choice(TENSOR_SHAPES.get(rule, [()])), 7 if rule == "radam" else 3
    cell = partial(stream.choice, [Fraction(n, 2) for n in range(-9, 10)])
    assert_equal_when_written(rule, choices, combination, numbers, cell, shape, steps)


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
