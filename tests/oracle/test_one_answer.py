"""`check`, `audit` and the vectors give one answer on the same step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import fast
from steplaw.auditing.verdict import PARAM, Setting, Transition, compare
from steplaw.catalog import RULES
from steplaw.numbers.formats import FLOAT64, FORMATS
from steplaw.oracle.case import Case, Frame, Gradient, Step, Tensor, Trace
from steplaw.oracle.cases import strategies
from steplaw.oracle.judging.allowed import Answer
from steplaw.oracle.judging.judge import judge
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
    rule = RULES[getattr(fast, name).rule]
    options = data.draw(strategies.options(rule, fmt))
    options["lr"] = data.draw(st.sampled_from([options["lr"]] * 3 + [0.0, np.inf]))
    p, g = (data.draw(strategies.tensors(fmt, (1,), special=True)) for _ in range(2))
    case = Case(options, (Tensor(p),), (Step((Gradient(g),)),), "accuracy/a/b")
    [[expectation]] = encoded(Vector.of(rule, case), [])["operations"][0]["expect"]
    keywords = spell(rule.upstream_spellings, options)
    setting = Setting(rule, getattr(fast, name), "plain", keywords, FLOAT64)
    for x in telling_values(expectation, p).reshape(-1, 1):
        in_check = not judge(rule, case, Trace([Frame([p]), Frame([x])])).failures
        step = Transition(setting, 0, g, 1.0, {PARAM: p}, {PARAM: x})
        in_audit = compare(step, np.arange(1))[0].answers[0] != Answer.NOT_ALLOWED
        assert in_check == in_audit == allows(expectation, float(x[0]), p.dtype), x
