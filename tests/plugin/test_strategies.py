import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from steplaw import CheckError, fast
from steplaw.optim.reference import reference_class
from steplaw.rules import BUILT_IN
from steplaw.strategies import assert_conforms, cases, options, tensors
from tests.vectors import planted

FEW = settings(max_examples=5)
UNSHRUNK = settings(phases=[Phase.generate], max_examples=200)


class Plain:
    """Offers nothing but a rate."""

    def __init__(self, params, lr, scale=1):
        self.params, self.lr = params, lr * scale

    def step(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            if g is not None:
                p -= self.lr * g


@pytest.mark.parametrize("rule", [name for name in BUILT_IN if name != "regression"])
def test_options_are_keywords_that_the_reference_takes(rule):
    @FEW
    @given(options(rule))
    def test(keywords):
        assert (
            keywords.items()
            <= reference_class(BUILT_IN[rule])([[1.0]], **keywords).save()["options"][0].items()
        )

    test()


@given(tensors(3, np.float16))
def test_tensors_are_finite_unless_special(cells):
    assert cells.shape == (3,) and cells.dtype == np.float16 and np.isfinite(cells).all()


@pytest.mark.parametrize(
    ("strategy", "arguments"),
    [(options, ["sdg"]), (cases, ["sgd", "int8"]), (tensors, [1, "int8"])],
)
def test_a_wrong_name_is_refused_before_anything_is_drawn(strategy, arguments):
    with pytest.raises(CheckError, match="there is no"):
        strategy(*arguments)


@pytest.mark.parametrize(
    ("rule", "subject"),
    [("sgd", Plain), ("storm", fast.Storm), ("regression", fast.Regression), ("adam", fast.Adam)],
)
def test_right_subjects_conform(rule, subject):
    @FEW
    @given(cases(rule, "float64"))
    def test(case):
        assert_conforms(subject, case)

    test()


def test_a_failure_names_its_cause_and_its_case():
    @UNSHRUNK
    @given(cases("sgd.tape"))
    def test(case):
        assert_conforms(Plain, case, {"scale": 2})

    with pytest.raises(AssertionError, match=r"lr counts twice \(spec/.*\nstep 1, ") as raised:
        test()
    assert "<sgd.tape in float32: steps=" in "".join(raised.value.__notes__)


def test_a_subject_that_supports_nothing_does_not_pass():
    class Unfinished(Plain):
        def step(self, grads):
            raise NotImplementedError

    @settings(max_examples=1)
    @given(st.just(find(cases("sgd.tape"), bool, settings=UNSHRUNK)))
    def test(case):
        assert_conforms(Unfinished, case)

    with pytest.raises(Unsatisfiable):
        test()


@pytest.mark.slow
def test_hypothesis_shrinks_a_failure_to_one_step():
    drawn = []

    @settings(max_examples=200, report_multiple_bugs=False)
    @given(cases("sgd"))
    def test(case):
        drawn.append(case)
        assert_conforms(planted.SGD, case, {"fault": "first-step-dampened"})

    with pytest.raises(AssertionError, match="dampening is applied on the first step"):
        test()
    assert drawn[-1].steps == 1 and set(drawn[-1].shapes) == {(1,)}


@pytest.mark.slow
def test_a_legal_variation_is_no_failure():
    @settings(max_examples=300)
    @given(cases("adam", "float64"))
    def test(case):
        assert_conforms(planted.Adam, case, {"fault": "running-powers"})

    test()
