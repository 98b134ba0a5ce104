"""Faults that look like other faults. Each gets its true cause, or none."""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import steplaw
from steplaw.cli import main
from steplaw.rules import BUILT_IN
from tests.diagnosis.truth import FALSE, TRUE, faulty_subjects, graded
from tests.protocol.speaker import greeting_of, results_of
from tests.subjects import adaptive, misses, own_rules, regression, sgd, storm, wrong_adagrad
from tests.subjects.newer import base as newer
from tests.subjects.newer.wrong_muon import FourIterations

pytestmark = pytest.mark.slow


class ZerosAgree(own_rules.Cautious):
    def agrees(self, product):
        return product >= 0


class HigherFloor(own_rules.Cautious):
    floor = 0.5


class SharesItsCount(own_rules.AdEMAMix):
    steps, save = 0, None

    def step(self, grads):
        self.steps += 1
        super().step(grads)

    def count(self, state):
        return self.steps


class DecaysTheNewWeight(adaptive.AdamW):
    """The error is of second order in lr, and so as small as a loss of precision."""

    def moved(self, p, move):
        return self.shrunk(p - move)


class RootOfThreeHalves(adaptive.Adam):
    def root(self, x):
        return super().root(x * self.n(1.0001))


class AveragesTheRate(newer.Adadelta):
    def average(self, old, new, beta):
        return super().average(old, beta, beta)


class WeighsBothAlike(newer.Lion):
    """While beta2 is constant, it moves as if it took beta2 for beta1."""

    state = None

    def average(self, old, new, beta):
        return beta * old + beta * new


class SubtractsEveryProduct(sgd.ExecuTorch):
    def mad(self, a, x, y):
        return super().mad(-a, x, y)


class ForgetsEveryAverage(newer.Adafactor):
    """Matrices and vectors take different lines of the rule."""

    def average(self, old, new, beta):
        return (1 - beta) * new


class NeverCounts(adaptive.Adagrad):
    def count(self, state):
        return 0


class CountsDown(adaptive.AdamW):
    """Every result is NaN, as it is under many other faults."""

    def corrections(self, t, state):
        return super().corrections(-t, state)


class CountsFromZero(adaptive.AdamW):
    def corrections(self, t, state):
        return super().corrections(t - 1, state)


class DividesByItsWeight(newer.NAdam):
    """Within bfloat16's bound, it divides by mu_next."""

    def move(self, param, m, grad, m_weight, grad_weight, denominator):
        super().move(param, m, grad, m_weight, grad_weight, m_weight)


class SwapsItsOperands(adaptive.RMSprop):
    def next_buffer(self, b, scaled):
        return self.mad(scaled, b, self.momentum)


class AddsTheRoot(adaptive.RMSprop):
    def scaled(self, d, v):
        return d + self.divisor(v)


class SubtractsInSomeSums(adaptive.RMSprop):
    """Its average of squares and its variance do not use the helper."""

    def mad(self, a, x, y):
        return self.n(a) * x - y


class SubtractsTheSquare(adaptive.Adam):
    """Every parameter is NaN, so only its state tells."""

    def square_average(self, old, d, keep):
        return self.n(keep) * old - self.n(1 - keep) * d * d


class ClipsByTwo(newer.Adafactor):
    """Only an uneven gradient shows that it does not always divide by 2."""

    def clipped(self, direction):
        return direction / np.maximum(self.rms(direction) / self.d, 2)


class DecouplesToMaximize(newer.RAdam):
    """Its state is hidden, so in bfloat16 it seems only to ignore an option."""

    state = None

    def decay(self, param, grad):
        self.decoupled_weight_decay = self.maximize
        return super().decay(param, grad)


class RateOfEachCell(storm.Caffe2):
    """The edit that reproduces it cannot be evaluated on sparse rows."""

    state = None

    def update(self, p, g, state):
        p, state["moment"] = self.cells(p, state["moment"], g, self.rate(g))
        return p


class TakesKForC(storm.Storm):
    """Its plainest failure has several parameters, which the screen cannot take."""

    state = None

    def weight(self, old, new):
        return self.n(self.k) * self.eta(old) * self.eta(old)


class SwapsItsBranches(sgd.SGD):
    """Without momentum it steps as with a tiny one, and with momentum as with none."""

    state = None

    def update(self, p, g, state):
        d = self.slope(p, g)
        return self.moved(p, d if self.momentum else self.with_momentum(d, state))


class StartsFromBeta(storm.Caffe2):
    """In bfloat16 only one case shows it, and any constant fits one case."""

    state = None

    def initial(self, param):
        return super().initial(param) | {"grad_sq_sum": self.kept(self.beta)}


class StandsStillIfDense(storm.Caffe2):
    state = None

    def update(self, p, g, state):
        self.accumulate(g, state)
        return p


class LooksAheadByBeta(sgd.Onnx):
    """In the rule's step, a variable hides that option."""

    def update(self, p, g, state):
        d = self.mad(self.norm_coefficient, p, g)
        moved = super().update(p, g, state)
        ahead = self.mad(self.beta, state["momentum_buffer"], d)
        return self.mad(-self.lr, ahead, p) if self.mode == "nesterov" else moved


class MultipliesForPower(newer.Adamax):
    def correction(self, beta, step):
        return 1 - np.float64(beta) * step


class NoEpochs(regression.Trainer):
    def advance(self, state):
        super().advance(state)
        state["epoch"] = 0


BFLOAT16 = {"dtype": "bfloat16"}
# Whether a line is true is model-labelled: each failure must match the pattern.
LINES = [
    (misses.FourFifths, BFLOAT16 | {"case": "rule"}, r"^cause: every move.* 0\.8 times"),
    (misses.NeverDecays, BFLOAT16 | {"quick": True}, "^cause: it has no weight_decay"),
    (misses.CountRunsAhead, BFLOAT16, "^cause: from step 2 on, .*count is one too high"),
    (FourIterations, {"case": "rule"}, "^cause: .*(ns_steps|iterat)|^seen"),
    (ZerosAgree, {"quick": True}, r"^cause: .*select\(-|^seen"),
    # A mask of 0.002 under the floor of 0.001 is the same function.
    (HigherFloor, {"quick": True, "shrink": False}, r"^cause: .*(0\.5|0\.002)|^seen"),
    (SharesItsCount, {"quick": True}, "^cause: all parameters share one step count"),
    (DecaysTheNewWeight, {"quick": True}, "^cause: .*after"),
    (RootOfThreeHalves, {"quick": True}, r"^cause: .*1\.000|^seen"),
    (AveragesTheRate, {"quick": True}, r"^cause: .*\(1 - rho\) \* rho; .*\(1 - rho\) \* rho`"),
    (WeighsBothAlike, {"quick": True}, "^cause: it computes `direction = .*; m = "),
    (SubtractsEveryProduct, {"quick": True}, r"^cause: .*g = g - weight_decay \* p; "),
    (ForgetsEveryAverage, {"case": "rule"}, r"^cause: .*c = \(1 - beta\).*v = \(1 - beta\)"),
    (NeverCounts, {"quick": True}, "^cause: the step count stays at 0"),
    (CountsDown, {"quick": True}, "^cause: .*wrong sign|^seen"),
    (CountsDown, {"quick": True, "shrink": False}, "^cause: .*wrong sign|^seen"),
    (CountsFromZero, {"case": "rule"}, "^cause: steps are counted from 0"),
    (CountsFromZero, {"quick": True, "shrink": False}, "^cause: steps are counted from 0"),
    (DividesByItsWeight, BFLOAT16 | {"quick": True}, "^cause: .*mu_next / c_next|^seen"),
    (SwapsItsOperands, {"case": "rule"}, r"^cause: .*`b = g / denominator \* old_\w+ \+ momentum`"),
    (AddsTheRoot, {"case": "rule"}, r"^cause: it computes `[^`]*\(g \+ denominator\)`"),
    (SubtractsInSomeSums, {"case": "rule"}, r"^cause: it computes `p = [^`]* - p; g = "),
    (SubtractsTheSquare, {"case": "rule"}, r"^cause: .*`v = [^`]*\(beta2 - 1\) \* g \* g`"),
    (ClipsByTwo, BFLOAT16 | {"quick": True}, r"^cause: .*(maximum\(2, |sqrt\(4)"),
    (DecouplesToMaximize, BFLOAT16 | {"quick": True}, "^cause: it takes maximize for decoupled"),
    (RateOfEachCell, {"quick": True}, "^cause: on dense .*`total = given_g`"),
    (StandsStillIfDense, BFLOAT16 | {"quick": True, "shrink": False}, "^seen: .*nothing moves"),
    (TakesKForC, BFLOAT16 | {"quick": True, "shrink": False}, "^cause: it takes k for c|^seen"),
    (SwapsItsBranches, {"quick": True}, "^cause: momentum is ignored; |^seen"),
    (SwapsItsBranches, {"quick": True, "shrink": False}, "^cause: momentum is ignored; |^seen"),
    (StartsFromBeta, BFLOAT16 | {"quick": True, "shrink": False}, "^cause: it takes beta|^seen"),
    (LooksAheadByBeta, {"quick": True}, r"^cause: it computes `direction = beta \* v \+ g"),
    (MultipliesForPower, {"case": "rule"}, r"^cause: it computes `[^`]*1 - beta \* t`"),
    (NoEpochs, {"quick": True}, "^cause: the counter epoch in its state stays at 0"),
    (own_rules.Adopt, {"quick": True}, "^seen: .*from step 1 on.*nothing moves"),
]


@pytest.mark.parametrize(("subject", "how", "pattern"), LINES)
def test_each_line_is_true(subject, how, pattern):
    report = steplaw.check(subject.rule, subject, jobs=0, **how)
    lines = [f"{'cause' if x.is_cause else 'seen'}: {x.text}" for x in report.failures]
    assert lines and all(re.search(pattern, each) for each in lines), str(report)


def test_no_formula_is_told_where_no_rival_can_be_sought(monkeypatch):
    monkeypatch.setattr("steplaw.diagnosis.candidates.witness_of", lambda *_: None)
    report = steplaw.check("storm", TakesKForC, quick=True, shrink=False, jobs=0, **BFLOAT16)
    assert report.failures and not any(each.is_cause for each in report.failures), str(report)


@pytest.mark.live
def test_a_nan_alone_does_not_show_that_gradients_are_rounded():
    """A gradient in float16 would be 0 there, and would give that NaN too."""
    pytest.importorskip("optax")
    name = "optax.contrib:dadapt_adamw"
    report = steplaw.check(name, name, quick=True, shrink=False, jobs=0)
    assert [(each.id, each.is_cause) for each in report.failures] == [("invented", False)]
    assert "only in tensors" not in report.failures[0].text


class ThreeFaults(wrong_adagrad.EpsInsideRoot):
    def __init__(self, params, lr, eps, **ignored):
        super().__init__(params, lr, eps=eps)

    configure = None


def test_verify_names_each_of_three_faults(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rule, offer = (
        BUILT_IN["adagrad"],
        {"options": "lr lr_decay weight_decay eps", "features": "state"},
    )
    offer |= {"changeable": ""}
    Path("greeting").write_text(greeting_of(rule, **offer))
    assert main(["cases", "adagrad", "--offer", "greeting", "-o", "cases"]) == 0
    results = results_of(rule, ThreeFaults, Path("cases").read_text(), **offer)
    Path("results").write_text(results)
    assert main(["verify", "cases", "results"]) == 1
    ids = re.findall(r"found in .* \[(.*)\]", capsys.readouterr().out)
    assert sorted(ids) == ["eps-inside-root", "lr-decay-ignored", "weight-decay-ignored"]


def test_random_slips_get_true_causes_and_no_false_one():
    """A small round of `python -m tools.benchmarks.causes`."""
    ways = [{"quick": True}, {"quick": True, "shrinks": False}, BFLOAT16 | {"quick": True}]
    subjects = [subject for subject, _ in islice(faulty_subjects(seed=0), 9)]
    outcomes = [graded(subject, **ways[n % 3]) for n, subject in enumerate(subjects)]
    assert [each.lines for each in outcomes if each.grade == FALSE] == []
    assert sum(each.grade == TRUE for each in outcomes) >= 4
