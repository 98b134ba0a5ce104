import ast
import inspect

import pytest

from proofs import mutate
from proofs.__main__ import main
from proofs.drivers import RULES
from proofs.theorems import agreement, storm
from steplaw import Option
from steplaw.oracle.diagnosis.mutants import functions_reached
from steplaw.rules import sgd
from tests.depth import one_in


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_no_operator_that_a_step_reaches_is_passed_over(rule):
    for function in functions_reached(rule.step):
        if function.__annotations__["return"] is Option:  # it only shares a name with `o.eps`
            continue
        module = inspect.getmodule(function)
        changed = {each.change.split("  ->  ")[0] for each in mutate.mutants(module)}
        for node in ast.walk(ast.parse(inspect.getsource(function))):
            if hasattr(node, "op") and not isinstance(node.op, ast.BitOr | ast.Not | ast.boolop):
                assert ast.unparse(node) in changed


def test_a_changed_operator_turns_the_command_red_and_is_put_back(capsys):
    mutant = next(each for each in mutate.mutants(sgd) if each.change == "-o.lr  ->  o.lr")
    with mutant.applied():
        assert main(["sgd-equals-spec"]) == 1
    assert "refuted    refuted" in capsys.readouterr().out
    assert main(["sgd-equals-spec"]) == 0


def test_survivors_are_named(monkeypatch, capsys):
    monkeypatch.setattr(mutate, "all_theorems", lambda: [agreement.tape, storm.sparse_equals_dense])
    assert mutate.main(["sgd"]) == 1
    printed = capsys.readouterr().out
    assert "ar.one - o.dampening  ->  ar.one + o.dampening" in printed
    assert "3 refuted by sgd.tape-equals-spec" in printed


@pytest.mark.parametrize(
    "modules", one_in(2, [["sgd_dialects", "storm", "lion"], []]), ids=["some", "all"]
)
def test_every_changed_operator_is_refuted(modules, capsys):
    assert mutate.main(modules) == 0, capsys.readouterr().out
