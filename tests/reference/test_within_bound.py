"""`steplaw.optim` stays within the derived error bound of `spec`, in every format and profile."""

import math
import random

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import spec.adafactor
import spec.muon
from steplaw.numbers import softfloat
from steplaw.numbers.formats import FLOAT32, FLOAT64, FORMATS
from steplaw.numbers.half_enclosure import bound_for
from steplaw.numbers.profiles import PLAIN
from tests.depth import one_in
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
from tests.reference.running import OPTIMIZERS, Sparse, option_defaults, options_at, rate_name, run

DIGITS = 60  # the spec's own rounding is then 40 digits below any bound
# Where the bound spans a switch, it is centred between the sides, and the spec is on one of them.
WITH_A_SWITCH = ("lion", "lamb", "radam")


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


@pytest.fixture(autouse=True, scope="module")
def roots_of_counts_are_precise_too():
    """SymPy would keep the root of a step or a side as it is, and the expressions would grow."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (spec.adafactor, spec.muon):
            patch.setattr(module, "sqrt", lambda x: sympy.sqrt(x).evalf(DIGITS))
        yield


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


def check_drawn_run(rule, combination, data):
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


@pytest.mark.slow
@pytest.mark.parametrize("rule", FAMILIES)
def test_drawn_runs(rule):
    """A spec that is a function of the history takes longer, and so has fewer runs."""

    @settings(max_examples=settings().max_examples // (4 if rule in BY_HISTORY else 1))
    @given(st.sampled_from(accepted_combinations(rule)), st.data())
    def check(combination, data):
        check_drawn_run(rule, combination, data)

    check()


def each_combination(rules):
    return [(rule, each) for rule in rules for each in accepted_combinations(rule)]


@pytest.mark.parametrize(
    ("rule", "combination"),
    [
        *one_in(12, each_combination(rule for rule in FAMILIES if rule not in BY_HISTORY)),
        *one_in(20, each_combination(BY_HISTORY)),
    ],
)
@given(data=st.data())
def test_drawn_runs_of_each_combination(rule, combination, data):
    check_drawn_run(rule, combination, data)


@pytest.mark.slow
@pytest.mark.parametrize("rule", FAMILIES)
def test_each_combination_meets_a_bound_that_a_slightly_wrong_rate_breaks(rule):
    stream, rate = random.Random(rule), rate_name(rule)
    choices = {"iteration": "input"} if rule == "muon" else None  # bfloat16 would hide that rate

    def cell():
        return softfloat.cast(FLOAT32, stream.choice([-1, 1]) * stream.uniform(0.5, 2))

    for combination in accepted_combinations(rule):
        options = filled(combination, iter(lambda: stream.uniform(0.25, 0.75), None), steps=3)
        for profile in OPTIMIZERS[rule].profiles:
            case = (rule, *history(rule, cell, None, steps=3), options, FLOAT32, profile)
            assert not outside_bound(*case, choices=choices), options
        wrong = options | {rate: np.multiply(options[rate], 1 + 2**-10).tolist()}
        assert outside_bound(*case, spec_options=wrong, choices=choices), options


@pytest.mark.parametrize("eps", ["before-correction", "outside"])
def test_radam_meets_a_bound_past_its_switch_that_a_slightly_wrong_eps_breaks(eps):
    options = {"lr": 0.5, "betas": (0.9, 0.99), "eps": 0.5}
    case = "radam", 1.0, [1.0, -0.5, 2.0, 0.25] * 3, options, FLOAT64, PLAIN
    assert not outside_bound(*case, choices={"eps": eps})
    wrong = outside_bound(*case, options | {"eps": 0.5 + 2**-20}, {"eps": eps})
    assert [step for step, *_ in wrong] == list(range(6, 13))


@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_muon_in_bfloat16_meets_a_bound_that_a_missing_iteration_breaks(shape):
    """The bound grows with each iteration, so there are two, on a gradient that is diagonal."""
    gradient = (np.eye(*shape) * [4, 0.25, 0][: shape[1]]).tolist()
    options = option_defaults("muon") | {"lr": 1.0, "ns_steps": 2}
    case = "muon", np.zeros(shape).tolist(), [gradient], options, FLOAT32, PLAIN
    assert not outside_bound(*case)
    assert outside_bound(*case, spec_options=options | {"ns_steps": 1})
