"""Faults that were written without a look at the known ones get true causes.

Each set was unseen until the one before it had been mended. Whether a cause is true is
model-labelled: the patterns below are what was accepted.
"""

import re

import pytest

import steplaw
from tests.oracle.judging import fails
from tests.subjects import subjects_in
from tests.subjects.blind import fifth, first, fourth, second, third

CAUSES = {
    fourth.BufferStartsAtZero: "dampening is applied on the first step",
    fourth.LookAheadStored: "`momentum_buffer = direction`",
    fourth.FirstBufferNotCloned: "aliases the gradient",
    fourth.TailWithoutDecay: "^seen.*only with weight_decay on",
    fourth.MaximizeLostWithAmsgrad: "when amsgrad is on, maximize is ignored",
    fourth.CorrectionsOneStepAhead: "count is one too high",
    fourth.MissingGradientAsZero: "missing gradient counts as zero",
    fourth.MomentsSavedInBfloat16: "save and load",
    fourth.DecayCoupledAsWell: "'coupled'` always held",
    fourth.VectorsNotDecayed: "tensors of one dimension",
    fourth.CountAdvancedPerChunk: "wrong in a larger tensor",
    fourth.InitialValueIgnored: "initial_accumulator_value is ignored",
    fourth.ConfigureResetsState: "lost when an option changes",
    fourth.GradientsShiftedAtGap: "has no gradient is mishandled",
    fourth.SquareInHalf: "as large as float16 would give|^seen",
    fourth.MeanDecaysByMomentum: r"`a = momentum \* old_grad_avg",
    fifth.AdamWZeroDecayMeansDefault: "taken for not given",
    fifth.AdamWClipsGradient: "clipped to a norm of 1|beside the other causes.*large values",
    third.EpsAsFloor: r"maximum\(sqrt",
    third.DampeningOnWholeSum: r"old_momentum_buffer \* \(1 - dampening\)",
    third.BetasInHalf: "^seen.*0.998 to 1.01 times",
}
# A resumed instance is given its options, and what was saved is loaded before any further step.
LEGAL = [third.OptionsNotLoaded, fourth.SaveSharesLiveState]
FAULTY = [
    each
    for each in subjects_in(first, second, third, fourth, fifth)
    if each not in [*LEGAL, *CAUSES]
]


@pytest.mark.slow
@pytest.mark.parametrize("subject", CAUSES)
def test_every_failure_has_a_true_line(subject):
    report = steplaw.check(subject.rule, subject, quick=True, jobs=0)
    assert report.failures
    for each in report.failures:
        line = f"{'cause' if each.is_cause else 'seen'}: {each.text}"
        assert re.search(CAUSES[subject], line), str(report)


@pytest.mark.slow
@pytest.mark.parametrize("subject", FAULTY)
def test_it_is_caught(subject):
    assert fails(subject.rule, subject, "float32")
