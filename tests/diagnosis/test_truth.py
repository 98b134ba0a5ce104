"""The grader of causes is told false ones, and must say so."""

import math

import pytest

from steplaw.diagnosis.diagnose import Diagnoser, Diagnosis
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.rules import BUILT_IN
from tests.diagnosis.truth import FALSE, TRUE, graded
from tests.subjects import adaptive

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("factor", "claimed", "grade"),
    [(2, 2, TRUE), (2, 3, FALSE), (math.nan, math.nan, FALSE)],
    ids=["true", "another factor", "only NaN speaks for it"],
)
def test_a_claim_about_the_rate(factor, claimed, grade, monkeypatch):
    class Scaled(adaptive.Adam):
        state = None

        def moved(self, p, move):
            return p - self.n(factor) * move

    cause = Hypothesis("claim", "so", "the-update", options=lambda o: {"lr": claimed * o["lr"]})
    explanation = Explanation(BUILT_IN["adam"], (cause,))
    monkeypatch.setattr(
        Diagnoser,
        "diagnose",
        lambda _, failures: [Diagnosis(failures[0], list(failures), cause, explanation)],
    )
    assert graded(Scaled, only="rule").grade == grade
