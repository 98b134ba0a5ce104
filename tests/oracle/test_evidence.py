"""A pass is evidence: no subject that stands still, goes backwards or is visibly off passes."""

import inspect
import json
import re
from itertools import product

import numpy as np
import pytest

import steplaw
from steplaw import fast
from steplaw.cases.plan import Plan
from steplaw.numbers.formats import FORMATS
from steplaw.rules import BUILT_IN
from tests.oracle.judging import ARITHMETIC, fails
from tests.pairs import in_turn
from tests.rules import fast_twin
from tests.subjects import adaptive, misses, subjects_in
from tests.subjects.blind import right


def with_moves_scaled(right, factor):
    class Scaled(right):
        def __new__(cls, params, *arguments, **options):
            scaled = super().__new__(cls)
            scaled.arrays = list({id(each): each for each in params}.values())
            return scaled

        __signature__ = inspect.signature(right)

        def step(self, *grads):
            before = [each.astype(np.longdouble) for each in self.arrays]
            super().step(*grads)
            for param, old in zip(self.arrays, before, strict=True):
                param[...] = (old + factor * (param.astype(np.longdouble) - old)).astype(float)

    return Scaled


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "dtype"), in_turn(BUILT_IN, FORMATS))
def test_no_empty_pass(rule, dtype):
    cases = "accuracy/realistic" if rule == "regression" else "accuracy/sharp"
    resolution = steplaw.check(rule, fast_twin(rule), dtype=dtype, case=cases, jobs=0).resolution
    for factor in (0, -1, 1 + 2 * resolution, 1 - 2 * resolution):
        assert fails(rule, with_moves_scaled(fast_twin(rule), factor), dtype, cases), factor


SELECTIONS = [check.id for check in Plan(BUILT_IN["sgd.tape"]).checks]


@pytest.mark.slow
@pytest.mark.parametrize(("check", "factor"), in_turn(SELECTIONS, [0, -1]))
def test_no_selection_passes_a_subject_that_stands_still_or_goes_backwards(check, factor):
    subject, how = with_moves_scaled(fast.TapeSGD, factor), {"search": 5, "shrink": False}
    try:
        report = steplaw.check("sgd.tape", subject, case=check, jobs=0, **how)
    except steplaw.CheckError as error:
        assert re.match("no verdict|no case that this subject can take|nothing could", str(error))
    else:
        assert not report


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "due"), [("bfloat16", 0.1), ("float16", 0.02)])
def test_the_resolution_of_adamw_holds_for_the_gradients_part_of_a_move(dtype, due):
    report = steplaw.check("adamw", misses.AdamW, dtype=dtype, case="accuracy")
    assert report.conforms and report.resolution <= due
    assert json.loads(report.to_json())["resolution"] == report.resolution
    assert str(report).splitlines()[-2].startswith("resolution: ")
    for by in (1 + 2 * report.resolution, 1 - 2 * report.resolution):
        assert fails("adamw", type("Off", (misses.AdamW,), {"by": by}), dtype, "accuracy")


class OvershootsAtTheDefaultBetas(misses.Overshoots):
    def __init__(self, params, lr):
        super().__init__(params, lr, weight_decay=0.01)


class RoundsBeta2(adaptive.AdamW):
    def second_moment(self, v, d):
        return self.square_average(v, d, float(self.format.type(self.betas[1])))


class RoundsThePowers(adaptive.AdamW):
    def corrections(self, t, state):
        return [1 - np.float64(self.format.type(beta**t)) for beta in self.betas]


class SkipsACorrectionNearOne(adaptive.AdamW):
    def corrections(self, t, state):
        first, second = super().corrections(t, state)
        return first, second if self.betas[1] < 0.995 else 1.0


@pytest.mark.parametrize(
    ("subject", "dtype"),
    [
        *product([misses.Climbs, OvershootsAtTheDefaultBetas], ["bfloat16", "float16"]),
        *product([SkipsACorrectionNearOne], ["bfloat16", "float16"]),
        *product([misses.Overshoots, RoundsBeta2, RoundsThePowers], ["bfloat16"]),
    ],
)
def test_half_formats_see_gross_faults_at_the_default_betas(subject, dtype):
    assert fails("adamw", subject, dtype, "accuracy/sharp")


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "dtype"), in_turn(subjects_in(right), ["bfloat16", "float16"]))
def test_every_way_of_rounding_and_storing_is_legal(subject, dtype):
    assert not fails(subject.rule, subject, dtype, (*ARITHMETIC, "precision"))


def test_cases_that_could_not_fail_are_counted_apart():
    report = steplaw.check("sgd.tape", fast.TapeSGD, case="behaviour/empty-tensors")
    assert report.not_judged == {"behaviour/empty-tensors": 1}
    assert "not judged: 1 case" in str(report)


@pytest.mark.slow
def test_options_that_leave_nothing_to_move_give_no_verdict():
    with pytest.raises(steplaw.CheckError, match=r"no verdict.*--with"):
        steplaw.check("sgd.tape", fast.TapeSGD, keywords={"lr": 0}, quick=True)
