"""CONFORMS covers tiles, chunks, instances and writes, and says on what it has no evidence."""

import inspect

import numpy as np
import pytest

import steplaw
from steplaw import fast
from steplaw.cases.plan import Plan
from steplaw.cli import main
from steplaw.judging.judge import judge
from steplaw.judging.kinds_of_input import kinds_in, kinds_of
from steplaw.numbers.formats import FORMATS
from steplaw.rules import BUILT_IN
from steplaw.rules.lookup import rule_named
from steplaw.running.subject import fit
from steplaw.subjects.libraries import adapted
from tests.oracle.judging import ARITHMETIC, fails
from tests.pairs import in_turn
from tests.rules import WITH_A_CLASS, fast_twin
from tests.subjects import adaptive, own_rules, subjects_in
from tests.subjects.blind import right_tiles, wrong_tiles
from tests.subjects.newer import base

AROUND = ("behaviour/two-instances", "behaviour/overwritten-parameters")
OF_PRODUCTS = ("accuracy/scattered-blocks", "accuracy/many-tiles/wide")
OF_SUMS = ("accuracy/uneven-weight", "accuracy/long-sums", "accuracy/longest-sums")


def ids_of(subject, rule=None, **how):
    report = steplaw.check(rule or subject.rule, subject, jobs=0, **how)
    return {each.id: each.severity for each in report.findings}


@pytest.mark.slow
@pytest.mark.parametrize("subject", subjects_in(wrong_tiles))
def test_a_fault_in_tiles_chunks_or_instances_is_caught(subject):
    assert fails(subject.rule, subject, "float32", (*AROUND, *OF_PRODUCTS, *OF_SUMS))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "dtype"), in_turn(subjects_in(right_tiles), ["float32", "bfloat16"])
)
def test_an_odd_way_to_tile_or_sum_passes(subject, dtype):
    assert not fails(subject.rule, subject, dtype, (*AROUND, OF_PRODUCTS[0], *OF_SUMS[:2]))


class RunningSum(base.Lamb):
    def norm(self, x):
        squares = np.square(x.astype(self.dtype)).reshape(-1)
        return np.sqrt(np.add.accumulate(squares)[-1]) if x.size else 0


class PairwiseSum(base.Lamb):
    def norm(self, x):
        terms = np.square(x.astype(self.dtype)).reshape(-1)
        while terms.size > 1:
            terms = np.pad(terms, (0, terms.size % 2))
            terms = terms[::2] + terms[1::2]
        return np.sqrt(terms.sum())


@pytest.mark.parametrize(("subject", "is_wrong"), [(RunningSum, True), (PairwiseSum, False)])
def test_a_long_sum_in_bfloat16_is_pairwise_or_in_float32(subject, is_wrong):
    assert fails("lamb", subject, "bfloat16", OF_SUMS[:2]) == is_wrong


class SharesState(adaptive.AdamW):
    shared = []  # noqa: RUF012

    def __init__(self, params, lr):
        super().__init__(params, lr)
        self.shared[:] = self.states
        self.states = self.shared


class KeepsOwnCopy(adaptive.AdamW):
    state = None

    def update(self, p, g, state):
        state["copy"] = super().update(state.get("copy", p), g, state)
        return state["copy"]


class SavesLiveState(base.Lion):
    def save(self):
        return self.states


class LoadKeepsIt(base.Lion):
    def load(self, saved):
        self.states = saved


class OtherDefaults(adaptive.AdamW):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.99), eps=1e-8, weight_decay=0.1):
        super().__init__(params, lr, betas, eps, weight_decay)


@pytest.mark.parametrize(
    ("subject", "how", "findings"),
    [
        (SharesState, {"case": AROUND[0]}, {"instances-interfere": "failure"}),
        (KeepsOwnCopy, {"case": AROUND[1]}, {"own-copy": "failure"}),
        (KeepsOwnCopy, {"case": AROUND[1], "dtype": "bfloat16"}, {"master-copy": "note"}),
        (SavesLiveState, {"case": "behaviour/l[aio][tva][ed]*"}, {"live-snapshot": "note"}),
        (LoadKeepsIt, {"case": "behaviour/l[aio][tva][ed]*"}, {"load-keeps-snapshot": "note"}),
    ],
)
def test_what_lies_around_a_step(subject, how, findings):
    assert ids_of(subject, **how) == findings


def test_other_defaults_are_listed_and_never_fail():
    report = steplaw.check("adamw", OtherDefaults, case="rule/first-step", strict=True, jobs=0)
    assert report and "beta2=0.99 for 0.999, weight_decay=0.1 for 0.01" in report.notes[0].text


def test_a_pass_in_a_half_format_suggests_float32():
    texts = [
        str(steplaw.check("sgd", fast.SGD, case="rule/first-step", dtype=dtype, jobs=0))
        for dtype in ("bfloat16", "float32")
    ]
    assert ["--dtype float32" in each for each in texts] == [True, False]


def standing_still_on(kind, rule, right):
    """It undoes its own step on each tensor of that kind."""

    class Still(right):
        state = save = configure = add_group = step_sparse = None

        __signature__ = inspect.signature(right)

        def __init__(self, params, *arguments, **options):
            super().__init__(params, *arguments, **options)
            values = rule.assumed | rule.values_of(options)
            self.still = [each for each in params if kind in kinds_of(rule, each, values)]

        def step(self, *grads):
            before = [each.copy() for each in self.still]
            super().step(*grads)
            for param, old in zip(self.still, before, strict=True):
                param[...] = old

    return Still


def assert_no_silent_pass(rule, right, dtype):
    plan, by_kind, passing = Plan(rule, FORMATS[dtype], quick=True), {}, set()
    for case in plan.cases([each for each in plan.checks if not each.advice]):
        for kind in () if rule.refusal(case.options) else kinds_in(rule, case):
            by_kind.setdefault(kind, []).append(case)
    for kind, cases in by_kind.items():
        subject = adapted(rule, "", standing_still_on(kind, rule, right), {})
        runs = subject.runs(filter(None, (fit(rule, each, subject.offer) for each in cases)))
        if not any(judge(rule, run.case, run.trace).failures for run in runs):
            passing.add(kind)
    assert passing < by_kind.keys()
    if not passing:
        return
    try:
        subject = standing_still_on("", rule, right)
        report = steplaw.check(rule, subject, dtype=dtype, quick=True, jobs=0)
    except steplaw.CheckError as error:
        assert "no verdict, since standing still would have passed" in str(error)
    else:
        assert passing <= set(report.blind_kinds), str(report)
        assert str(report).splitlines()[-2].startswith("no evidence: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype"),
    in_turn(sorted(WITH_A_CLASS.keys() - {"regression"}), ["float32", "bfloat16"]),
)
def test_a_subject_that_is_wrong_on_one_kind_never_conforms_in_silence(name, dtype):
    assert_no_silent_pass(BUILT_IN[name], base.Muon if name == "muon" else fast_twin(name), dtype)


@pytest.mark.slow
def test_nor_does_it_under_a_rule_of_ones_own_with_matrix_products():
    assert_no_silent_pass(rule_named(own_rules.POLAR), own_rules.Polar, "float32")


class SkipsTallMatrices(own_rules.Polar):
    def iterated(self, x, is_tall):
        return x if is_tall else super().iterated(x, is_tall)


@pytest.mark.slow
def test_an_own_rule_gets_cases_that_judge_its_iteration():
    assert not fails(own_rules.POLAR, own_rules.Polar, "float32", (*ARITHMETIC, OF_PRODUCTS[0]))
    report = steplaw.check(
        own_rules.POLAR, SkipsTallMatrices, case="accuracy/sc*small*", shrink=False, jobs=0
    )
    assert not report


def test_where_most_cases_are_blind_there_is_no_verdict():
    def forgetful(ar, o, p, g, state, t):
        """Rounding may lose the whole gradient, unless that is very large."""
        return steplaw.Stepped(p - o.lr * (ar.kept(g + 2.0**30) - 2.0**30), {})

    rule = steplaw.Rule("blunt", options=[steplaw.Option("lr")], step=forgetful)
    with pytest.raises(steplaw.CheckError, match="standing still would have passed"):
        steplaw.check(rule, fast.SGD, quick=True, jobs=0)


class WrongOnOneShape(adaptive.AdamW):
    def moved(self, p, move):
        return super().moved(p, 2 * move if p.shape == (12, 96) else move)


def test_a_given_shape_is_checked_and_repeated_in_the_command():
    how = {"case": "behaviour/given-shapes", "shrink": False, "jobs": 0}
    assert steplaw.check("adamw", WrongOnOneShape, shape=[(96, 12)], **how)
    report = steplaw.check("adamw", WrongOnOneShape, shape=[(7,), "12x96"], **how)
    assert "shape=['7', '12x96']" in report.failures[0].again


@pytest.mark.parametrize(
    ("rule", "shape", "words"),
    [
        ("sgd", "0x4", "sides of 1 or more"),
        ("sgd", "4,4", "as in 256x512"),
        ("sgd", "8192x8192", "16,777,216 cells in all"),
        ("muon", "4x4x4", "see --choose tensors"),
        ("regression", "4", "does not apply"),
    ],
)
def test_a_shape_that_cannot_be_checked_is_refused(rule, shape, words, capsys):
    assert main(["check", rule, "steplaw.fast:SGD", "--shape", shape]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("rule", ["lamb", "adafactor", "muon"])
def test_a_given_shape_is_judged_where_cells_are_coupled(rule):
    assert not fails(rule, fast_twin(rule), "float32", "behaviour/given-shapes", shapes=((40, 9),))
