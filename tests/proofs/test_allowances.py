"""An allowance that is made unsound, or far too wide, must stop a proof."""

import pkgutil
from dataclasses import replace

import numpy as np
import pytest

from proofs.coverage import BOUND
from proofs.drivers import RULES
from proofs.mutation import mutants
from proofs.outcome import Verdict
from steplaw import bound
from steplaw.bound import contract, half_enclosure
from steplaw.bound.enclosure import EnclosureArithmetic
from steplaw.bound.half_enclosure import HalfArithmetic
from steplaw.bound.tally import POWER_OF_TWO, REPRESENTABLE
from steplaw.rules import regression
from tests.proofs.test_broken_code import THEOREMS, beginning_with

shown, sqrt = HalfArithmetic.shown, HalfArithmetic.sqrt


def all_are_powers_of_two(ar, known):
    depth = np.where(known.error == 0, POWER_OF_TWO, REPRESENTABLE)
    return half_enclosure._counted(EnclosureArithmetic.inexact(ar, *known), depth)


def exact_root_of_a_scalar(ar, x):
    return sqrt(ar, x) if np.ndim(x.value) else replace(sqrt(ar, x), inherited=0.0)


def shown_too_widely(ar, values):
    return shown(ar, values)._replace(error=100 * shown(ar, values).error)


@pytest.fixture
def fresh_bound():
    """The bound remembers results, which would hide a change or outlive it."""
    mutants._forget(half_enclosure.__name__)
    yield
    mutants._forget(half_enclosure.__name__)


@pytest.mark.usefixtures("fresh_bound")
@pytest.mark.parametrize(
    ("owner", "name", "changed", "theorem"),
    [
        (HalfArithmetic, "within", all_are_powers_of_two, "half-bound-is"),
        (HalfArithmetic, "sqrt", exact_root_of_a_scalar, "half-bound-is"),
        (HalfArithmetic, "scalar", EnclosureArithmetic.cells, "half-bound-is"),
        (HalfArithmetic, "shown", shown_too_widely, "shown-values-are"),
        (contract, "ROUNDINGS_BEFORE_STATE", 400, "narrow-inputs-are"),
        (contract, "ROUNDINGS_BEFORE_STATE", 3, "narrow-inputs-are"),
        (contract, "ROUNDINGS_OF_COMPENSATION", 400, "compensation-is"),
    ],
)
def test_a_changed_allowance_is_refuted(owner, name, changed, theorem, monkeypatch):
    monkeypatch.setattr(owner, name, changed)
    assert THEOREMS[f"{theorem}-sound-and-pinned"].check().verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    "test",
    [
        "isinstance(t, int) and t == 1000",
        "type(p).__name__ != 'Real'",
        "t.__class__ == int",
        "hasattr(ar, 'fmt')",
        "'Real' not in repr(p)",
        "ar.one is ar.one",
        "(lambda x: id(x) % 16)(p)",
    ],
)
def test_a_step_that_could_tell_a_symbol_stops_the_proof(test):
    with beginning_with(RULES["adam"].step, f"if {test}: p = -p"):
        assert "could tell a symbol" in THEOREMS["adam-equals-spec"].check().detail


@pytest.mark.parametrize(
    ("function", "rule"),
    [*((rule.step, name) for name, rule in RULES.items()), (regression.update, "regression")],
)
def test_no_rule_may_test_a_type(function, rule):
    with beginning_with(function, "isinstance(o, float)"):
        assert "could tell a symbol" in THEOREMS[f"{rule}-equals-spec"].check().detail


def test_nor_may_a_step_swallow_a_refusal():
    swallows = "try:\n    p = -p if t == 1000 else p\nexcept TypeError:\n    pass"
    with beginning_with(RULES["adam"].step, swallows):
        assert "catches an exception" in THEOREMS["adam-equals-spec"].check().detail


def test_each_module_of_the_bound_is_proved_tested_or_trusted():
    modules = {each.name for each in pkgutil.iter_modules(bound.__path__)}
    assert modules == {name for name, standing in BOUND.items() if any(standing)}
