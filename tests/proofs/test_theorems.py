import pytest

from proofs import all_theorems, theorems_about
from proofs.__main__ import main, report
from proofs.outcome import PROVED, refuted, undecided
from proofs.theorem import by_sympy
from steplaw.rules import BUILT_IN


def test_the_theorems_of_the_core_rules_are_proved(capsys):
    assert main(["--quick", "sgd", "storm", "regression"]) == 0, capsys.readouterr().out


@pytest.mark.slow
def test_every_theorem_is_proved_and_every_control_refuted(capsys):
    status = main(["--quick"])
    table = capsys.readouterr().out
    assert status == 0, table
    assert f"{sum(not each.is_long for each in all_theorems())} proved" in table


@pytest.mark.slow
@pytest.mark.parametrize("name", [each.name for each in all_theorems() if each.is_long])
def test_the_long_theorems_too(name, capsys):
    assert main([name]) == 0, capsys.readouterr().out


@pytest.mark.parametrize("rule", BUILT_IN)
def test_every_rule_of_the_oracle_has_its_theorems(rule):
    names = [each.name for each in theorems_about(BUILT_IN[rule].page)]
    assert ("special-rates" in names) != rule.startswith("adafactor")  # which caps its rate
    assert any(name.endswith("equals-spec") for name in names)
    assert any("refus" in name for name in names)


def test_theorems_can_be_told_apart_and_read():
    theorems = all_theorems()
    assert len({each.name for each in theorems}) == len(theorems)
    for each in theorems:
        assert each.statement.endswith((".", ".)")), each.name
        assert each.control_arguments, each.name
        assert set(each.rules) <= {*BUILT_IN, "oracle"}, each.name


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
