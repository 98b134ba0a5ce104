import ast
import importlib
import inspect
import pkgutil

import pytest

from proofs import mutate
from proofs.__main__ import main
from proofs.theorems import agreement, storm
from steplaw import rules
from steplaw.rules import sgd

MODULES = [f"steplaw.rules.{found.name}" for found in pkgutil.iter_modules(rules.__path__)]


@pytest.mark.parametrize("module", [*map(importlib.import_module, MODULES)], ids=MODULES)
def test_no_operator_is_passed_over(module):
    changed = {each.change.split("  ->  ")[0] for each in mutate.mutants(module)}
    for node in ast.walk(ast.parse(inspect.getsource(module))):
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


@pytest.mark.slow
def test_every_changed_operator_is_refuted(capsys):
    assert mutate.main([]) == 0, capsys.readouterr().out
