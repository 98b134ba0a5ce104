import subprocess
import sys

import pytest
import z3

from proofs import confirm
from proofs.confirm import COUNTS, PAGE, Asked
from proofs.provers.smtlib import script
from proofs.provers.solver import REALS, is_valid, recording

x, y = z3.Reals("x y")
f = z3.FP("f", z3.Float32())
ABOUT_REALS, ABOUT_FLOATS = script(x > 0), script(f > 0)


@pytest.fixture
def second_solvers():
    pytest.importorskip("bitwuzla")
    pytest.importorskip("cvc5")
    return pytest.importorskip("proofs.provers.second_solvers")


@pytest.mark.live
@pytest.mark.usefixtures("second_solvers")
def test_the_second_solvers_confirm_what_the_page_says():
    # In a process of its own, since a prover does not ask again about what it has proved.
    command = [sys.executable, "-m", "proofs.confirm"]
    done = subprocess.run(command, cwd=PAGE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_page_counts_the_theorems():
    (counts,) = COUNTS.findall(PAGE.read_text("utf-8"))
    assert counts.startswith(confirm.theorem_count()), "run `python -m proofs.confirm --write`"


def test_a_remembered_answer_is_recorded_too():
    with recording() as queries:
        assert [is_valid(REALS, each) for each in (x * x >= 0, x * x >= 0, x > 0)] == [1, 1, 0]
    assert [each.answer for each in queries] == ["unsat", "unsat", "sat"]


def test_a_script_does_not_depend_on_names():
    assert script(x * y < x) == script(y * x < y) != script(x * y < y)


def test_an_operator_of_z3s_own_is_refused():
    with pytest.raises(ValueError, match="not among the standard operators"):
        script(x**y > 0)


FORMULAS = [
    (z3.And(z3.Or(), x > 0), "unsat"),
    (z3.And(z3.And(), z3.Product(x) == z3.Q(-1, 3)), "sat"),
    (z3.If(x > y, x, y) * x * x < y * x * x, "unsat"),
    (z3.And(z3.fpToIEEEBV(f) == 0x80000000, z3.fpIsZero(f)), "sat"),
    (z3.And(z3.fpToIEEEBV(f) == 0x80000000, z3.fpIsPositive(f)), "unsat"),
    (z3.And(z3.fpIsNaN(f), z3.Extract(0, 0, z3.fpToIEEEBV(f)) == 1), "sat"),
    (z3.fpFPToFP(z3.RNE(), f, z3.Float64()) == z3.FPVal(0.1, z3.Float64()), "unsat"),
]


@pytest.mark.live
@pytest.mark.parametrize(("formula", "answer"), FORMULAS, ids=range(len(FORMULAS)))
def test_a_script_means_what_its_formula_means(formula, answer, second_solvers):
    assert "to_ieee_bv" not in script(formula)
    assert second_solvers.second_answer(script(formula)) == answer


@pytest.mark.live
def test_a_query_beyond_the_limit_is_unknown(second_solvers, monkeypatch):
    monkeypatch.setattr(second_solvers, "MOST_POLLS", 0)
    assert second_solvers.second_answer(script(f * f * f == 3)) == "unknown"


@pytest.mark.live
@pytest.mark.parametrize(
    ("theorem", "second", "status", "shown"),
    [
        ("bound-holds-for-selections", "sat", 1, "Z3 says unsat, but the second solver says sat"),
        ("bound-holds-for-selections", "unsat", 1, "Z3 says sat, but the second solver says unsat"),
        ("bound-holds-for-selections", "unknown", 0, "undecided: bound-holds-for-selections-2"),
        ("rate-nan", "unknown", 1, "a query about floats is not confirmed"),
    ],
)
def test_other_answers(
    theorem, second, status, shown, second_solvers, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(second_solvers, "second_answer", lambda _: second)
    assert confirm.main([theorem, "--export", str(tmp_path)]) == status
    output = capsys.readouterr().out
    assert shown in output
    assert (f"{theorem}: 0 of" in output) == (second == "unknown")
    assert (tmp_path / f"{theorem}-2.unsat.smt2").read_text().endswith("(check-sat)\n")


def test_repeats_do_not_make_up_for_an_undecided_proof():
    easy = [Asked("easy", ABOUT_REALS, "unsat", "unsat")] * 99
    hard = Asked("hard", script(x * y > 0), "unsat", "unknown")
    assert list(confirm.shortfalls(easy)) == []
    assert list(confirm.shortfalls([*easy, hard])) == [
        "fewer than 90% of the distinct proofs about reals are confirmed"
    ]


def test_stale_counts_are_seen_and_put_right(tmp_path, monkeypatch):
    monkeypatch.setattr(confirm, "PAGE", page := tmp_path / "trust.md")
    page.write_text(PAGE.read_text("utf-8"), "utf-8")
    asked = [Asked("a", ABOUT_FLOATS, "sat", "sat"), Asked("b", ABOUT_REALS, "unsat", "unknown")]
    assert list(confirm.stale_counts(asked, rewrites=False))
    assert not list(confirm.stale_counts(asked, rewrites=True))
    assert not list(confirm.stale_counts(asked, rewrites=False))
    words = " ".join(page.read_text("utf-8").split())
    assert "1 of 1 queries about floats, and cvc5 0 of 1 about reals" in words


@pytest.mark.parametrize("arguments", [["no-such-theorem"], ["rate-nan", "--write"]])
def test_a_usage_error(arguments):
    with pytest.raises(SystemExit, match="2"):
        confirm.main(arguments)
