"""Every planted fault must fail, and a well-known one must be called by its name."""

import pytest

import steplaw
from tests.depth import one_in
from tests.oracle.judging import fails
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
    wrong_sgd.DecaySignFlipped: ("weight-decay-sign", None),
    wrong_sgd.DecayDecoupled: ("decay-decoupled", "rule"),
    wrong_sgd.DecayOnlyWithMomentum: ("decay-needs-momentum", None),
    wrong_sgd.DecayAfterUpdate: ("decay-after-update", None),
    wrong_sgd.DecayFlippedByMaximize: ("decay-maximized", "rule"),
    wrong_sgd.FirstStepDampened: ("first-step-dampened", "rule"),
    wrong_sgd.DampeningIgnored: ("dampening-ignored", None),
    # With no dampening, the gradient plus momentum times the old buffer is the new buffer.
    wrong_sgd.NesterovIgnored: ("nesterov-ignored", "rule"),
    wrong_sgd.NesterovReadsOldBuffer: ("nesterov-ignored", None),
    wrong_sgd.MomentumMultipliesGradient: ("momentum-scales-gradient", None),
    wrong_sgd.BufferClearedEveryStep: ("momentum-buffer-cleared", None),
    wrong_sgd.RateInsideBuffer: ("lr-in-buffer", "behaviour/changed-options"),
    wrong_sgd.BufferAliasesGradient: ("gradient-aliased", "behaviour/reused-storage"),
    wrong_sgd.GradientOverwritten: ("gradient-overwritten", "behaviour/gradient-untouched"),
    wrong_sgd.ZeroGradientSkipped: ("zero-skipped", "behaviour/zero-gradients"),
    wrong_sgd.MissingGradientIsZero: ("missing-as-zero", "behaviour/missing-gradients"),
    wrong_sgd.OneFirstStepFlag: ("first-step-shared", "behaviour/late-gradients"),
    wrong_sgd.FullBlocksSkipped: ("cells-skipped", None),
    wrong_sgd.FullBlocksSkippedInBfloat16: ("cells-skipped", "behaviour/sizes"),
    wrong_sgd.RateInBfloat16: ("lr-in-bfloat16", "accuracy/realistic"),
    wrong_sgd.BufferInBfloat16: ("state-in-bfloat16", "accuracy"),
    wrong_sgd.NanGradientZeroed: ("nan-zeroed", "edges/non-finite-data"),
    wrong_sgd.NoUpdate: ("no-update", "rule"),
    wrong_sgd.FirstStepForgottenOnLoad: ("momentum-buffer-lost-on-load", "behaviour/resume"),
    wrong_sgd.StateNarrowedOnLoad: ("state-loaded-as-bfloat16", None),
    wrong_sgd.GradientStridesIgnored: ("strides-ignored", "behaviour/layouts"),
    wrong_adam.DecaysAsAdamW: ("decay-decoupled", "rule"),
    wrong_adam.DecayNotScaledByRate: ("decay-without-lr", None),
    wrong_adam.EpsBeforeCorrection: ("eps-before-correction", "rule"),
    wrong_adam.CountsFromZero: ("counts-from-zero", None),
    wrong_adam.EpsRoundsToZero: ("eps-underflows", None),
    wrong_rmsprop.EpsInsideRoot: ("eps-inside-root", "rule"),
    wrong_adagrad.EpsInsideRoot: ("eps-inside-root", None),
    wrong_storm.RateFromOldSum: ("old-sum", "rule"),
    wrong_storm.SparseMergesDuplicates: ("rows-merged", "behaviour/sparse-rows"),
    wrong_storm.SparseSumsSquaresAfterMerging: ("squares-after-merging", "behaviour/sparse-rows"),
    wrong_storm.SparseMovesAbsentRows: ("absent-rows-move", "behaviour/sparse-rows"),
    wrong_storm.SecondGradientIgnored: ("no-variance-reduction", "rule"),
    wrong_regression.LocalResiduals: ("local-residual", "rule"),
    wrong_regression.StaleResidual: ("stale-residual", None),
    wrong_regression.CursorOneAhead: ("cursor-ahead", None),
    wrong_regression.ResumeRepeatsLastRow: ("resumes-behind", None),
    wrong_regression.AccumulatorsLost: ("accumulator-lost-on-load", None),
    wrong_regression.AccumulatorsSwapped: ("accumulators-swapped", None),
    wrong_regression.AccumulatorsStayInOwnerOrder: ("accumulators-by-position", None),
    wrong_regression.EmptyOwnerFallsBehind: ("empty-owner-behind", None),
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
    return f"{subject.rule}-{subject.__name__}"


def assert_is_named(subject, cause, **how):
    report = steplaw.check(subject.rule, subject, dtype=subject.dtype, **how)
    assert [(each.id, each.is_cause) for each in report.failures] == [(cause, True)], str(report)


@pytest.mark.parametrize(
    "subject", one_in(4, (each for each in NAMED if NAMED[each][1])), ids=name_of
)
def test_a_few_cases_name_the_cause(subject):
    cause, case = NAMED[subject]
    assert_is_named(subject, cause, case=case)


@pytest.mark.parametrize(
    "subject", one_in(12, (each for each in NAMED if not NAMED[each][1])), ids=name_of
)
def test_a_check_names_the_cause_and_no_other(subject):
    assert_is_named(bare(subject), NAMED[subject][0], quick=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize("subject", NAMED, ids=name_of)
def test_it_does_so_with_or_without_the_optional_methods(subject, is_bare):
    assert_is_named(bare(subject) if is_bare else subject, NAMED[subject][0], quick=True)


@pytest.mark.parametrize("subject", one_in(16, UNNAMED), ids=name_of)
def test_is_caught_by_its_parameters_alone(subject):
    assert fails(subject.rule, bare(subject), subject.dtype)


@pytest.mark.slow
@pytest.mark.parametrize("subject", FORGETFUL, ids=name_of)
def test_state_lost_on_load_is_caught(subject):
    assert fails(subject.rule, bare(subject), "float32", "behaviour/resume")


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "subject",
    [wrong_storm.SumOfMagnitudes, wrong_storm.AlphaNotSquared, wrong_adam.SecondMomentUsesBeta1],
    ids=name_of,
)
def test_a_wrong_formula_is_not_blamed_on_precision(subject):
    report = steplaw.check(subject.rule, bare(subject), case="rule")
    assert report.failures
    assert not any("float16" in each.text for each in report.failures), str(report)
