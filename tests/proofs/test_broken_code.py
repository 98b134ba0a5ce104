"""The proofs must stop when the code that they are about, or a prover, is broken."""

import ast
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import z3
from sympy import Symbol

import spec.adam
import steplaw
from proofs import all_theorems
from proofs.__main__ import main
from proofs.drivers import RULES
from proofs.mutation.mutants import functions
from proofs.outcome import PROVED, Verdict
from proofs.provers import floats, identities, inequalities
from proofs.provers.counts import ANY_STEP, LATER_STEP
from proofs.provers.symbols import run
from proofs.theorems import adaptive
from steplaw.optim import reference, runner
from steplaw.tracing import normal_form

THEOREMS = {each.name: each for each in all_theorems()}


def beginning_with(loaded, statement):
    (function,) = (each for each in functions(loaded.__module__) if each.loaded is loaded)
    definition = deepcopy(function.definition)
    definition.body[:0] = ast.parse(statement).body
    return function.running(definition)


@pytest.mark.parametrize("name", [name for name in RULES if name != "regression"])
def test_a_fault_at_step_1000_stops_the_proofs(name, capsys):
    with beginning_with(RULES[name].step, "if t == 1000: p = -p"):
        assert main([f"{name}-equals-spec"]) == 1
    assert "compares the count n + 1 with 1000" in capsys.readouterr().out


def test_it_stops_every_theorem_about_adams_step():
    about = [x for x in THEOREMS.values() if "adam" in x.rules and "refusals" not in x.name]
    about = [x for x in about if not x.name.startswith(("spec-", "special-rates", "counts-"))]
    with beginning_with(RULES["adam"].step, "if t == 1000: p = -p"):
        assert {each.name for each in about if "with 1000" not in each.check().detail} == set()


@pytest.mark.parametrize(
    "test", ["now.count == 1000", "S(now.count) == 1000", "now.param + 1 != 3", "not now.gradient"]
)
def test_the_spec_cannot_branch_on_a_symbol_either(test):
    with beginning_with(spec.adam.point, f"if {test}: return None"):
        assert THEOREMS["adam-equals-spec"].check().detail.startswith("TypeError: the ")


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("adam", "if not o.amsgrad: state = {k: x for k, x in state.items() if 'max' not in k}"),
        ("sgd", "if o.momentum is None: state = {}"),
        ("rmsprop", "if o.centered and state and 'grad_avg' not in state: g = -g"),
        ("adam", "if 'exp_avg' not in state: t = 1"),
    ],
    ids=["switched off", "momentum paused", "switched on late", "first gradient late"],
)
def test_a_fault_that_needs_a_change_within_a_run_is_refuted(name, fault):
    with beginning_with(RULES[name].step, fault):
        assert THEOREMS[f"{name}-equals-spec"].check().verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    "use",
    [
        *("t == 1000", "t != 1000", "t > 1000", "1000 <= t", "t - 999", "min(t, 1000)"),
        *("t in (5, 1000)", "t in {1000}", "t % 1000", "t // 1000", "t & 255", "2**t", "t * 0.5"),
        *("int(t)", "float(t)", "range(t)", "[0, 1][t]", "str(t)", "f'{t}'", "np.int16(t)"),
        *("x == x", "x > x", "x", "{x}", "float(x)", "int(x)", "max(x, x)"),
    ],
)
def test_code_cannot_look_at_a_symbol(use):
    with pytest.raises(TypeError):
        run(lambda ar, x, t: bool(eval(use, {"np": np, "x": x, "t": t})), Symbol("x"), t=LATER_STEP)


def test_a_comparison_has_an_answer_only_if_every_count_gives_the_same():
    assert LATER_STEP != 1
    assert LATER_STEP >= 2
    assert ANY_STEP
    with pytest.raises(TypeError, match="compares the count"):
        assert ANY_STEP != 1


def abort(*_):
    raise RuntimeError("aborted")


def last_listing_only(self, slot, rows, grad, options, whole=reference.RowByRow._update_rows):
    whole(self, slot, rows[-1:], grad[-1:], options)


@pytest.mark.parametrize("theorem", ["sparse-equals-spec", "sparse-equals-dense"])
@pytest.mark.parametrize(
    ("owner", "name", "wrong"),
    [
        (reference.RowByRow, "_update_rows", abort),
        (reference.RowByRow, "_update_rows", last_listing_only),
        (runner.Runner, "_write", abort),
        (runner, "with_totals", lambda ar, pieces: lambda: ar),
    ],
)
def test_a_broken_sparse_loop_stops_the_proofs(theorem, owner, name, wrong, monkeypatch):
    monkeypatch.setattr(owner, name, wrong)
    assert main([theorem]) == 1


def is_its_subject(theorem, code):
    """Not the code that merely declares a rule, or hands it its options."""
    file = code.co_filename
    if theorem.name.startswith("spec-"):
        return file.startswith(spec.__path__[0])
    if not file.startswith(steplaw.__path__[0]):
        return False
    if theorem.name.endswith(("-refusals", "no-number-is-refused")):
        return code.co_name == "refusal"
    declares = Path(file).name in ("options.py", "rule.py")
    return "oracle" in theorem.rules or (Path(file).parent.name == "rules" and not declares)


@pytest.mark.parametrize("theorem", THEOREMS.values(), ids=THEOREMS)
def test_every_theorem_runs_shipped_code(theorem):
    def break_it(frame, event, _):
        if event == "call" and is_its_subject(theorem, frame.f_code):
            abort()

    sys.setprofile(break_it)
    try:
        outcome = theorem.check()
    finally:
        sys.setprofile(None)
    assert outcome.detail == "RuntimeError: aborted"


@pytest.fixture
def nothing_remembered():
    remembering = identities._equal, identities._is_proved
    for each in remembering:
        each.cache_clear()
    yield
    for each in remembering:
        each.cache_clear()


@pytest.mark.parametrize(
    ("owner", "name", "credulous", "theorem"),
    [
        (normal_form.NormalForm, "same", True, "plain-step-is-exact"),
        (identities, "_difference", None, "adagrad-equals-spec"),
        (inequalities, "decide", PROVED, "lion-move-is-bounded"),
        (floats, "decide", PROVED, "rate-nan"),
        (floats, "by_laws_alone", z3.BoolVal(True), "sum-of-squares-never-falls"),
        (adaptive, "same_operations", PROVED, "adamw-is-adam-without-decay"),
    ],
)
@pytest.mark.usefixtures("nothing_remembered")
def test_each_prover_has_a_control_that_it_alone_refutes(
    owner, name, credulous, theorem, monkeypatch
):
    monkeypatch.setattr(owner, name, lambda *_: credulous)
    assert THEOREMS[theorem].check_control().verdict is not Verdict.REFUTED
