"""Faults that were written without a look at the catalog get true causes.

Each set was unseen until the one before it had been mended. Whether a cause is true is
model-labelled: the patterns below are what was accepted.
"""

import re

import pytest

import steplaw
from tests.depth import one_in
from tests.oracle.judging import fails
from tests.subjects import subjects_in
from tests.subjects.blind import fifth, first, fourth, second, third

CAUSES = {
    fourth.BufferStartsAtZero: "dampening is applied on the first step",
    fourth.LookAheadStored: "'momentum_buffer': direction",
    fourth.FirstBufferNotCloned: "aliases the gradient",
    fourth.TailWithoutDecay: "weight_decay is mishandled",
    fourth.MaximizeLostWithAmsgrad: "maximize is mishandled beside amsgrad",
    fourth.CorrectionsOneStepAhead: "count is one too high",
    fourth.MissingGradientAsZero: "missing gradient counts as zero",
    fourth.MomentsSavedInBfloat16: "save and load",
    fourth.DecayCoupledAsWell: "weight_decay is mishandled",
    fourth.VectorsNotDecayed: "tensors of one dimension",
    fourth.CountAdvancedPerChunk: "wrong in a larger tensor",
    fourth.InitialValueIgnored: "initial_accumulator_value is ignored",
    fourth.ConfigureResetsState: "lost when an option changes",
    fourth.GradientsShiftedAtGap: "has no gradient is mishandled",
    fourth.SquareInHalf: "those of float16|narrow intermediate",
    fourth.MeanDecaysByMomentum: "centered is mishandled",
    fifth.AdamWZeroDecayMeansDefault: "taken for not given",
    fifth.AdamWClipsGradient: "clipped to a norm of 1",
    third.EpsAsFloor: r"maximum\(sqrt",
    third.DampeningOnWholeSum: "dampening is mishandled beside momentum from step 2 on",
    third.BetasInHalf: "rounded too coarsely",
}
# A resumed instance is given its options, and what was saved is loaded before any further step.
LEGAL = [third.OptionsNotLoaded, fourth.SaveSharesLiveState]
FAULTY = [each for each in subjects_in(first, second, third, fourth, fifth) if each not in LEGAL]


@pytest.mark.parametrize("subject", one_in(20, CAUSES))
def test_every_failure_has_a_true_cause(subject):
    report = steplaw.check(subject.rule, subject, quick=True)
    assert report.failures
    for each in report.failures:
        assert each.is_cause and re.search(CAUSES[subject], each.text), str(report)


@pytest.mark.parametrize("subject", one_in(8, FAULTY))
def test_it_is_caught(subject):
    assert fails(subject.rule, subject, "float32")
