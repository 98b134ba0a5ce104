"""A fault that needs a long list, or one pass of a loop to meet another, must stop the proof."""

import ast
from contextlib import contextmanager

import pytest

import spec.principles
import spec.regression
import spec.storm_caffe2
from proofs.outcome import Verdict
from proofs.provers import code
from steplaw.numbers.totals import with_totals
from steplaw.optim.reference import RowByRow
from steplaw.optim.runner import Runner
from steplaw.rules import regression
from tests.proofs.test_broken_code import THEOREMS

TURN = "listed = list(calls.of(piece))"
WRITE = "reduced |= self._write(piece, [results[call] for call in listed], options)"
SEND = "terms.update(zip(held, products(share, inputs), strict=True))"


@contextmanager
def edited(function, old, new):
    text = ast.unparse(code.definition_of(function))
    assert old in text
    (line,) = (each for each in text.splitlines() if old in each)
    indent = line[: len(line) - len(line.lstrip())]
    with code.running(
        function, ast.parse(text.replace(old, new.replace("\n", f"\n{indent}"))).body[0]
    ):
        yield


FAULTS = {
    "sparse-loop-equals-spec": [
        (RowByRow._update_rows, "rows.tolist()", "rows.tolist()[:1000]"),
        (RowByRow._update_rows, "rows.tolist()", "rows.tolist()[1:]"),
        (RowByRow._update_rows, "rows.tolist()", "dict.fromkeys(rows.tolist())"),
        (RowByRow._update_rows, "rows.tolist()", "reversed(rows.tolist())"),
        (RowByRow._update_rows, "(row, ...)", "(row % 65536, ...)"),
        (RowByRow._update_rows, "grad[n, ...]", "grad[row, ...]"),
        (RowByRow._update_rows, "grad[n, ...]", "grad[n if n < 1000 else 0, ...]"),
        (Runner._run_calls, TURN, "listed = list(calls.of(pieces[0]))"),
        (Runner._run_calls, TURN, "listed = [begun[piece.at[0]]]"),
        (Runner._run_calls, TURN, f"{TURN}\nif len(reduced) > 1000: continue"),
        (Runner._run_calls, WRITE, f"{WRITE}\nbreak"),
        (Runner._run_calls, WRITE, f"{WRITE}\npiece.slot.state |= reduced"),
        (
            Runner._run_calls,
            WRITE,
            f"{WRITE}\npiece.slot.turns = vars(piece.slot).get('turns', 0) + 1",
        ),
        (with_totals, "terms.append(wanted.term)", "terms = [wanted.term]"),
        (with_totals, "terms.append(wanted.term)", "terms.append(wanted.term)\nbreak"),
        (with_totals, "ar.sum(terms)", "ar.sum(terms[:1000])"),
    ],
    "spec-takes-repeats-in-turn": [
        (spec.principles.faded_sum, "kept[index + 1:]", "kept[index + 1:][:1000]"),
        (spec.principles.faded_sum, "kept[index + 1:]", "kept[index:]"),
        (spec.storm_caffe2.sparse_point, "samples[:n + 1]", "samples"),
    ],
    "regression-equals-spec": [
        (regression.step, "range(len(row))", "range(min(len(row), 1000))"),
        (regression.step, "row[i] for i in held", "row[i] for i in range(len(held))"),
        (regression.step, "row[i] for i in held", "row[i] for i in sorted(held)"),
        (regression.step, SEND, f"{SEND}\nbreak"),
        (regression.step, SEND, f"{SEND}\nheld[0]"),
        (regression.step, SEND, f"if len(terms) < 1000: {SEND}"),
        (regression.prediction, "total + term", "term"),
        (regression.update, "in cells]", "in cells[:1000]]"),
        (spec.regression.prediction, "w * x", "w * x * w"),
    ],
}


@pytest.mark.parametrize(
    ("theorem", "function", "old", "new"),
    [(theorem, *fault) for theorem, faults in FAULTS.items() for fault in faults],
)
def test_a_fault_in_a_loop_stops_the_proof(theorem, function, old, new):
    with edited(function, old, old):
        assert THEOREMS[theorem].check().verdict is Verdict.PROVED
    with edited(function, old, new):
        assert THEOREMS[theorem].check().verdict is not Verdict.PROVED


def test_rows_that_are_all_read_before_any_is_written_are_refuted():
    """That is wrong only where a row is repeated."""
    definition = code.definition_of(Runner._run_calls)
    turns = next(each for each in definition.body if isinstance(each, ast.For))
    stale = ast.parse("for piece, begins in zip(pieces, begun): listed = [begins]").body[0]
    turns.target, turns.iter, turns.body[0] = stale.target, stale.iter, stale.body[0]
    with code.running(Runner._run_calls, definition):
        assert THEOREMS["sparse-loop-equals-spec"].check().verdict is Verdict.REFUTED
