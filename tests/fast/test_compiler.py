"""When the compiler is called, what it keeps on disk, and who may call it at once."""

import os
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest

from steplaw import fast
from steplaw.fast.compiled import library

PRELUDE = """
import sys
import numpy as np
from steplaw import fast

def step(size=3, name="TapeSGD", dtype=np.float32):
    p = np.full(size, 3, dtype)
    getattr(fast, name)([p], lr=0.5).step([np.full(size, 2, dtype)])
    assert (p == (4 if name == "AutodiffSGD" else 2)).all()
"""


def needs_compiler(mode):
    marks = pytest.mark.parametrize("jit", [mode], indirect=True)
    return lambda test: pytest.mark.live(marks(test))


def run(program, cache):
    """In a process of its own, which has compiled nothing yet."""
    command = [sys.executable, "-W", "error", "-c", PRELUDE + dedent(program)]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_a_wrong_setting_is_refused_by_the_constructor(monkeypatch):
    monkeypatch.setenv("STEPLAW_JIT", "yes")
    with pytest.raises(ValueError, match="must be auto, always or never, not 'yes'"):
        fast.SGD([np.ones(1)])


def test_without_the_extra_only_always_is_refused(monkeypatch):
    monkeypatch.setattr(library, "_is_installed", lambda: False)
    monkeypatch.setenv("STEPLAW_JIT", "auto")
    assert library.chosen_mode() == "never"
    monkeypatch.setenv("STEPLAW_JIT", "always")
    with pytest.raises(ValueError, match=r"steplaw\[jit\]"):
        fast.SGD([np.ones(1)])


@needs_compiler("auto")
def test_only_work_that_repays_it_loads_the_compiler(tmp_path):
    program = """
        for _ in range(1000):
            step(10_000)
        step(1 << 20)
        assert "llvmlite" not in sys.modules
        for _ in range(8):
            step(1 << 20)
        assert "llvmlite" in sys.modules
    """
    run(program, tmp_path)


@needs_compiler("always")
def test_the_cache_spares_the_compiler_unless_it_is_damaged(tmp_path):
    run("step()", tmp_path)
    whole = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    run("from steplaw.fast.compiled import machine; del machine._compiled; step()", tmp_path)
    cut, changed = whole
    cut.write_bytes(whole[cut][:100])
    changed.write_bytes(whole[changed].replace(b"\xc3", b"\xcc"))
    run("step()", tmp_path)
    assert {file: file.read_bytes() for file in whole} == whole


@needs_compiler("always")
def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    run("step()", tmp_path / "file")


@needs_compiler("always")
def test_threads_compile_at_once_while_the_process_forks(tmp_path):
    program = """
        import os, warnings
        from concurrent.futures import ThreadPoolExecutor

        warnings.filterwarnings("ignore", ".*multi-threaded")
        kinds = [(name, dtype) for name in ("TapeSGD", "AutodiffSGD") for dtype in "efd"] * 2
        with ThreadPoolExecutor(6) as pool:
            steps = [pool.submit(step, 1 << 20, *kind) for kind in kinds]
            for _ in range(3):
                if (child := os.fork()) == 0:
                    step(1 << 20, "SGD")
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        for each in steps:
            each.result()
    """
    run(program, tmp_path)


@pytest.mark.parametrize("jit", ["always"], indirect=True)
@pytest.mark.parametrize(
    "words",
    [
        pytest.param("sgd steplaw.fast:SGD --quick", marks=pytest.mark.live),
        pytest.param("adamw steplaw.fast:AdamW --case bits", marks=pytest.mark.live),
        pytest.param("sgd steplaw.fast:SGD", marks=pytest.mark.exhaustive),
        pytest.param("adamw steplaw.fast:AdamW --dtype bfloat16", marks=pytest.mark.exhaustive),
    ],
)
def test_the_oracle_passes_the_compiled_path_under_its_profile(words, tmp_path):
    arguments = f"check {words} --with profile=torch-fma --profile torch-fma".split()
    run(f"from steplaw.cli import main; sys.exit(main({arguments}))", tmp_path)
    assert list(tmp_path.rglob("run_*")), "the workers compiled nothing"
