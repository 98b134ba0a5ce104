"""The audit bounds only the cells that differ from the fast path. That must lose no verdict."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import fast
from steplaw.auditing.verdict import PARAM, Setting, Transition, compare, judge
from steplaw.catalog import RULES
from steplaw.numbers.formats import FLOAT64, FORMATS
from tests.fast.runs import options_of, sources

CELLS = 50


def transitions(name, source, profile, options):
    fast_class, p = getattr(fast, name), source((CELLS,))
    setting = Setting(RULES[fast_class.rule], fast_class, profile, options, FLOAT64)
    optimizer = fast_class([p], profile=profile, **options)
    for steps in range(2):
        grad, before = source((CELLS,)), {PARAM: p.copy(), **optimizer.save()["state"][0]}
        optimizer.step([grad])
        after = {PARAM: p.copy(), **optimizer.save()["state"][0]}
        yield Transition(setting, steps, grad, 1.0, before, after)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop"])
@given(
    st.data(),
    st.sampled_from(list(FORMATS.values())).flatmap(sources),
    st.sampled_from(["plain", "torch-fma"]),
)
def test_the_bound_passes_whatever_the_shortcut_passes(name, data, source, profile):
    for transition in transitions(name, source, profile, data.draw(options_of(name, edges=True))):
        assert not list(judge(transition))
        for comparison in compare(transition, np.arange(CELLS)):
            assert not (comparison.error > comparison.bound).any(), comparison.quantity


def test_other_bits_are_judged_by_the_bound():
    rng = np.random.default_rng(0)
    options = {"lr": 0.1, "momentum": 0.9}
    _, transition = transitions("SGD", lambda s: rng.random(s, np.float32), "plain", options)
    p = transition.after[PARAM].copy()
    p[3], p[7] = np.nextafter(p[3], 9), p[7] + 1e-5
    comparison, _ = judge(replace(transition, after={**transition.after, PARAM: p}))
    assert comparison.cells.tolist() == [3, 7]
    assert (comparison.error > comparison.bound).tolist() == [False, True]
