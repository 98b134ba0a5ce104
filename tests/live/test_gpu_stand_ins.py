"""What a machine with a GPU would do, emulated on a CPU from upstream's source. No GPU is used."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import steplaw
from steplaw.protocol.child import Child
from steplaw.subjects.workers import pool, runtimes

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live

DESCENT = """
def step(p, g, lr):
    {deed}
    p -= lr * g
"""
ONE_CASE = "rule/first-step/plain.0"


@pytest.fixture
def subject(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def written(on_import, deed="pass", name="on_a_gpu"):
        Path(f"{name}.py").write_text(on_import + DESCENT.format(deed=deed))
        return f"{name}.py:step"

    return written


# Asking whether there is a GPU starts the driver, which a forked process then cannot use.
ASKS_FOR_A_GPU = "import os, torch\ntorch.cuda.is_available()\nASKED_IN = os.getpid()\n"
USES_THE_DRIVER = "assert os.getpid() == ASKED_IN, 'Cannot re-initialize CUDA in forked subprocess'"


def test_a_process_that_has_loaded_pytorch_is_never_forked(subject, monkeypatch):
    name = subject(ASKS_FOR_A_GPU, USES_THE_DRIVER, "asks_for_a_gpu")
    assert steplaw.check("sgd", name, case=ONE_CASE)
    monkeypatch.setitem(sys.modules, "asks_for_a_gpu", module := __import__("asks_for_a_gpu"))
    assert steplaw.check("sgd", module.step, case=ONE_CASE)


def test_a_subject_that_no_new_interpreter_can_import_still_runs_in_a_worker(monkeypatch):
    module = type(sys)("nowhere_on_the_path")
    exec("import os" + DESCENT.format(deed=f"assert os.getpid() != {os.getpid()}"), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert steplaw.check("sgd", module.step, case=ONE_CASE)


def test_nothing_is_forked_on_macos(monkeypatch):
    monkeypatch.setattr(runtimes, "_RUNTIMES", set())
    monkeypatch.setattr(runtimes, "Path", lambda _: SimpleNamespace(read_bytes=bytes))
    assert runtimes.survives_fork()
    monkeypatch.setattr(sys, "platform", "darwin")
    assert not runtimes.survives_fork()


class FusedOnCuda(torch.optim.AdamW):
    """It has counted the step by the time that the kernel looks at the strides."""

    def step(self):
        stepped = [p for group in self.param_groups for p in group["params"] if p.grad is not None]
        if all(p.is_contiguous() and p.grad.is_contiguous() for p in stepped):
            return super().step()
        for state in self.state.values():
            state["step"] += 1
        raise RuntimeError("params, grads, exp_avgs must have same dtype, device, and layout")


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_kernel_that_refuses_strides_conforms(device):
    how = {"case": "behaviour/layouts behaviour/search", "search": 20, "device": device, "jobs": 0}
    report = steplaw.check("adamw", FusedOnCuda, **how)
    assert report and any("same dtype, device, and layout" in x for x in report.not_tested)


def test_jax_multiplies_in_whole_float32():
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    seen = set()

    def muon(learning_rate):
        seen.add(jax.config.jax_default_matmul_precision)  # None is TF32 on an A100
        return optax.contrib.muon(learning_rate)

    assert steplaw.check("muon.optax", muon, case=ONE_CASE, jobs=0)
    assert seen == {"float32"} and jax.config.jax_default_matmul_precision is None


# As torch.utils.cpp_extension does, it holds a lock file while its compiler runs.
BUILDS = """
import os, shutil, subprocess, time
def build(program, seconds):
    shutil.copy(shutil.which("sleep"), program)
    open("lock", "x").close()
    try:
        subprocess.run([f"./{program}", str(seconds)])
    finally:
        os.remove("lock")
"""


def test_a_build_is_given_its_time(subject, monkeypatch):
    monkeypatch.setattr(pool, "LEAST_TIME_TO_LOAD", 2)
    on_import = subject(BUILDS + "build('ninja', 4)\n")
    assert steplaw.check("sgd", on_import, case=ONE_CASE, timeout=0.5)
    in_a_step = subject(BUILDS, "os.path.exists('nvcc') or build('nvcc', 2)")
    assert steplaw.check("sgd", in_a_step, case=ONE_CASE, timeout=0.5)


def test_a_subject_that_is_ended_releases_its_lock(subject):
    name = subject(BUILDS, "build('no-compiler', 1000)")
    report = steplaw.check("sgd", name, case=ONE_CASE, timeout=0.5, shrink=False)
    assert [each.id for each in report.failures] == ["timed-out"]
    assert not Path("lock").exists()


def test_the_chosen_device_is_the_current_one_during_a_step(monkeypatch):
    current = [0]
    monkeypatch.setattr(torch.cpu, "set_device", current.append)
    monkeypatch.setattr(torch.cpu, "current_device", lambda: current[-1])

    def step(p, g, lr):
        assert current[-1] == 1, "Triton launches on the current device"
        p -= lr * g

    assert steplaw.check("sgd", step, arrays="torch", device="cpu:1", case=ONE_CASE, jobs=0)
    assert current[-1] == 0


def test_a_worker_takes_only_the_gpu_memory_that_it_needs(subject):
    name = subject("import os\nassert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'false'\n")
    assert steplaw.check("sgd", name, case=ONE_CASE, jobs=2)


def test_the_generators_of_every_device_are_seeded(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    with torch.random.fork_rng():
        runtimes.seed_generators(7)
    assert seeds == [7]


def test_a_long_wait_gets_time_for_each_launch():
    launches = "import sys, time; count = int(input()); time.sleep(count * 3e-5); print('ok')"
    child = Child([sys.executable, "-c", launches], timeout=1)
    child.send("65530\n", 0, 65530)
    assert child.line() == "ok"
    child.close()


@pytest.mark.parametrize(
    ("library", "version", "words"),
    [("torch", "2.5.1+cu121", "PyTorch 2.6 or later, not 2.5.1"), ("jax", "0.4.9", "needs JAX")],
)
def test_an_old_library_is_refused_by_name(library, version, words, monkeypatch):
    monkeypatch.setattr(pytest.importorskip(library), "__version__", version)
    with pytest.raises(steplaw.CheckError, match=words):
        steplaw.check("sgd", lambda p, g, lr: p - lr * g, arrays=library, jobs=0)


def test_a_device_without_float64_is_not_the_subjects_fault(monkeypatch):
    def zeros(*size, dtype=None, device=None):
        if dtype is torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return torch.empty(*size, dtype=dtype)

    monkeypatch.setattr(torch, "zeros", zeros)
    with pytest.raises(steplaw.CheckError, match="nothing could be tested: cpu has no float64"):
        steplaw.check("sgd", torch.optim.SGD, dtype="float64", device="cpu", case="rule", jobs=0)


def test_bitsandbytes_on_cuda_is_told_its_dialect():
    def step(p, g, m, v, t, lr, beta1, beta2, eps, wd):
        m[...], v[...] = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        root = (1 - beta2**t) ** 0.5
        p -= lr * root / (1 - beta1**t) * m / (v**0.5 + eps * root)
        p *= 1 - lr * wd

    report = steplaw.check("adamw", step, case="rule", jobs=0)
    assert "decay=after-update" in report.dialect
