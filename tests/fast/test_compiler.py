"""When the compiler is called, what it keeps on disk, and who may call it at once."""

import os
import re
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
WITHOUT_COMPILING = "from steplaw.fast.compiled import machine; del machine._compiled; step()"
USES_NUMPY = "steplaw cannot compile, and uses NumPy: .*"


def needs_compiler(mode):
    marks = pytest.mark.parametrize("jit", [mode], indirect=True)
    return lambda test: pytest.mark.live(marks(test))


def run(program, cache, complaint=""):
    """In a process of its own, which has compiled nothing yet."""
    command = [sys.executable, "-W", "error", "-c", PRELUDE + dedent(program)]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.fullmatch(complaint, done.stderr.strip())


def entries(cache):
    return {file: file.read_bytes() for file in cache.rglob("*") if file.is_file()}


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
    whole = entries(tmp_path)
    run(WITHOUT_COMPILING, tmp_path)
    cut, changed = whole
    cut.write_bytes(whole[cut][:100])
    changed.write_bytes(whole[changed].replace(b"\xc3", b"\xcc"))
    run("step()", tmp_path)
    assert entries(tmp_path) == whole


@needs_compiler("always")
def test_an_entry_is_not_run_under_another_name(tmp_path):
    run("step(); step(name='SGD', dtype=np.float64)", tmp_path)
    whole = entries(tmp_path)
    first, *others = whole
    for each in others:
        each.write_bytes(whole[first])
    run("step(); step(name='SGD', dtype=np.float64)", tmp_path)
    assert entries(tmp_path) == whole


@needs_compiler("always")
@pytest.mark.parametrize("opening", ["folder to all", "folder to the group", "file", "owner"])
def test_code_that_another_user_can_write_is_not_loaded(opening, tmp_path):
    run("step()", tmp_path)
    program = WITHOUT_COMPILING
    for file in entries(tmp_path):
        if opening == "file":
            file.chmod(0o666)
        elif opening == "owner":
            program = f"import os; os.geteuid = lambda: {os.geteuid() + 1}; {WITHOUT_COMPILING}"
        else:
            file.parent.chmod(0o777 if opening == "folder to all" else 0o770)
    run(program, tmp_path, complaint=f"{USES_NUMPY}'_compiled' is not defined")


# With `auto`, the compiler is first wanted in the middle of this run.
LONG_RUN = """
def trained():
    p, g = np.ones(1 << 20, np.float32), np.linspace(-1, 1, 1 << 20, dtype=np.float32)
    optimizer = fast.AdamW([p])
    for _ in range(10):
        optimizer.step([g])
    return p.tobytes()

bits = trained()
import os
os.environ["STEPLAW_JIT"] = "never"
assert bits == trained()
"""


@needs_compiler("auto")
def test_an_old_llvmlite_leaves_the_work_to_numpy(tmp_path, monkeypatch):
    install = [sys.executable, "-m", "pip", "install", "-q", "llvmlite==0.44.0", "--target"]
    subprocess.run([*install, tmp_path / "old"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "old"), prepend=os.pathsep)
    run(LONG_RUN, tmp_path, complaint=f"{USES_NUMPY}0.44.0 is older than 0.45")


@needs_compiler("auto")
def test_so_does_one_that_fails_to_import(tmp_path, monkeypatch):
    (tmp_path / "llvmlite.py").write_text("raise OSError('no shared library')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    run(LONG_RUN, tmp_path, complaint=f"{USES_NUMPY}no shared library")


@needs_compiler("auto")
@pytest.mark.parametrize("before", ["", "for _ in range(9): step(1 << 20)"], ids=["first", "later"])
def test_so_does_a_process_that_may_not_make_executable_memory(before, tmp_path):
    """Linux has PR_SET_MDWE since 6.3. Without it, llvmlite's own test is made to fail."""
    denial = """
import ctypes
if sys.platform != "linux" or ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):
    from llvmlite import binding
    def denied(): raise OSError("cannot allocate executable memory")
    binding.check_jit_execution = denied
"""
    run(before + denial + LONG_RUN, tmp_path, complaint=f"{USES_NUMPY}executable memory.*")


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
        pytest.param("sgd steplaw.fast:SGD", marks=pytest.mark.live),
        pytest.param("adamw steplaw.fast:AdamW --case bits", marks=pytest.mark.live),
        pytest.param("adamw steplaw.fast:AdamW --dtype bfloat16", marks=pytest.mark.slow),
    ],
)
def test_the_oracle_passes_the_compiled_path_under_its_profile(words, tmp_path):
    arguments = f"check {words} --with profile=torch-fma --profile torch-fma --quick".split()
    run(f"from steplaw.cli import main; sys.exit(main({arguments}))", tmp_path)
    assert list(tmp_path.rglob("run_*")), "the workers compiled nothing"
