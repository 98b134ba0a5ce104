"""steplaw harms neither a user's files nor their tools."""

import fcntl
import inspect
import os
import resource
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import steplaw
from steplaw import checkpoint, fast, optim
from steplaw.cli import main
from tests.subjects import misses

MINE = "mine.py:SGD"
SOURCE = f"import numpy as np\n\n{inspect.getsource(misses.SGD)}"
QUICKLY = "--case rule/first-step"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_subject(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)


def run(line, **how):
    words = [sys.executable, "-m", "steplaw", *line.split()]
    return subprocess.run(words, **{"capture_output": True, "text": True} | how)


@pytest.mark.parametrize(
    "line",
    [
        f"check sgd {MINE} --json mine.py",
        f"check sgd {MINE} --json link",
        "check sgd mine:SGD --json mine.py",
        f"identify {MINE} --json ./mine.py",
        "check sgd --json mine.py -- python mine.py",
        "cases sgd --offer mine.py -o mine.py",
    ],
)
def test_an_input_is_never_written_over(line, capsys):
    Path("link").symlink_to("mine.py")
    assert main(line.split()) == 2 and "which is an input" in capsys.readouterr().err
    assert Path("mine.py").read_text() == SOURCE


@pytest.mark.slow
@pytest.mark.parametrize("line", ["vectors sgd.tape -o old", "cases sgd.tape --quick -o old"])
def test_a_write_that_fails_leaves_the_old_file(line):
    Path("old").write_text("good")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))  # noqa: E731
    assert run(line, preexec_fn=limit).returncode == 2
    assert Path("old").read_text() == "good" and sorted(os.listdir()) == ["mine.py", "old"]


def test_an_unwritable_folder_is_noticed_before_the_check(capsys):
    assert main(["check", "sgd", "nowhere.py:S", "--json", "/proc/report.json"]) == 2
    assert "cannot write" in capsys.readouterr().err


def test_a_closed_pipe_changes_neither_the_status_nor_the_file():
    reading, writing = os.pipe()
    os.close(reading)
    done = run(f"check sgd {MINE} {QUICKLY} --json r.json", capture_output=False, stdout=writing)
    os.close(writing)
    assert done.returncode == 0 and '"conforms": true' in Path("r.json").read_text()


def test_a_report_can_go_to_a_stream():
    assert '"conforms": true' in run(f"check sgd {MINE} {QUICKLY} --json /dev/stdout").stdout


@pytest.mark.parametrize(
    ("project", "flag", "cause"),
    [("[[tool.steplaw]]", "lr=1", "single brackets"), ("", "lr={[1]:2}", "--with lr cannot be")],
)
def test_bad_input_is_named(project, flag, cause, capsys):
    Path("pyproject.toml").write_text(project)
    assert main(["check", "sgd", MINE, "--with", flag]) == 2
    assert cause in capsys.readouterr().err


def test_any_name_can_be_printed_to_an_ascii_terminal():
    done = run("init c dé", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and "d\\xe9" in done.stdout


def test_the_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"steplaw {version('steplaw')}\n"


def test_an_interrupted_step_of_a_trainer_is_undone():
    class Interrupted(fast.Regression):
        def _train(self, *arguments):
            super()._train(*arguments)
            raise KeyboardInterrupt

    trainer = Interrupted([np.ones(2)], [[1.0, 2.0]], [4.0], [[0, 1]], lr=0.25, momentum=0.5)
    with pytest.raises(KeyboardInterrupt):
        trainer.step()
    checkpoint.save("run", trainer)
    stored = checkpoint.read("run")
    assert stored.parameters.tolist() == [1, 1] and not stored.accumulators.any()
    assert stored.progress.update == 0


def test_threads_may_step_disjoint_parameters_of_one_optimizer():
    grads = list(np.random.default_rng(0).standard_normal((2, 1 << 19), np.float32))
    apart, together = ([np.zeros_like(grad) for grad in grads] for _ in range(2))
    one_by_one, shared = fast.Adam(apart), fast.Adam(together)
    parts = [[grads[0], None], [None, grads[1]]]
    threads = [
        threading.Thread(target=lambda g=g: [shared.step(g) for _ in range(8)]) for g in parts
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for _ in range(8):
        one_by_one.step(grads)
    assert all(map(np.array_equal, apart, together))


@pytest.mark.parametrize("module", [optim, fast])
@pytest.mark.parametrize("strides", [(0, 8), (8, 8)])
def test_a_gradient_whose_cells_overlap_cannot_be_overwritten(module, strides):
    param = np.ones((2, 2))
    grad = np.lib.stride_tricks.as_strided(np.ones(4), (2, 2), strides)
    with pytest.raises(ValueError, match="share memory"):
        module.ExecuTorchSGD([param], lr=1, weight_decay=0.5).step([grad])
    assert (param == 1).all()


def test_building_groups_takes_work_in_proportion_to_their_number():
    def lines_run(count):
        groups, lines = [{"params": [np.ones(1)]} for _ in range(count)], []

        def trace(*_):
            lines.append(None)
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        fast.SGD(groups)
        sys.settrace(earlier)
        return len(lines)

    assert lines_run(400) < 11 * lines_run(40)


@pytest.mark.parametrize(
    "flags",
    [
        "--with lr=DIGITS",
        "--with lr=-DIGITS",
        "--timeout DIGITS",
        "--cells DIGITS",
        "--jobs DIGITS",
    ],
)
@pytest.mark.parametrize("count", [400, 5000])
def test_a_number_too_large_to_hold_gets_a_short_message(flags, count, capsys):
    words = flags.replace("DIGITS", "9" * count).split()
    assert main(["check", "sgd", MINE, *QUICKLY.split(), *words]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert flags.removeprefix("--with ").strip("-")[:2] in line and len(line) < 1100


@pytest.mark.parametrize("when", ["\nos.chdir('away')", "\n    os.chdir('/'); os.chdir(AWAY)"])
def test_a_subject_that_changes_directory_does_not_move_the_report(when):
    Path("away").mkdir()
    step = "def step(p, g, lr):\n    p -= lr * g"
    Path("mover.py").write_text(f"import os\nAWAY = os.path.abspath('away')\n{step}{when}")
    here, words = Path.cwd(), f"check sgd mover.py:step {QUICKLY} --jobs 0 --json out.json"
    assert main(words.split()) == 0
    assert Path.cwd() == here and Path("out.json").exists() and not list(Path("away").iterdir())


def test_a_live_program_on_windows_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr("steplaw.subjects.program.os", type("os", (), {"name": "nt"}))
    with pytest.raises(steplaw.CheckError, match=r"needs Linux or macOS.*steplaw cases"):
        steplaw.check("sgd", ["kernel.exe"])


def test_on_macos_a_checkpoint_is_flushed_to_the_drive(monkeypatch):
    trainer, calls = fast.Regression([[1.0]], [[1.0]], [4.0], [[0]], lr=0.25), []
    monkeypatch.setattr("steplaw.atomic.sys", type("sys", (), {"platform": "darwin"}))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, request: calls.append(request))
    checkpoint.save("run", trainer)
    assert calls == [51, 51]


@pytest.mark.live
@pytest.mark.parametrize("pins", ["pytest==7.2.1 pluggy==1.0.0", "pytest==6.2.5"])
def test_the_plugin_is_inert_under_an_old_pytest(pins):
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", "old", *pins.split()]
    subprocess.run(install, check=True)
    Path("test_it.py").write_text("import sys\ndef test_it(): assert 'numpy' not in sys.modules")
    words = [sys.executable, "-m", "pytest", "-p", "steplaw.pytest_plugin", "test_it.py"]
    env = os.environ | {"PYTHONPATH": "old", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert pins.split()[0].replace("==", "-") in done.stdout and "1 passed" in done.stdout
