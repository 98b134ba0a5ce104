"""Every planted fault must fail, and a well-known one must be called by its name."""

import pytest

import steplaw
from tests.oracle.judging import fails
from tests.pairs import in_turn
from tests.subjects import (
    bare,
    mixed,
    subjects_in,
    wrong_adagrad,
    wrong_adam,
    wrong_anywhere,
    wrong_regression,
    wrong_rmsprop,
    wrong_sgd,
    wrong_storm,
)
from tests.subjects.adaptive import Adagrad, Adam, AdamW, RMSprop
from tests.subjects.sgd import SGD
from tests.subjects.storm import Caffe2, Storm

# For each subject: its cause, and a few cases that show it.
NAMED = {
    wrong_sgd.DecayDropped: ("weight-decay-ignored", "rule"),
    wrong_sgd.DecaySignFlipped: ("weight-decay-sign", "rule"),
    wrong_sgd.DecayDecoupled: ("decay-decoupled", "rule"),
    wrong_sgd.DecayOnlyWithMomentum: ("decay-needs-momentum", "rule"),
    wrong_sgd.DecayAfterUpdate: ("decay-after-update", "rule"),
    wrong_sgd.DecayFlippedByMaximize: ("decay-maximized", "rule"),
    wrong_sgd.FirstStepDampened: ("first-step-dampened", "rule"),
    wrong_sgd.DampeningIgnored: ("dampening-ignored", "rule"),
    # With no dampening, the gradient plus momentum times the old buffer is the new buffer.
    wrong_sgd.NesterovIgnored: ("nesterov-ignored", "rule"),
    wrong_sgd.NesterovReadsOldBuffer: ("nesterov-ignored", "rule"),
    wrong_sgd.MomentumMultipliesGradient: ("momentum-scales-gradient", "rule"),
    wrong_sgd.BufferClearedEveryStep: ("momentum-buffer-cleared", "rule"),
    wrong_sgd.RateInsideBuffer: ("lr-in-buffer", "behaviour/changed-options"),
    wrong_sgd.BufferAliasesGradient: ("gradient-aliased", "behaviour/reused-storage"),
    wrong_sgd.GradientOverwritten: ("gradient-overwritten", "behaviour/gradient-untouched"),
    wrong_sgd.ZeroGradientSkipped: ("zero-skipped", "behaviour/zero-gradients"),
    wrong_sgd.MissingGradientIsZero: ("missing-as-zero", "behaviour/missing-gradients"),
    wrong_sgd.OneFirstStepFlag: ("first-step-shared", "behaviour/late-gradients"),
    wrong_sgd.FullBlocksSkipped: ("cells-skipped", "behaviour/sizes"),
    wrong_sgd.FullBlocksSkippedInBfloat16: ("cells-skipped", "behaviour/sizes"),
    wrong_sgd.RateInBfloat16: ("lr-in-bfloat16", "accuracy/realistic"),
    wrong_sgd.BufferInBfloat16: ("state-in-bfloat16", "accuracy"),
    wrong_sgd.NanGradientZeroed: ("nan-zeroed", "edges/non-finite-data"),
    wrong_sgd.NoUpdate: ("no-update", "rule"),
    wrong_sgd.FirstStepForgottenOnLoad: ("momentum-buffer-lost-on-load", "behaviour/resume"),
    wrong_sgd.StateNarrowedOnLoad: ("state-loaded-as-bfloat16", "behaviour/resume"),
    wrong_sgd.GradientStridesIgnored: ("strides-ignored", "behaviour/layouts"),
    wrong_adam.DecaysAsAdamW: ("decay-decoupled", "rule"),
    wrong_adam.DecayNotScaledByRate: ("decay-without-lr", "rule"),
    wrong_adam.EpsBeforeCorrection: ("eps-before-correction", "rule"),
    wrong_adam.CountsFromZero: ("counts-from-zero", "rule"),
    wrong_adam.EpsRoundsToZero: ("eps-underflows", "edges/zeros"),
    wrong_rmsprop.EpsInsideRoot: ("eps-inside-root", "rule"),
    wrong_adagrad.EpsInsideRoot: ("eps-inside-root", "rule"),
    wrong_storm.RateFromOldSum: ("old-sum", "rule"),
    wrong_storm.SparseMergesDuplicates: ("rows-merged", "behaviour/sparse-rows"),
    wrong_storm.SparseSumsSquaresAfterMerging: ("squares-after-merging", "behaviour/sparse-rows"),
    wrong_storm.SparseMovesAbsentRows: ("absent-rows-move", "behaviour/sparse-rows"),
    wrong_storm.SecondGradientIgnored: ("no-variance-reduction", "rule"),
    wrong_regression.LocalResiduals: ("local-residual", "rule"),
    wrong_regression.StaleResidual: ("stale-residual", "rule"),
    wrong_regression.CursorOneAhead: ("cursor-ahead", "rule"),
    wrong_regression.ResumeRepeatsLastRow: ("resumes-behind", "behaviour/resume"),
    wrong_regression.AccumulatorsLost: ("accumulator-lost-on-load", "behaviour/resume"),
    wrong_regression.AccumulatorsSwapped: ("accumulators-swapped", "behaviour/resume"),
    wrong_regression.AccumulatorsStayInOwnerOrder: (
        "accumulators-by-position",
        "behaviour/new-owners",
    ),
    wrong_regression.EmptyOwnerFallsBehind: ("empty-owner-behind", "behaviour/empty-shares"),
}
STATE = {
    Adam: ["exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"],
    AdamW: ["step"],
    Adagrad: ["sum", "step"],
    RMSprop: ["square_avg", "grad_avg", "momentum_buffer"],
    Caffe2: ["moment", "grad_sq_sum"],
    Storm: ["estimate", "grad_sq_sum"],
}
FORGETFUL = [
    mixed(wrong_anywhere.losing_on_load(name), subject)
    for subject, names in STATE.items()
    for name in names
]
OF_ONE_RULE = subjects_in(
    wrong_sgd, wrong_adam, wrong_adagrad, wrong_rmsprop, wrong_storm, wrong_regression
)
UNNAMED = [
    *(each for each in OF_ONE_RULE if each not in NAMED),
    *(mixed(fault, SGD) for fault in subjects_in(wrong_anywhere)),
    mixed(wrong_anywhere.ClipsAtAMillion, Adam),
    mixed(wrong_anywhere.DropsTinyGradients, Adam),
    mixed(wrong_anywhere.SmallDecayIsZero, Adagrad),
    mixed(wrong_anywhere.SkipsAtRateZero, RMSprop),
    mixed(wrong_anywhere.OptionsThroughFloat32, AdamW),
    mixed(wrong_anywhere.SkipsZeroCells, Caffe2),
]


def name_of(subject):
    return f"{subject.rule}-{subject.__name__}" if isinstance(subject, type) else None


def assert_is_named(subject, cause, **how):
    report = steplaw.check(subject.rule, subject, dtype=subject.dtype, jobs=0, **how)
    assert [(each.id, each.is_cause) for each in report.failures] == [(cause, True)], str(report)


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "is_bare"), in_turn(NAMED, [False, True]), ids=name_of)
def test_a_few_cases_name_the_cause_and_no_other(subject, is_bare):
    cause, case = NAMED[subject]
    assert_is_named(bare(subject) if is_bare else subject, cause, case=case)


@pytest.mark.slow
@pytest.mark.parametrize("subject", UNNAMED, ids=name_of)
def test_is_caught_by_its_parameters_alone(subject):
    assert fails(subject.rule, bare(subject), subject.dtype)


@pytest.mark.slow
@pytest.mark.parametrize("subject", FORGETFUL, ids=name_of)
def test_state_lost_on_load_is_caught(subject):
    assert fails(subject.rule, bare(subject), "float32", "behaviour/resume")


@pytest.mark.slow
@pytest.mark.parametrize(
    "subject",
    [wrong_storm.SumOfMagnitudes, wrong_storm.AlphaNotSquared, wrong_adam.SecondMomentUsesBeta1],
    ids=name_of,
)
def test_a_wrong_formula_is_not_blamed_on_precision(subject):
    report = steplaw.check(subject.rule, bare(subject), case="rule")
    assert report.failures
    assert not any("float16" in each.text for each in report.failures), str(report)
