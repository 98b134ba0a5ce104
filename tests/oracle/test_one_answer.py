"""`check`, `audit` and the vectors give one answer on the same step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import fast, strategies
from steplaw.auditing.transition import Setting, Transition
from steplaw.auditing.verdict import compare
from steplaw.bound.step import PARAM
from steplaw.cases.case import Case, Frame, Gradient, LaidOut, Step, Trace
from steplaw.judging.judge import judge
from steplaw.numbers.formats import FLOAT64, FORMATS
from steplaw.rules import BUILT_IN
from steplaw.rules.options import spell
from steplaw.vectors.encoding import encoded
from steplaw.vectors.selection import Vector
from tests.vectors.consumer import allows, floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # overflow is the point


def telling_values(expectation, p):
    """Those on both sides of each end of the bound, and the special ones."""
    finite = [
        end for end in expectation.split("|")[0].split("..") if end[-3:] not in ("inf", "nan")
    ]
    ends = floats(finite, p.dtype)
    beside = [np.nextafter(ends, np.array(to, p.dtype)) for to in (-np.inf, np.inf)]
    return np.concatenate([ends, *beside, p, np.array([np.nan, np.inf, -np.inf, 0], p.dtype)])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop"])
@given(data=st.data(), fmt=st.sampled_from(list(FORMATS.values())))
def test_one_answer(name, data, fmt):
    rule = BUILT_IN[getattr(fast, name).rule]
    options = rule.values_of(data.draw(strategies.options(rule)))
    options["lr"] = data.draw(st.sampled_from([options["lr"]] * 3 + [0.0, np.inf]))
    p, g = (data.draw(strategies.tensors(1, fmt.name, special=True)) for _ in range(2))
    case = Case(options, (LaidOut(p),), (Step((Gradient(g),)),), "accuracy/a/b")
    [[expectation]] = encoded(Vector.of(rule, case), [])["operations"][0]["expect"]
    keywords = spell(rule.upstream_spellings, options)
    setting = Setting(rule, getattr(fast, name), "plain", keywords, FLOAT64)
    for x in telling_values(expectation, p).reshape(-1, 1):
        in_check = not judge(rule, case, Trace([Frame([p]), Frame([x])])).failures
        step = Transition(setting, 0, g, 1.0, {PARAM: p}, {PARAM: x})
        in_audit = not compare(step, np.arange(1))[0].wrong[0]
        assert in_check == in_audit == allows(expectation, float(x[0]), p.dtype), x
