"""`steplaw init`, as far as it needs no compiler."""

import re
from pathlib import Path

import pytest

from steplaw.cases.plan import Plan
from steplaw.rules import BUILT_IN
from tests.rules import WITH_A_CLASS

STEP = """\
            g = -g if self.maximize else g
            p -= p.dtype.type(self.lr) * g
"""
TRAINING = """\
        row = self.inputs[self.progress["cursor"]]
        shares = list(zip(self.params, self.accumulators, self.placement))
        residual = sum(w @ row[held] for w, _, held in shares)
        residual -= self.targets[self.progress["cursor"]]
        for w, a, held in shares:
            a[:] = self.momentum * a + self.lr * (residual * row[held])
            w -= a
        update = self.progress["update"] + 1
        epoch, cursor = divmod(update, len(self.targets))
        self.progress = {"update": update, "epoch": epoch, "cursor": cursor}
"""


@pytest.mark.slow
@pytest.mark.parametrize("rule", WITH_A_CLASS)
def test_an_unfilled_step_runs_and_fails(steplaw, rule):
    assert steplaw("init", "python", "--rule", rule)[0] == 0
    only = ["--case", next(Plan(BUILT_IN[rule]).cases()).id, "--no-shrink"]
    status, printed = steplaw("check", rule, "subject.py:Subject", *only)
    assert status == 1 and "expected" in printed
    assert not re.search(r"lacks it: the options|changing |resuming \(", printed)
    usual = "everything but|sparse|left out|state|what the rule"
    assert re.findall(f"not tested: (?!{usual})", printed) == []


@pytest.mark.parametrize(
    ("rule", "step", "only"),
    [
        ("sgd", STEP, "behaviour/resume/plain.at-1"),
        ("sgd", STEP, "behaviour/changed-options/plain.lr"),
        ("regression", TRAINING, "behaviour/new-owners/momentum.even.scattered"),
    ],
    ids=["resume", "configure", "new-owners"],
)
def test_only_the_step_is_missing(steplaw, rule, step, only):
    steplaw("init", "python", "--rule", rule)
    subject = Path("subject.py")
    subject.write_text(re.sub(r" *# Your step goes here.*\n", step, subject.read_text()))
    status, printed = steplaw("check", rule, "subject.py:Subject", "--case", only)
    assert status == 0, printed


@pytest.mark.parametrize("name", ["kernel.c", "steplaw.h"])
def test_nothing_is_overwritten(steplaw, name):
    Path(name).write_text("mine")
    status, printed = steplaw("init", "c")
    assert status == 2 and f"{name} exists" in printed
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "mine"}


@pytest.mark.parametrize(("dtype", "is_offered"), [("float16", True), ("bfloat16", False)])
def test_tritons_interpreter_is_offered_where_it_rounds_rightly(steplaw, dtype, is_offered):
    status, printed = steplaw("init", "triton", "--dtype", dtype)
    assert status == 0 and ("TRITON_INTERPRET" in printed) == is_offered
    compile(Path("kernel.py").read_text(), "kernel.py", "exec")


@pytest.mark.parametrize(
    "words",
    [
        ["cobol"],
        ["c", "--rule", "sdg"],
        ["c", "--dtype", "int8"],
        ["rust", "--dtype", "bfloat16"],
        ["cuda", "--rule", "lion"],
        ["triton", "--rule", "adam.keras"],
        ["triton", "--dtype", "float64"],
    ],
)
def test_a_bad_request_writes_nothing(steplaw, words):
    status, printed = steplaw("init", words[0], "new", *words[1:])
    assert status == 2 and words[-1] in printed
    assert not list(Path().iterdir())
