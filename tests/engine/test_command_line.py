import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from steplaw.cli import main
from steplaw.rules import BUILT_IN

EXAMPLE = Path(__file__).parents[2] / "docs/examples/my_sgd.py"
RIGHT, WRONG = f"{EXAMPLE}:MySGD", f"{EXAMPLE}:ZeroBufferSGD"
STEP = "\n    def step(self, grads): "


@pytest.fixture
def steplaw(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        status = main(shlex.split(line))
        return status, *capsys.readouterr()

    return run


def test_the_status_is_the_verdict_and_the_json_says_the_same(steplaw):
    assert steplaw(f"check sgd {RIGHT} --case rule --json right.json")[0] == 0
    assert steplaw(f"check sgd {WRONG} --case rule --json wrong.json")[0] == 1
    right, wrong = (json.loads(Path(f"{name}.json").read_text()) for name in ("right", "wrong"))
    assert (right["version"], right["conforms"], right["findings"]) == (1, True, [])
    assert not wrong["conforms"]
    [finding] = wrong["findings"]
    assert finding["id"] == "first-step-dampened"
    assert finding["inputs"] == ["p=0  g=1  lr=1  momentum=0.5  dampening=0.5"]
    assert finding["outcome"] == "expected -1, got -0.5"


@pytest.mark.slow
def test_a_reported_case_runs_again_alone_with_the_same_explanation(steplaw):
    _, whole, _ = steplaw(f"check sgd {WRONG} --quick")
    status, alone, _ = steplaw(re.search(r"again: steplaw (.*)", whole)[1])
    assert status == 1
    assert "1 of 1 cases fail" in alone
    described = re.compile(r"(?s)FAIL.*?found in")
    assert described.search(whole)[0] == described.search(alone)[0]
    assert len(whole.splitlines()) <= 29


@pytest.mark.slow
def test_the_seed_alone_decides_the_search(steplaw):
    def searched(seed):
        flags = f"--case behaviour/search --search 9 --no-shrink --seed {seed}"
        return steplaw(f"check sgd.autodiff {RIGHT} {flags}")[1]

    first = searched(1)
    assert "FAIL  behaviour/search" in first
    assert first == searched(1)
    assert first.partition("\n")[2] != searched(2).partition("\n")[2]


@pytest.mark.slow
def test_notes_and_profiles_fail_only_on_request(steplaw):
    assert steplaw(f"check sgd {RIGHT} --case edges")[0] == 0
    assert steplaw(f"check sgd {RIGHT} --case edges --strict")[0] == 1
    assert steplaw(f"check sgd {RIGHT} --case bits --profile plain")[0] == 0
    status, out, _ = steplaw(f"check sgd {RIGHT} --case bits --profile torch-fma")
    assert status == 1
    assert "the bits are not those of torch-fma" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "source", "cause"),
    [
        (f"check sdg {RIGHT}", "", "did you mean sgd?"),
        ("check sgd nowhere.py:A", "", "there is no file nowhere.py"),
        ("check sgd no_such_module:A", "", "No module named 'no_such_module'"),
        ("check sgd mine.py", "", "write file.py:Class"),
        ("check sgd", "", "name one subject"),
        ("check", "", "RULE"),
        ("check sgd mine.py:A", "B = 1", "mine.py has no A"),
        ("check sgd mine.py:A", "def (", "SyntaxError"),
        ("check sgd mine.py:A", "raise RuntimeError('two\\nlines')", "RuntimeError: two lines"),
        ("check sgd mine.py:A", "import sys; sys.exit(0)", "SystemExit"),
        ("check sgd mine.py:A", "A = 3", "not a class"),
        ("check sgd mine.py:A", "class A: pass", "no step method"),
        ("check sgd mine.py:A", f"class A:\n    def __init__(self, p): ...{STEP}...", "no lr"),
        (
            "check sgd mine.py:A",
            f"class A:\n    def __init__(self, p, lr, size): ...{STEP}...",
            "--with size=VALUE",
        ),
        (
            "check sgd mine.py:A --quick",
            f"class A:\n    def __init__(self, p, lr): ...{STEP}raise NotImplementedError('later')",
            "nothing could be tested: later",
        ),
        (f"check sgd {RIGHT} --dtype int8", "", "no dtype 'int8'"),
        (f"check sgd {RIGHT} --with fused", "", "NAME=VALUE"),
        (f"check sgd {RIGHT} --with fused=True", "", "no keyword 'fused'"),
        (f"check sgd {RIGHT} --with momentum=much", "", "momentum cannot be 'much'"),
        (f"check sgd {RIGHT} --with momentum=-1", "", "momentum must not be below zero"),
        ("check sgd steplaw.fast:SGD --with profile=fancy", "", "no profile 'fancy'"),
        (f"check sgd {RIGHT} --profile fancy", "", "no profile 'fancy'"),
        (f"check sgd {RIGHT} --case rule/nothing", "", "matches 'rule/nothing'"),
        (f"check sgd {RIGHT} --seed -1", "", "seed"),
        (f"check sgd {RIGHT} --search 99999999", "", "search"),
        (f"check sgd {RIGHT} --json no/such.json", "", "there is no directory no"),
        (f"check sgd {RIGHT} --loud", "", "--loud"),
        ("explain sgd#nothing", "", "no clause 'nothing'"),
        ("explain ../README", "", "there is no page"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(steplaw, line, source, cause):
    Path("mine.py").write_text(source)
    status, out, err = steplaw(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_subjects_words_stay_text_and_off_the_report(steplaw):
    shout = r"print('noise'); raise RuntimeError('\x1b[2J[red]\nCONFORMS\u202e')"
    Path("mine.py").write_text(f"class A:\n    def __init__(self, p, lr): ...{STEP}{shout}")
    status, out, err = steplaw("check sgd mine.py:A --case rule")
    assert (status, out) == (2, "")
    assert r"RuntimeError: \x1b[2J[red] CONFORMS\u202e" in err
    sometimes = f"self.lr = lr{STEP}\n        if self.lr < 1: {shout}"
    Path("mine.py").write_text(f"class A:\n    def __init__(self, p, lr): {sometimes}")
    status, out, _ = steplaw("check sgd mine.py:A --case rule")
    assert status == 1
    assert r"RuntimeError: \x1b[2J[red] CONFORMS\u202e" in out
    assert "noise" not in out
    assert all(line.isprintable() and line != "CONFORMS" for line in out.splitlines())


def test_rules_lists_every_rule_with_its_profiles(steplaw):
    status, out, _ = steplaw("rules")
    assert status == 0
    assert re.findall(r"(?m)^\S+", out) == list(BUILT_IN)
    assert "plain, torch-fma" in out


@pytest.mark.slow
def test_a_terminal_gets_progress_and_colour_and_a_pipe_neither():
    command = [sys.executable, "-m", "steplaw", "check", "sgd", RIGHT, "--case", "rule/first-step"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert b"\x1b" not in piped.stdout
    assert not piped.stderr
    screen, terminal = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    environment["TERM"] = "xterm"
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # raised at the end
            while chunk := reader.read(4096):
                shown += chunk
    assert b"diagnosis" in shown
    assert b"\x1b[1;32mCONFORMS" in shown


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('rule = "SGD"\nreason = "r"\nfinding = "f"', "there is no rule 'SGD'"),
        ('rule = "sgd"\nreason = "r"\nfinding = "f"\ndtype = "half"', "there is no dtype 'half'"),
        ('rule = "sgd"\nfinding = "f"', "needs a reason"),
        ('rule = "sgd"\nreason = "r"', "needs a finding or a check"),
        ('rule = "sgd"\nreason = "r"\nfault = "f"', "has the key 'fault'"),
        ("rule = ", "pyproject.toml: Invalid value"),
    ],
)
def test_a_deviation_that_could_never_apply_is_refused(steplaw, keys, cause):
    Path("pyproject.toml").write_text(f"[[tool.steplaw.deviations]]\n{keys}")
    status, _, err = steplaw(f"check sgd {RIGHT}")
    assert status == 2
    assert cause in err
