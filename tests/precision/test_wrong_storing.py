"""A broken contract fails, with one finding that says what is wrong."""

import ml_dtypes
import numpy as np
import pytest

from tests.depth import one_in
from tests.oracle.judging import fails
from tests.precision.contracts import check, contract_of
from tests.subjects import storing, subjects_in, wrong_storing
from tests.subjects.blind import wrong_storing as unseen

FAULTY = subjects_in(wrong_storing)
PUBLIC, PLANTED = FAULTY[:5], FAULTY[5:]


@pytest.mark.parametrize("subject", [*one_in(4, PUBLIC), *one_in(16, PLANTED)])
def test_its_cause_is_named(subject):
    report = check(subject)
    assert len(report.failures) == 1 and subject.cause in report.failures[0].text, str(report)


@pytest.mark.parametrize("subject", one_in(12, subjects_in(unseen)))
def test_a_fault_that_was_written_without_a_look_at_the_oracle_is_caught(subject):
    # A move that may be computed in float16 may be off by a whole subnormal.
    wide = "compute=float32" if subject is unseen.FixedWidthNoiseSGD else ""
    contract = contract_of(f"{subject.keeps} {wide}")
    assert fails(subject.rule, subject, subject.dtype, contract=contract)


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
