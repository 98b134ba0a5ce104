"""A pass is evidence: no subject that stands still, goes backwards or is visibly off passes."""

import inspect
import json
from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import steplaw
from steplaw import fast
from steplaw.catalog import RULES
from steplaw.numbers.formats import FORMATS
from steplaw.oracle.plan import Plan
from tests.depth import one_in
from tests.oracle.judging import fails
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


SAMPLE = [("adamw.keras", "bfloat16"), ("sgd.tape", "float64")]
EVERY = [(rule, dtype) for rule in RULES for dtype in FORMATS]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "dtype"), [*SAMPLE, *one_in(15, (each for each in EVERY if each not in SAMPLE))]
)
def test_no_empty_pass(rule, dtype):
    # The rule and accuracy levels set the resolution. A named dialect shares its code with a rule.
    cases = "[ar]*" if RULES[rule].class_name else "accuracy/sharp"
    resolution = steplaw.check(
        rule, fast_twin(rule), dtype=dtype, quick=True, case=cases
    ).resolution
    for factor in (0, -1, 1 + 2 * resolution, 1 - 2 * resolution):
        assert fails(rule, with_moves_scaled(fast_twin(rule), factor), dtype, cases), factor


SELECTIONS = [check.id for check in Plan(RULES["sgd.tape"]).checks]


@pytest.mark.parametrize(("check", "factor"), one_in(10, product(SELECTIONS, [0, -1])))
def test_no_selection_passes_a_subject_that_stands_still_or_goes_backwards(check, factor):
    subject = with_moves_scaled(fast.TapeSGD, factor)
    with suppress(steplaw.CheckError):
        assert not steplaw.check("sgd.tape", subject, case=check, search=5, shrink=False)


@pytest.mark.slow
@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(("dtype", "due"), [("bfloat16", 0.1), ("float16", 0.02)])
def test_the_resolution_of_adamw_holds_for_the_gradients_part_of_a_move(dtype, due, quick):
    report = steplaw.check("adamw", misses.AdamW, dtype=dtype, quick=quick)
    assert report.conforms and report.resolution <= due
    assert json.loads(report.to_json())["resolution"] == report.resolution
    assert str(report).splitlines()[-2].startswith("resolution: ")
    for by in (1 + 2 * report.resolution, 1 - 2 * report.resolution):
        assert fails("adamw", type("Off", (misses.AdamW,), {"by": by}), dtype)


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


@pytest.mark.parametrize(
    ("subject", "dtype"), one_in(14, product(subjects_in(right), ["bfloat16", "float16"]))
)
def test_every_way_of_rounding_and_storing_is_legal(subject, dtype):
    report = steplaw.check(subject.rule, subject, dtype=dtype, quick=True)
    assert report.conforms, str(report)


def test_cases_that_could_not_fail_are_counted_apart():
    report = steplaw.check("sgd.tape", fast.TapeSGD, case="behaviour/empty-tensors")
    assert report.not_judged == {"behaviour/empty-tensors": 1}
    assert "not judged: 1 case" in str(report)


@pytest.mark.slow
def test_options_that_leave_nothing_to_move_give_no_verdict():
    with pytest.raises(steplaw.CheckError, match=r"no verdict.*--with"):
        steplaw.check("sgd.tape", fast.TapeSGD, keywords={"lr": 0}, quick=True)
