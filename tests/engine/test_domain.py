"""What a subject is not meant to take: the flags that say so, and refusals that are clean."""

import numpy as np
import pytest

import steplaw
from steplaw.api import plan_of
from steplaw.cases.narrowing import REMOVALS, is_within_its_domain
from steplaw.cli import main
from tests.subjects import misses


class Descent:
    def __init__(self, params, lr, weight_decay=0.0):
        self.params, self.lr, self.weight_decay = params, lr, weight_decay

    def step(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            if g is not None:
                self.update(p, g)

    def update(self, p, g):
        p -= self.lr * (g + self.weight_decay * p)


class TakesNoGaps(Descent):
    def step(self, grads):
        super().step([g + 0 for g in grads])


class StopsAtEmpty(Descent):
    def step(self, grads):
        end = [*(p.size for p in self.params), 0].index(0)
        super().step([*grads[:end], *[None] * len(grads[end:])])


class LosesStrides(Descent):
    def update(self, p, g):
        super().update(p.reshape(-1), g.reshape(-1))


class DropsGroups(Descent):
    def add_group(self, params, **options):
        self.params = [*self.params, *params]


class SkipsShortSides(Descent):
    def update(self, p, g):
        if min(p.shape, default=4) >= 4:
            super().update(p, g)


def check(subject, case, **how):
    return steplaw.check("sgd", subject, case=case, jobs=0, **how)


@pytest.mark.parametrize(
    ("subject", "case", "flag", "how"),
    [
        (TakesNoGaps, "behaviour/*-gradients", "--without missing-gradients", {}),
        (StopsAtEmpty, "behaviour/empty-tensors behaviour/ranks", "--without empty", {}),
        (LosesStrides, "behaviour/layouts", "--without strides", {}),
        (DropsGroups, "behaviour/group-options behaviour/ranks", "--without groups", {}),
        (SkipsShortSides, "behaviour/ranks", "--smallest-side 4", {"smallest_side": 4}),
    ],
)
def test_a_finding_suggests_the_flag_that_removes_it(subject, case, flag, how):
    hints = {each.hint for each in check(subject, case).failures}
    assert hints and all(hint.endswith(f"give {flag}") for hint in hints)
    report = check(subject, case, **(how or {"without": flag.split()[1:]}))
    assert report and any(flag in x or "side under 4" in x for x in report.not_tested)


def test_no_flag_is_suggested_for_a_wrong_formula():
    class Halved(Descent):
        def update(self, p, g):
            super().update(p, g / (1 + np.abs(g)))

    assert {each.hint for each in check(Halved, "behaviour/layouts").failures} == {None}


def test_a_failure_is_shrunk_within_the_domain_and_is_run_again_in_it():
    how = {"smallest_side": 3, "without": ["strides"]}
    [failure] = check("docs/examples/my_sgd.py:ZeroBufferSGD", "rule/first-step", **how).failures
    assert "shape (3,)" in failure.inputs
    assert "--smallest-side 3 --without strides" in failure.again


@pytest.mark.parametrize("rule", ["sgd", "storm", "storm.caffe2", "adafactor", "muon.timm"])
def test_every_case_is_within_the_domain_and_few_are_lost(rule):
    without = [each for each in REMOVALS if each != "non-finite"]  # which drops its cases whole
    narrow = plan_of(rule, quick=True, smallest_side=5, cells=4, without=without)
    cases = list(narrow.cases())
    for case in cases:
        assert all(min(p.values.shape, default=5) >= 5 for p in case.params), case.id
        assert all(p.values.size % 4 == 0 for p in case.params), case.id
        assert all(all(step.grads) for step in case.steps), case.id
        assert is_within_its_domain(case), case.id
    lost = {check.id for check in narrow.checks if not check.feature} - {x.check for x in cases}
    assert lost.isdisjoint(case.check for case in plan_of(rule, quick=True).cases())


class Refuses(Descent):
    error = RuntimeError

    def update(self, p, g):
        if not (p.flags.c_contiguous and g.flags.c_contiguous and p.ndim < 3):
            raise self.error("expected a contiguous matrix")
        super().update(p, g)


class DecaysFirst(Refuses):
    def update(self, p, g):
        if not p.flags.c_contiguous:
            p *= 0.5
        super().update(p, g)


class RaisesOnNaN(Descent):
    def update(self, p, g):
        assert not np.isnan(g).any()
        super().update(p, g)


@pytest.mark.parametrize("error", [RuntimeError, ValueError, AssertionError])
def test_a_clean_refusal_of_a_layout_or_a_shape_is_not_tested(error):
    subject = type("Refusing", (Refuses,), {"error": error})
    report = check(subject, "behaviour/layouts behaviour/ranks behaviour/search", search=30)
    assert report, report
    assert any("unsupported" in x and "contiguous matrix" in x for x in report.not_tested)


def test_it_is_so_in_a_worker_too():
    assert steplaw.check("sgd", Refuses, case="behaviour/layouts")


@pytest.mark.parametrize(
    ("subject", "case"),
    [(DecaysFirst, "behaviour/layouts"), (RaisesOnNaN, "edges/non-finite-data")],
)
def test_a_refusal_that_changes_something_or_depends_on_values_is_a_crash(subject, case):
    assert [each.id for each in check(subject, case, shrink=False).failures] == ["crashed"]


def test_a_subject_that_refuses_most_shapes_gets_no_verdict():
    class OnlyTiles(Descent):
        def update(self, p, g):
            assert p.size % 64 == 0, "whole tiles only"
            super().update(p, g)

    with pytest.raises(steplaw.CheckError, match="--cells N"):
        check(OnlyTiles, None, quick=True)


@pytest.mark.parametrize(
    ("rule", "flags", "words"),
    [
        ("sgd", ["--without", "stride"], "it can be missing-gradients, empty, strides, groups"),
        ("sgd", ["--smallest-side", "5000"], "from 0 to 128"),
        ("sgd", ["--smallest-side", "4", "--shape", "3x9"], "not meant to take"),
        ("regression", ["--without", "empty"], "does not apply"),
    ],
)
def test_bad_flags_are_refused(rule, flags, words, capsys):
    assert main(["check", rule, f"{misses.__file__}:SGD", *flags]) == 2
    assert words in capsys.readouterr().err
