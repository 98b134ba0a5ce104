"""A message says what to do next, and the commands in it work."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import steplaw
from steplaw import fast
from steplaw.cases.plan import Plan
from steplaw.cli import EXAMPLES, main
from steplaw.report.commands import LiveCommands
from steplaw.rules import BUILT_IN
from tests.protocol.speaker import results_of
from tests.protocol.test_bad_programs import program

SOURCE = """
def wrong(p, g, lr, size=1, label=None):
    return p - size * lr * g if label == "1" else p - lr * g

def needs_torch(p, g, lr):
    p.sub_(g, alpha=lr)

class NeedsTorch:
    def __init__(self, params, lr):
        self.params = [each.detach() for each in params]

    def step(self, grads): ...
"""
ONE = "rule/first-step/plain.0"
ZERO_BUFFER = f"{Path(__file__).parents[2]}/docs/examples/my_sgd.py:ZeroBufferSGD"


@pytest.fixture(autouse=True)
def _in_a_folder_with_subjects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my step.py").write_text(SOURCE)


def words_of(command):
    """As a real shell splits it."""
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True)
    name, *words = printed.split("\0")[:-1]
    assert name == "steplaw"
    return words


def first_failure(words):
    assert main([words[0], "--json", "report.json", *words[1:]]) == 1
    findings = json.loads(Path("report.json").read_text())["findings"]
    return next(each for each in findings if each["severity"] == "failure")


def assert_is_the_same_case(first, again):
    assert again["cases"] == first["cases"][:1]
    for key in ("place", "inputs", "outcome", "again"):
        assert again[key] == first[key]


@pytest.mark.parametrize(
    "flags",
    [
        "--case accuracy/realistic/plain.* --seed 3 --dtype bfloat16 --mix float16 --cells 2 "
        "--precision compute=float32 --choose first-step=dampened",
        pytest.param("--case behaviour/search/1?? --search 120", marks=pytest.mark.slow),
    ],
)
def test_a_failure_gives_the_command_that_runs_its_case(flags, capsys):
    keywords = ["--with", "size=-1", "--with", "label='1'", "--no-shrink"]
    first = first_failure(["check", "sgd", "my step.py:wrong", *keywords, *flags.split()])
    assert f"      again: {first['again']}\n" in capsys.readouterr().out
    assert_is_the_same_case(first, first_failure(words_of(first["again"])))


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["--case edges/refusals --strict", "--case bits --profile torch-fma"]
)
def test_so_does_one_that_fails_only_on_request(flags):
    first = first_failure(["check", "sgd", "my step.py:wrong", "--no-shrink", *flags.split()])
    assert_is_the_same_case(first, first_failure(words_of(first["again"])))


@pytest.mark.slow
def test_a_program_is_quoted_and_cannot_steer_the_terminal():
    command = [*program(), "it's \\1 \x1b[2J\u202e é", ""]
    first = first_failure(["check", "sgd", "--case", ONE, "--no-shrink", "--", *command])
    words = words_of(first["again"])
    assert first["again"].isprintable() and words[words.index("--") + 1 :] == command
    assert_is_the_same_case(first, first_failure(words))


def test_flags_that_only_say_how_to_run_are_kept():
    plan = Plan(BUILT_IN["sgd"], huge=True, device="cuda:1")
    commands = LiveCommands(plan, {}, "mine.py:step", 2.5, "torch", "cuda:1", {})
    flags = "--arrays torch --device cuda:1 --timeout 2.5 --huge"
    assert commands.command() == f"steplaw check sgd mine.py:step {flags}"


def uphill(p, g, lr):
    return p + lr * g


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "keywords"),
    [(uphill, {}), ("my step.py:wrong", {"size": np.float32(-1), "label": "1"})],
)
def test_what_no_word_can_name_gets_a_call_in_python(subject, keywords):
    report = steplaw.check("sgd", subject, keywords=keywords, case=ONE, seed=1, shrink=False)
    printed = []
    exec(report.failures[0].again, {**globals(), "print": printed.append})
    assert printed == [report]


def test_verify_gives_the_three_steps_that_run_a_case_again():
    def run_program(cases, results):
        def build(params, lr, **options):
            return fast.SGD(params, 0 * lr, **options)

        Path(results).write_text(results_of(BUILT_IN["sgd"], build, Path(cases).read_text()))

    how = "--case accuracy/realistic/plain.* --seed 2 --dtype float64 --with momentum=0.0"
    assert main(["cases", "sgd", *how.split(), "-o", "my cases"]) == 0
    run_program("my cases", "my results")
    first = first_failure(["verify", "my cases", "my results", "--name", "kernel"])
    write, run, verify = first["again"].splitlines()
    assert main(words_of(write)) == 0
    run_program(*re.fullmatch(r"YOUR_PROGRAM < (\S+) > (\S+)", run).groups())
    again = first_failure(words_of(verify))
    assert_is_the_same_case(first, again | {"again": first["again"]})


@pytest.mark.slow
def test_the_command_for_another_dialect_passes():
    report = steplaw.check("sgd", ZERO_BUFFER, case="rule/first-step")
    assert report.dialect_command in str(report)
    assert main(words_of(report.dialect_command)) == 0
    assert main(words_of(re.search("steplaw explain .*", str(report))[0])) == 0


@pytest.mark.parametrize(
    "name", ["needs_torch", pytest.param("NeedsTorch", marks=pytest.mark.slow)]
)
def test_a_subject_that_cannot_take_numpy_arrays_is_told_of_the_others(name):
    with pytest.raises(steplaw.CheckError, match=r"AttributeError.*--arrays torch"):
        steplaw.check("sgd", f"my step.py:{name}", case=ONE)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["check", "sgd", "my step.py:wrang"], "did you mean wrong?"),
        (["check", "sgd", "my step.py:wrong", "--case", "rules"], "select a level (rule, "),
        (["verify"], "see `steplaw verify --help`"),
        (["veryfi"], "see `steplaw --help`"),
    ],
)
def test_an_error_says_what_to_do(words, advice, capsys):
    assert main(words) == 2
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize("command", EXAMPLES, ids=lambda command: command.__name__)
def test_help_shows_examples_with_real_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for example in EXAMPLES[command]:
        name, *words = shlex.split(example)
        if name == "steplaw":
            assert main([words[0], "--help", *words[1:]]) == 0
            assert example in capsys.readouterr().out
