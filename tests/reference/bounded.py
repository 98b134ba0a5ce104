"""Compares `steplaw.optim` with `spec` on floats, under the derived error bound."""

import math
from functools import cache

import numpy as np
import sympy
from hypothesis import strategies as st

from steplaw.bound.half_enclosure import bound_for
from steplaw.numbers import softfloat
from steplaw.numbers.formats import FORMATS
from tests.numbers.mpfr import floats
from tests.reference.families import (
    BY_HISTORY,
    FAMILIES,
    TENSOR_SHAPES,
    dialects,
    filled,
    history,
    in_dialect,
    quantities,
)
from tests.reference.running import OPTIMIZERS, Sparse, options_at, run

DIGITS = 60  # the spec's own rounding is then 40 digits below any bound
# Where the bound spans a switch, it is centred between the sides, and the spec is on one of them.
WITH_A_SWITCH = ("lion", "lamb", "radam")


@cache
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


def outside_bound(rule, start, gradients, options, fmt, profile, spec_options=None, choices=None):
    """The steps and quantities at which the optimizer is too far from the spec."""
    family, ar = in_dialect(rule, choices), bound_for(fmt, flushes=profile.flushes_subnormals)
    found = run(rule, start, gradients, options, fmt, choices, profile=profile.name)
    spec_options = {name: precise(value) for name, value in (spec_options or options).items()}
    derived = family.spec(precise(start), precise(gradients), **spec_options)
    outside = []
    with np.errstate(all="ignore"):
        bounds = family.follow(ar, lambda x: ar.within(x.range()), start, gradients, options)
        for step, (seen, right, bound) in enumerate(zip(found, derived, bounds, strict=True), 1):
            values, enclosures = quantities(seen, like=right), quantities(bound)
            for key, expected in quantities(right).items():
                value, (centre, error, may_overflow) = values[key], enclosures[key].range()
                if not math.isfinite(value):
                    legal = may_overflow
                elif rule in WITH_A_SWITCH and error != math.inf:
                    ends = (precise(value), expected)
                    legal = all(float(abs(x - precise(float(centre)))) <= error for x in ends)
                else:
                    legal = float(abs(precise(value) - expected)) <= error
                if not legal:
                    outside.append((step, key, value, expected, error))
    return outside


sizes = st.builds(math.ldexp, st.floats(1, 2), st.integers(-12, 6))
ordinary = st.one_of(sizes, sizes.map(lambda size: -size), st.floats(-2, 2))


def check_drawn_run(rule, data):
    combination = data.draw(st.sampled_from(accepted_combinations(rule)))
    fmt = data.draw(st.sampled_from(list(FORMATS.values())))
    profile = data.draw(st.sampled_from(OPTIMIZERS[rule].profiles))
    steps = data.draw(st.integers(2, 5)) + (4 if rule == "radam" else 0)  # past its switch
    numbers = data.draw(st.lists(st.floats(1e-3, 0.999), min_size=10, max_size=10))
    rows = data.draw(st.none() | st.lists(st.integers(0, 2), min_size=5, max_size=6))
    values = data.draw(st.sampled_from([ordinary, ordinary | floats(fmt).filter(math.isfinite)]))
    shape, choices = (), None
    if rule in BY_HISTORY:
        shape = data.draw(st.sampled_from(TENSOR_SHAPES.get(rule, [()])))
        choices = data.draw(st.sampled_from(dialects(rule)))
    start, gradients = history(
        rule, lambda: softfloat.cast(fmt, data.draw(values)), rows, steps, shape
    )
    options = filled(combination, numbers, steps)
    assert not outside_bound(rule, start, gradients, options, fmt, profile, choices=choices)
