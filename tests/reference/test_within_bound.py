"""`steplaw.optim` stays within the derived error bound of `spec`, in every format and profile."""

import math
import random

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from steplaw.numbers import softfloat
from steplaw.numbers.formats import FLOAT32, FORMATS
from steplaw.numbers.half_enclosure import bound_for
from tests.numbers.mpfr import floats
from tests.reference.families import FAMILIES, filled, history, quantities
from tests.reference.running import OPTIMIZERS, Sparse, options_at, rate_name, run

DIGITS = 60  # the spec's own rounding is then 40 digits below any bound


def accepted_combinations(rule):
    def accepted(combination):
        try:
            OPTIMIZERS[rule].check_options(options_at(filled(combination, [0.5] * 9, 1), 0))
        except ValueError:
            return False
        return True

    return list(filter(accepted, FAMILIES[rule].combinations()))


def precise(value):
    """The same nest of values, with floats that SymPy computes on in many digits."""
    if isinstance(value, Sparse):
        return Sparse(value.rows, precise(value.values))
    if isinstance(value, list | tuple):
        return type(value)(map(precise, value))
    return sympy.Float(value, DIGITS) if isinstance(value, float) and value else value


def outside_bound(rule, start, gradients, options, fmt, profile, spec_options=None):
    """The steps and quantities at which the optimizer is too far from the spec."""
    family, ar = FAMILIES[rule], bound_for(fmt, flushes=profile.flushes_subnormals)
    found = run(rule, start, gradients, options, fmt, profile=profile.name)
    spec_options = {name: precise(value) for name, value in (spec_options or options).items()}
    derived = family.spec(precise(start), precise(gradients), **spec_options)
    outside = []
    with np.errstate(all="ignore"):
        bounds = family.follow(ar, lambda x: ar.within(x.range()), start, gradients, options)
        for step, (seen, right, bound) in enumerate(zip(found, derived, bounds, strict=True), 1):
            values, enclosures = quantities(seen, like=right), quantities(bound)
            for key, expected in quantities(right).items():
                value, (_, error, may_overflow) = values[key], enclosures[key].range()
                if math.isfinite(value):
                    legal = float(abs(precise(value) - expected)) <= error
                else:
                    legal = may_overflow
                if not legal:
                    outside.append((step, key, value, expected, error))
    return outside


sizes = st.builds(math.ldexp, st.floats(1, 2), st.integers(-12, 6))
ordinary = st.one_of(sizes, sizes.map(lambda size: -size), st.floats(-2, 2))


def check_drawn_run(rule, combination, data):
    fmt = data.draw(st.sampled_from(list(FORMATS.values())))
    profile = data.draw(st.sampled_from(OPTIMIZERS[rule].profiles))
    steps = data.draw(st.integers(2, 5))
    numbers = data.draw(st.lists(st.floats(1e-3, 0.999), min_size=10, max_size=10))
    rows = data.draw(st.none() | st.lists(st.integers(0, 2), min_size=5, max_size=6))
    values = data.draw(st.sampled_from([ordinary, ordinary | floats(fmt).filter(math.isfinite)]))
    start, gradients = history(rule, lambda: softfloat.cast(fmt, data.draw(values)), rows, steps)
    options = filled(combination, numbers, steps)
    assert not outside_bound(rule, start, gradients, options, fmt, profile)


@pytest.mark.parametrize("rule", FAMILIES)
@given(data=st.data())
def test_drawn_runs(rule, data):
    check_drawn_run(rule, data.draw(st.sampled_from(accepted_combinations(rule))), data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "combination"), [(rule, c) for rule in FAMILIES for c in accepted_combinations(rule)]
)
@given(data=st.data())
def test_drawn_runs_of_each_combination(rule, combination, data):
    check_drawn_run(rule, combination, data)


@pytest.mark.parametrize("rule", FAMILIES)
def test_each_combination_meets_a_bound_that_a_slightly_wrong_rate_breaks(rule):
    stream, rate = random.Random(rule), rate_name(rule)

    def cell():
        return softfloat.cast(FLOAT32, stream.choice([-1, 1]) * stream.uniform(0.5, 2))

    for combination in accepted_combinations(rule):
        options = filled(combination, iter(lambda: stream.uniform(0.25, 0.75), None), steps=3)
        for profile in OPTIMIZERS[rule].profiles:
            case = (rule, *history(rule, cell, None, steps=3), options, FLOAT32, profile)
            assert not outside_bound(*case), options
        wrong = options | {rate: np.multiply(options[rate], 1 + 2**-10).tolist()}
        assert outside_bound(*case, spec_options=wrong), options
