"""Nothing that a Python subject does ends, stalls or pollutes a check, and nothing outlives one."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

import steplaw
from tests.subjects import misses

SOURCE = """
import ctypes, os, subprocess, threading, time

class S:
    def __init__(self, params, lr):
        self.params, self.lr = params, lr

    def step(self, grads):
        if {when}:
            {deed}
        for p, g in zip(self.params, grads):
            if g is not None:
                p -= self.lr * g
"""
MANY_DIMENSIONS = "any(p.ndim > 4 for p in self.params)"
QUICKLY = ["--case", "rule/first-step"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def subject(deed, when="True"):
    Path("mine.py").write_text(SOURCE.format(deed=deed, when=when))
    return "mine.py:S"


def command(*words):
    return [sys.executable, "-m", "steplaw", "check", "sgd.tape", *words]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("deed", "id", "words"),
    [
        ("ctypes.CDLL(None).exit(0)", "crashed", "exits with status 0"),
        ("os._exit(3)", "crashed", "exits with status 3"),
        ("ctypes.string_at(0)", "crashed", "dies of SIGSEGV"),
        ("os.kill(os.getppid(), 9); time.sleep(9)", "crashed", "dies of SIGKILL"),
        ("raise KeyboardInterrupt", "crashed", "KeyboardInterrupt"),
        ("time.sleep(1000)", "timed-out", "within 2 s"),
    ],
)
def test_it_is_a_finding_on_its_case_and_the_others_run(deed, id, words):
    how = {"case": "behaviour/r*", "timeout": 2, "shrink": False}
    report = steplaw.check("sgd.tape", subject(deed, MANY_DIMENSIONS), **how)
    [finding] = report.failures
    assert (finding.id, finding.cases) == (id, ("behaviour/ranks/plain",))
    assert words in finding.outcome and finding.place == "step 1"
    assert report.tested == steplaw.check("sgd.tape", misses.SGD, **how).tested


@pytest.mark.slow
def test_a_subject_that_always_exits_or_hangs_does_not_conform():
    assert not steplaw.check("sgd", misses.Exits, case="rule")
    report = steplaw.check("sgd", subject("time.sleep(1000)"), timeout=0.2)
    assert not report and "had hung 3 times" in report.not_tested[-1]


def test_an_exit_during_the_import_is_no_verdict():
    Path("mine.py").write_text("import os; os._exit(0)")
    with pytest.raises(steplaw.CheckError, match=r"fails to load.*status 0"):
        steplaw.check("sgd", "mine.py:S")


def test_its_output_and_its_threads_stay_out_of_the_report():
    deed = "os.write(1, b'noise'); threading.Thread(target=time.sleep, args=[1000]).start()"
    done = subprocess.run(
        command(subject(deed), *QUICKLY), capture_output=True, text=True, timeout=60
    )
    assert "noise" in done.stderr and "noise" not in done.stdout
    assert done.returncode == 0 and "[stray-thread]" in done.stdout


@pytest.mark.slow
def test_the_report_does_not_depend_on_the_number_of_workers():
    """Not even for a subject whose instances share state, and which draws random numbers."""
    shared = "S.steps = getattr(S, 'steps', 0) + 1; self.lr *= 1 + (S.steps > 40) * random()"
    name = subject(f"from random import random; {shared}")
    one, three = (steplaw.check("sgd.tape", name, quick=True, shrink=False, jobs=n) for n in (1, 3))
    assert not one and one == three


def test_a_local_class_that_cannot_be_pickled_is_checked():
    lock = threading.Lock()

    class Local(misses.SGD):
        def step(self, grads):
            assert lock
            super().step(grads)

    assert steplaw.check("sgd", Local, case="rule", jobs=2)


@pytest.mark.parametrize("jobs", [0, 1])
def test_each_check_loads_the_file_and_its_siblings_afresh(jobs):
    def conforms(folder, sign, sibling="kernel"):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, f"{sibling}.py").write_text(f"SIGN = {sign}1")
        deed = f"import {sibling}; grads = [{sibling}.SIGN * g for g in grads]"
        Path(folder, "mine.py").write_text(SOURCE.format(deed=deed, when=True))
        return steplaw.check(
            "sgd.tape", f"{folder}/mine.py:S", case="rule/first-step", jobs=jobs
        ).conforms

    assert conforms("a", "+") and not conforms("b", "-")
    assert not conforms("a", "-")
    assert conforms("c", "+", sibling="pytest") and sys.modules["pytest"] is pytest


def test_a_debugger_stops_in_the_subject():
    done = subprocess.run(
        command(subject("breakpoint()"), "--case", "rule/first-step/plain.0", "--no-shrink"),
        input="p 'the rate is', self.lr\nc\n",
        capture_output=True,
        text=True,
    )
    assert "('the rate is', 1.0)" in done.stderr and done.returncode == 0


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_the_check(ending):
    pids = 'f\'{os.getpid()} {os.getppid()} {subprocess.Popen(["sleep", "1000"]).pid}\''
    deed = (
        f"print({pids}, file=open('draft', 'w', 1)); os.rename('draft', 'pids'); time.sleep(1000)"
    )
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command(subject(deed), *QUICKLY), preexec_fn=heed) as check:
        assert eventually(Path("pids").exists)
        os.kill(check.pid, ending)
    assert check.returncode != 0
    assert eventually(lambda: not any(map(is_running, Path("pids").read_text().split())))
