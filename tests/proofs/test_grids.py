"""The prover for code that rounds must assume nothing false, and notice when that code breaks."""

import numpy as np
import pytest
import z3

from proofs.outcome import PROVED, Verdict
from proofs.provers import grids
from proofs.provers.branches import Path
from proofs.provers.grid_numbers import Unknowns
from proofs.provers.grids import Claim, Witness, for_all
from proofs.provers.solver import MOSTLY_LINEAR, is_valid
from proofs.theorems import contracts, sums
from steplaw.bound import allowed, contract, ranges
from steplaw.bound.tally import Tally
from steplaw.numbers import grid
from steplaw.numbers.formats import BFLOAT16, FLOAT16
from steplaw.optim import stores

DIRECTIONS = (np.floor, np.ceil, np.trunc, np.rint, grid.nearest_with_ties_down)


@pytest.mark.parametrize("x", [0, 1, -1, 1 + 2**-8, 2 - 2**-9, -3.3, 2**-14, -(2**-25), 1e-40])
def test_what_numpy_gives_meets_the_facts(x):
    def results(inputs):
        number = inputs.real("x")
        rounded = [grid.rounded(number, BFLOAT16, each) for each in DIRECTIONS]
        return [number, *rounded, grid.gap_at(number, FLOAT16), grid.rounded(rounded[0], FLOAT16)]

    unknowns = Unknowns(Path([]))
    same = [
        (a == b).term for a, b in zip(results(unknowns), results(Witness({"x": x})), strict=True)
    ]
    assert not is_valid(MOSTLY_LINEAR, z3.Not(z3.And(*unknowns.facts, *same)))


def test_hypotheses_that_nothing_meets_prove_nothing():
    outcome = for_all(lambda x: Claim(x.real("a") > 0, [x.real("a") > 1, x.real("a") < 1]))
    assert outcome.verdict is Verdict.UNDECIDED


def test_a_claim_that_fails_on_one_path_is_refuted():
    outcome = for_all(lambda x: Claim(x.real("a") < 0 if x.real("a") > 7 else np.True_))
    assert outcome.verdict is Verdict.REFUTED


def test_a_control_is_refuted_only_after_z3(monkeypatch):
    monkeypatch.setattr(grids, "decide", lambda *_: PROVED)
    assert contracts.drift_of_a_master_copy_is_bounded.check_control().verdict is Verdict.PROVED


def one_term_short(self, summed=Tally.summed, **along):
    whole = summed(self, **along)
    return Tally(whole.depth, whole.terms - 1, whole.least)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "wrong", "theorem"),
    [
        (grid, "nearest_with_ties_up", np.floor, contracts.legal_stores_are_allowed),
        (ranges, "neighbours", ranges.nearest, contracts.legal_stores_are_allowed),
        (stores, "STOCHASTIC", "never", contracts.stochastic_rounding_is_unbiased),
        (stores, "MASTER", "never", contracts.hidden_numbers_keep_small_moves),
        (contract, "ROUNDINGS_OF_COMPENSATION", 1, contracts.drift_of_a_compensated_sum_is_bounded),
        (allowed, "gap_at", lambda *_: 0.0, contracts.resolution_holds_after_a_store),
        (Tally, "summed", one_term_short, sums.sums_have_one_bound_in_any_order),
    ],
)
def test_broken_code_stops_its_theorem(owner, name, wrong, theorem, monkeypatch):
    monkeypatch.setattr(owner, name, wrong)
    outcome = theorem.check()
    assert outcome.verdict is Verdict.REFUTED or "Z3 has a counterexample" in outcome.detail
