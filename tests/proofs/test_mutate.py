import sys
from dataclasses import replace

import pytest
import z3

from proofs import mutate
from proofs.drivers import RULES
from proofs.mutation import trials
from proofs.mutation.mutants import MODULES, functions, mutants
from proofs.mutation.survivors import SURVIVORS
from proofs.outcome import refuted
from proofs.provers import solver
from proofs.theorem import by_z3
from proofs.theorems import theorems_about


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_no_function_that_a_step_reaches_is_passed_over(rule):
    called, own = set(), replace(rule, is_own=True)  # which takes every path to learn what it uses
    sys.setprofile(lambda frame, *_: called.add((frame.f_globals["__name__"], frame.f_code)))
    try:
        assert own.uses
    finally:
        sys.setprofile(None)
    for module, code in called:
        if module in MODULES and "ar" in code.co_varnames[:1] and module != "steplaw.rules.uses":
            assert code in [each.loaded.__code__ for each in functions(module)]
    assert rule.step.__code__ in {code for _, code in called}


@pytest.mark.parametrize(
    ("module", "change"),
    [
        ("steplaw.rules.adam", "o.lr / c1 -> o.lr * c1"),
        ("steplaw.rules.radam", "5 -> 6"),
        ("steplaw.rules.sgd_dialects", "t == 1 -> t != 1"),
        ("steplaw.rules.lamb", "trust_ratio(ar, o, p, u) -> trust_ratio(ar, o, u, p)"),
        ("steplaw.rules.adam", "g = loss_gradient(ar, o, p, g) -> pass"),
        ("steplaw.rules.lion", "m -> state.get('exp_avg', ar.zero)"),
        ("steplaw.rules.adagrad", "t -> t + 1"),
        ("steplaw.rules.storm", "-> if t != 1000: return move(ar, s, p, g, h, state)"),
        ("spec.adagrad", "sum_of_squares(now) -> sum_of_squares(now.before)"),
        ("steplaw.bound.enclosure", "max(self.depth, other.depth) -> self.depth"),
    ],
)
def test_each_kind_of_edit_is_made(module, change):
    assert any(each.change.endswith(change) for each in mutants(module))


@pytest.fixture
def only_the_plain_step(monkeypatch):
    tape = [each for each in theorems_about("sgd.tape") if each.name == "sgd.tape-equals-spec"]
    monkeypatch.setattr(mutate, "all_theorems", lambda: tape)
    return tape[0]


def test_survivors_are_named_and_the_code_is_put_back(only_the_plain_step, capsys):
    assert mutate.main(["rules.sgd", "-v"]) == 1
    verdicts = {
        line.split(": ", 1)[1]: line.split()[0] for line in capsys.readouterr().out.splitlines()
    }
    assert verdicts["-lr -> lr  (sgd.tape-equals-spec)"] == "refuted"
    assert verdicts["p = decayed_before(ar, o, p) -> pass"] == "SURVIVED"
    assert verdicts["ar.one - o.dampening -> ar.one + o.dampening"] == "NOT"
    assert only_the_plain_step.check().verdict == "proved"


@pytest.mark.usefixtures("only_the_plain_step")
def test_an_explanation_without_a_survivor_is_an_error(monkeypatch, capsys):
    monkeypatch.setitem(SURVIVORS, "a reason", {"steplaw.rules.sgd.step": ["-o.lr -> o.lr"]})
    mutate.main(["rules.sgd"])
    assert "STALE     steplaw.rules.sgd.step: -o.lr -> o.lr" in capsys.readouterr().out


@pytest.mark.usefixtures("only_the_plain_step")
def test_a_run_resumes_until_a_source_changes(tmp_path, monkeypatch):
    cache = tmp_path / "results"
    mutate.main(["rules.sgd", "--cache", str(cache)])
    rows = cache.read_text()
    mutate.main(["rules.sgd", "--cache", str(cache)])
    assert cache.read_text() == rows
    assert len(trials.Record(cache).caught) == len(rows.splitlines()) > 0
    monkeypatch.setattr(trials, "_digest", lambda: "other")
    assert not trials.Record(cache).caught


def test_a_query_that_runs_out_of_time_catches_nothing(monkeypatch):
    @by_z3("sgd", control="none")
    def has_no_factors():
        x, y = (z3.ZeroExt(64, each) for each in z3.BitVecs("x y", 64))
        yield solver.decide(solver.FLOATS, [], x * y != (2**61 - 1) * (2**59 - 55), refuted)

    monkeypatch.setattr(solver, "RESOURCE_LIMIT", 0)  # which is no limit
    with trials._remembering_proofs():
        assert trials._how_caught(has_no_factors, seconds=0.2) is None


def test_an_unknown_module_is_a_usage_error(capsys):
    with pytest.raises(SystemExit):
        mutate.main(["rules.sdg"])
    assert "no module 'rules.sdg'" in capsys.readouterr().err


def test_explanations_name_functions_that_exist():
    named = {name for each in SURVIVORS.values() for name in each}
    assert named <= {each.name for module in MODULES for each in functions(module)}


@pytest.mark.slow
def test_the_command_finds_no_survivor_in_three_small_modules(capsys):
    """`make mutate` takes them all."""
    assert mutate.main(["rules.lion", "rules.adagrad", "spec.adamax"]) == 0, capsys.readouterr().out
