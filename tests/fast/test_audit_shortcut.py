"""The audit bounds only the cells that the fast path does not clear. That must lose no verdict."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import fast
from steplaw.auditing import clearing
from steplaw.auditing.transition import Setting, Transition
from steplaw.auditing.verdict import compare, judge
from steplaw.bound.step import PARAM
from steplaw.fast.rounding import converted
from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.rules import BUILT_IN
from steplaw.rules.lookup import rule_named
from tests.fast.runs import options_of, sources
from tests.pairs import in_turn

CELLS = 50
OTHERS = ["Adagrad", "Adam", "RMSprop", "Adamax", "NAdam", "Adadelta", "Lion", "RAdam", "KerasSGD"]
NAMES = ["SGD", "AdamW", *OTHERS, "OnnxMomentum"]
MIXED = in_turn(["AdamW", "SGD", "Adagrad", "Lion"], [BFLOAT16, FLOAT16, FLOAT32])


def transitions(rule, source, profile, options, formats=(None, None), precision=UNDECLARED):
    """Two steps for each evaluation that clears cells. `formats` are of gradient and state."""
    setting = Setting(rule, clearing.fast_class_of(rule), profile, options, FLOAT64, precision)
    p = source((CELLS,))
    grad_dtype, state_dtype = (dtype_of(fmt) if fmt else p.dtype for fmt in formats)
    like = {PARAM: p, **{name: np.empty(CELLS, state_dtype) for name in rule.cell_state}}
    for number in (0, -1):
        before = {PARAM: p}
        for steps in range(2):
            t = Transition(setting, steps, converted(source((CELLS,)), grad_dtype), 1, before, like)
            results = clearing._Stepper().step(t, clearing.evaluations_of(t)[number])
            yield replace(t, after=results)
            before = results


def is_refused(transition):
    return any(c.wrong.any() for c in compare(transition, np.arange(CELLS)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # overflow is part of the test
@pytest.mark.parametrize("name", NAMES)
@given(
    st.data(),
    st.sampled_from(list(FORMATS.values())).flatmap(sources),
    st.sampled_from(["plain", "torch-fma"]),
)
def test_the_bound_passes_whatever_the_shortcut_passes(name, data, source, profile):
    rule = BUILT_IN[getattr(fast, name).rule]
    choices = data.draw(st.sampled_from(list(rule.dialects()))) if data.draw(st.booleans()) else {}
    options = data.draw(options_of(name, edges=True))
    for transition in transitions(rule_named(rule.name, choices), source, profile, options):
        assert not is_refused(transition)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "fmt"), MIXED)
@given(st.data(), st.tuples(*[st.sampled_from([None, FLOAT32, BFLOAT16, FLOAT16])] * 2))
def test_so_it_does_in_mixed_formats_and_under_contracts(name, fmt, data, formats):
    updates = ["nearest", "compensated", *(["master", "stochastic"] if fmt.is_half else [])]
    words = {"compute": st.sampled_from(["float32", "float64"]), "update": st.sampled_from(updates)}
    words["state"] = st.just(formats[1] or fmt)
    precision = Precision.of(data.draw(st.fixed_dictionaries({}, optional=words)), [fmt])
    rule, options = BUILT_IN[getattr(fast, name).rule], data.draw(options_of(name))
    source = data.draw(sources(fmt))
    for transition in transitions(rule, source, "torch-fma", options, formats, precision):
        assert not is_refused(transition)


def two_steps(profile):
    rng, options = np.random.default_rng(0), {"lr": 0.1, "momentum": 0.9}
    return list(transitions(BUILT_IN["sgd"], lambda s: rng.random(s, np.float32), profile, options))


def test_other_bits_are_judged_by_the_bound():
    transition = two_steps("plain")[1]
    assert not list(judge(transition))
    p = transition.after[PARAM].copy()
    p[3], p[7] = np.nextafter(p[3], 9), p[7] + 1e-5
    comparison, _ = judge(replace(transition, after={**transition.after, PARAM: p}))
    assert comparison.cells.tolist() == [3, 7]
    assert (comparison.error > comparison.bound).tolist() == [False, True]


def test_a_second_evaluation_clears_its_own_bits_and_no_fault():
    plain = two_steps("torch-fma")[3]
    assert list(judge(plain))
    with mock.patch.object(clearing, "FEWEST_RETRIED", 1):
        assert not list(judge(plain))
        plain.after["momentum_buffer"][5] *= 1.00001
        assert next(judge(plain)).cells.tolist() == [5]
