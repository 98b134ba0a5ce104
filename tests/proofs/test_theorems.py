import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proofs import all_theorems, drivers, theorems_about
from proofs.__main__ import main, report
from proofs.outcome import PROVED, refuted, undecided
from proofs.theorem import by_sympy
from steplaw import catalog, optim
from steplaw.numbers.formats import FLOAT64
from steplaw.numbers.profiles import CAFFE2, PLAIN
from steplaw.numbers.rounded import RoundedArithmetic
from steplaw.rules import storm, storm_caffe2
from steplaw.rules.options import lift
from steplaw.rules.rule import Stepped


def test_every_theorem_is_proved_and_every_control_refuted(capsys):
    status = main(["--quick"])
    table = capsys.readouterr().out
    assert status == 0, table
    assert f"{sum(not each.is_long for each in all_theorems())} proved" in table


LONGEST = "adam-dialects-equal-spec"  # it takes minutes


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            each.name, marks=pytest.mark.exhaustive if each.name == LONGEST else pytest.mark.slow
        )
        for each in all_theorems()
        if each.is_long
    ],
)
def test_the_long_theorems_too(name, capsys):
    assert main([name]) == 0, capsys.readouterr().out


@pytest.mark.parametrize("rule", catalog.RULES)
def test_every_rule_of_the_oracle_has_its_theorems(rule):
    names = [each.name for each in theorems_about(catalog.RULES[rule].page)]
    assert ("special-rates" in names) != rule.startswith("adafactor")  # which caps its rate
    assert any(name.endswith("equals-spec") for name in names)
    assert any("refus" in name for name in names)


def test_theorems_can_be_told_apart_and_read():
    theorems = all_theorems()
    assert len({each.name for each in theorems}) == len(theorems)
    for each in theorems:
        assert each.statement.endswith((".", ".)")), each.name
        assert each.control_arguments, each.name
        assert set(each.rules) <= {*catalog.RULES, "oracle"}, each.name


def crashing():
    raise ZeroDivisionError("by design")
    yield


@pytest.mark.parametrize(
    ("claims", "control", "shown"),
    [
        ([PROVED, refuted("at x=1")], [refuted("")], "at x=1"),
        ([undecided("out of work")], [refuted("")], "out of work"),
        ([], [refuted("")], "nothing was claimed"),
        ([PROVED], [PROVED], "proved     proved"),
        ([PROVED], crashing(), "ZeroDivisionError: by design"),
    ],
)
def test_anything_but_a_proof_with_a_refuted_control_fails(claims, control, shown, capsys):
    @by_sympy("sgd", control="a control", outcomes=control)
    def sample(outcomes=claims):
        """A statement."""
        return outcomes

    assert not report([sample])
    table = capsys.readouterr().out
    assert shown in table
    assert "FAILED: 1 of 1" in table


def test_an_unknown_name_is_a_usage_error(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["sdg"])
    assert stop.value.code == 2
    assert "no rule or theorem 'sdg'" in capsys.readouterr().err


# The theorems loop over STORM's cells themselves. Those loops must be the reference's.

pairs = st.lists(st.floats(-4, 4), min_size=2, max_size=2)


def started(ar, start, grad_sq_sum):
    return drivers.Tensor([Stepped(ar.cell(p), {}) for p in start], ar.cell(grad_sq_sum))


@given(pairs, st.lists(st.tuples(pairs, pairs), min_size=1, max_size=3))
def test_the_storm_driver_is_the_reference(start, gradients):
    ar, param = RoundedArithmetic(FLOAT64, PLAIN), np.array(start)
    options = {"k": 0.1, "w": 0.3, "c": 7}
    reference, tensor = optim.Storm([param], **options), started(ar, start, 0)
    for g, h in gradients:
        reference.step([g], [h])
        cells = ([ar.cell(x) for x in each] for each in (g, h))
        tensor = drivers.storm_step(
            ar, lift(storm.STORM.options_type, options, ar.scalar), tensor, *cells
        )
    assert [cell.param.value for cell in tensor.cells] == param.tolist()


listings = st.lists(st.tuples(st.integers(0, 1), st.floats(-4, 4)), min_size=1, max_size=3)


@given(pairs, st.lists(listings, min_size=1, max_size=3))
def test_the_sparse_driver_is_the_reference(start, steps):
    ar, param = RoundedArithmetic(FLOAT64, CAFFE2), np.array(start)
    options = {"lr": -0.1, "momentum": 10, "beta": 0.1, "grad_sq_init": 0.01}
    reference, tensor = optim.Caffe2Storm([param], **options), started(ar, start, 0.01)
    for listed in steps:
        reference.step_sparse([tuple(map(np.array, zip(*listed, strict=True)))])
        o = lift(storm_caffe2.CAFFE2_STORM.options_type, options, ar.scalar)
        tensor = drivers.caffe2_step(ar, o, tensor, [(row, ar.cell(g)) for row, g in listed])
    assert [cell.param.value for cell in tensor.cells] == param.tolist()
