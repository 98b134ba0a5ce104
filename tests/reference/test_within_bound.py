"""`steplaw.optim` stays within the derived error bound of `spec`, in every format and profile."""

import random

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import spec.adafactor
import spec.muon
from steplaw.numbers import softfloat
from steplaw.numbers.formats import FLOAT32, FLOAT64
from steplaw.numbers.profiles import PLAIN
from tests.reference.bounded import DIGITS, accepted_combinations, check_drawn_run, outside_bound
from tests.reference.families import (
    FAMILIES,
    filled,
    history,
)
from tests.reference.running import OPTIMIZERS, option_defaults, rate_name


@pytest.fixture(autouse=True, scope="module")
def roots_of_counts_are_precise_too():
    """SymPy would keep the root of a step or a side as it is, and the expressions would grow."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (spec.adafactor, spec.muon):
            patch.setattr(module, "sqrt", lambda x: sympy.sqrt(x).evalf(DIGITS))
        yield


@pytest.mark.slow
@pytest.mark.parametrize("rule", FAMILIES)
@given(data=st.data())
def test_drawn_runs(rule, data):
    check_drawn_run(rule, data)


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
