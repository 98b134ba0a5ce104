"""A broken contract fails, with one finding that says what is wrong."""

import ml_dtypes
import numpy as np
import pytest

from tests.precision.contracts import breaks, check
from tests.subjects import storing, subjects_in, wrong_storing
from tests.subjects.blind import wrong_storing as unseen

FAULTY = subjects_in(wrong_storing)
SHOWN_BY = {
    "IgnoresTheScaler": "behaviour/s[ck]*",
    "SkippedStepCounts": "behaviour/skipped-steps",
    "StateKeepsTheScale": "behaviour/scaled-gradients",
    "NarrowsTheGradient": "precision/cancelling",
}


@pytest.mark.slow
@pytest.mark.parametrize("subject", FAULTY)
def test_its_cause_is_named(subject):
    report = check(subject, case=SHOWN_BY.get(subject.__name__, "precision"), jobs=0)
    assert len(report.failures) == 1 and subject.cause in report.failures[0].text, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("subject", subjects_in(unseen))
def test_a_fault_that_was_written_without_a_look_at_the_oracle_is_caught(subject):
    # A move that may be computed in float16 may be off by a whole subnormal.
    wide = "compute=float32" if subject is unseen.FixedWidthNoiseSGD else ""
    assert breaks(subject, ("precision", None), f"{subject.keeps} {wide}")


@pytest.mark.parametrize(
    ("subject", "g", "lr", "decay", "steps", "due"),
    [
        (storing.Master, 1, 1e-4, 0, 2000, 0.8),
        (wrong_storing.MasterOnlyInFloat16, 1, 1e-4, 0, 2000, 1),
        (storing.CarriesTheError, 0, 1e-3, 0.1, 1000, 0.905),
        (wrong_storing.DecayBypassesCompensation, 0, 1e-3, 0.1, 1000, 1),
        (wrong_storing.Truncates, 1, 1e-4, 0, 1000, 0),
    ],
)
def test_the_public_faults_are_as_reported(subject, g, lr, decay, steps, due):
    optimizer = subject([p := np.ones(1, ml_dtypes.bfloat16)], lr, weight_decay=decay)
    for _ in range(steps):
        optimizer.step([np.full_like(p, g)])
    assert float(p[0]) == pytest.approx(due, abs=0.03)
