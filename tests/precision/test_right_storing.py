"""Each way of storing passes its own contract, and fails those that it does not keep."""

from itertools import product

import pytest

import steplaw
from steplaw import optim
from steplaw.cases.plan import Plan
from steplaw.judging import roundings
from steplaw.numbers.codes import CODES
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FORMATS
from steplaw.rules import BUILT_IN
from tests.oracle.judging import ARITHMETIC, fails
from tests.pairs import in_turn
from tests.precision.contracts import breaks, check, contract_of
from tests.subjects import bare_of, storing, subjects_in
from tests.subjects.blind import right_storing

WAYS = {
    "nearest": storing.RoundsByBits,
    "master": storing.SplitMaster,
    "compensated": storing.Kahan,
    "stochastic": storing.AddsNoise,
}
# A master copy loses nothing that a compensation would keep.
NOT_KEPT = [p for p in product(WAYS, WAYS) if p[0] != p[1] and p != ("master", "compensated")]


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "hides"), in_turn(subjects_in(storing, right_storing), [0, 1]))
def test_it_keeps_its_own_contract(subject, hides):
    assert not breaks(
        bare_of(subject, "state") if hides else subject, (*ARITHMETIC[:2], "precision")
    )


@pytest.mark.slow
@pytest.mark.parametrize(("way", "claimed"), NOT_KEPT)
def test_it_fails_the_ways_that_it_does_not_keep(way, claimed):
    only = "precision/f*" if (way, claimed) == ("compensated", "master") else "precision/*.gradient"
    assert fails("adamw", WAYS[way], "bfloat16", only, contract={"update": claimed})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "claim"),
    [
        (storing.RoundsEachTerm, "compute=float32"),
        (storing.Kahan, "compute=float32 update=compensated"),
        (storing.NarrowState, "compute=float32 state=float32"),
        (storing.NarrowState, "state=float32"),
        (storing.AdamW, "compute=float32 state=bfloat16"),
        (storing.AdamW, "state=bitsandbytes-8bit"),
        (storing.EightBit, "state=torchao-4bit"),
    ],
)
def test_it_fails_a_claim_on_its_arithmetic_or_its_hidden_state(subject, claim):
    hidden = bare_of(subject, "state")
    assert fails("adamw", hidden, "bfloat16", "precision/[cq]*", contract=contract_of(claim))


def test_float32_arithmetic_gives_a_fine_resolution_that_is_true():
    how = {"words": "compute=float32", "case": "precision/cancelling"}
    resolution = check(storing.AdamW, **how).resolution
    assert resolution <= 0.001

    for by in (1 + 2 * resolution, 1 - 2 * resolution):

        class Off(storing.AdamW):
            def write(self, p, s, decay, move, by=by):
                super().write(p, s, decay, move * storing.F(by))

        assert fails("adamw", Off, "bfloat16", how["case"], contract={"compute": "float32"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "apparent"),
    [
        (storing.NarrowState, storing.NarrowState.keeps),
        (storing.Master, storing.Master.keeps),
        (storing.Kahan, "update=compensated"),
        (storing.CarriesTheError, storing.CarriesTheError.keeps),
        (storing.DrawsANeighbour, storing.DrawsANeighbour.keeps),
    ],
)
def test_with_nothing_declared_a_note_gives_the_flags(subject, apparent):
    report = check(subject, "", case="precision", strict=True)
    assert report.conforms and report.apparent_precision == contract_of(apparent)
    assert " ".join(f"--precision {word}" for word in apparent.split()) in report.notes[-1].text


@pytest.mark.slow
def test_identify_gives_the_contract_too():
    found = steplaw.identify(storing.Master, dtype="bfloat16")
    assert found.precision == contract_of(storing.Master.keeps)
    assert "--precision update=master" in str(found)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("subject", [storing.AddsNoise, storing.DrawsANeighbour])
def test_a_right_stochastic_subject_passes_on_any_seed(subject, seed):
    class Seeded(subject):
        def __init__(self, params, lr, betas, eps, weight_decay):
            super().__init__(params, lr, betas, eps, weight_decay, seed)

    assert not fails(
        "adamw", Seeded, "bfloat16", "precision/r*", contract=contract_of(subject.keeps)
    )


@pytest.mark.parametrize("name", ["sgd", "rmsprop", "adam"])
def test_the_chance_of_a_false_alarm_is_shared_among_enough_cases(name):
    plan = Plan(BUILT_IN[name], BFLOAT16, contract={"update": "stochastic"}, mix=FLOAT16)
    cases = plan.cases([check for check in plan.checks if check.is_statistical])
    assert 20 < len(list(cases)) <= roundings.MOST_CASES


CONTRACTS = [
    ("sgd", "bfloat16", None, "compute=float32 update=nearest state=bfloat16 grad=float32"),
    ("adamw", "float16", "float32", "update=master state=float32"),
    ("adagrad", "bfloat16", "float16", "update=stochastic"),
    ("storm", "bfloat16", None, "update=compensated"),
    ("adam", "float32", None, "state=torchao-4bit"),
    ("rmsprop", "float32", "bfloat16", "grad=bfloat16"),
    ("sgd", "float32", None, "update=compensated"),
    ("sgd", "float32", None, "update=stochastic compute=float64"),
    ("sgd.executorch", "float16", None, "compute=float32"),
    ("storm.caffe2", "bfloat16", None, "compute=float32 update=master"),
    ("adamw", "float64", None, "state=float32"),
    ("adamw", "float32", None, "state=bfloat16"),
    ("sgd.keras", "float16", "bfloat16", ""),
    *(("rmsprop", "bfloat16", None, f"state={code}") for code in CODES),
]


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "dtype", "mix", "words"), CONTRACTS)
def test_the_reference_keeps_whichever_contract_it_is_checked_under(rule, dtype, mix, words):
    subject, precision = getattr(optim, BUILT_IN[rule].class_name), contract_of(words)
    checks, mix = ("precision/[cinq]*", "accuracy/sharp"), FORMATS.get(mix)
    assert not fails(rule, subject, dtype, checks, mix=mix, contract=precision)
