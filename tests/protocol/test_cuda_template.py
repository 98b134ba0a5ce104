"""What `steplaw init cuda` writes. nvcc compiles it, but it runs only on a stand-in."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from steplaw import check
from tests.protocol.kernels import WARNINGS
from tests.protocol.templates import failures, runs_of_the_manual, written

pytestmark = [pytest.mark.live, pytest.mark.skipif(not shutil.which("c++"), reason="no compiler")]
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")

STAND_IN = Path(__file__).parent / "host_cuda"


def source_of(directory, rule, dtype, edits=()):
    return written(directory, "kernel.cu", "cuda", "--rule", rule, "--dtype", dtype, edits=edits)


def on_the_host(directory, rule="sgd", dtype="float32", edits=()):
    """Only the syntax of the launch is changed."""
    source = source_of(directory, rule, dtype, edits)
    source.write_text(re.sub(r"(\w+)<<<(.*)>>>\(", r"host_launch(\1, \2, ", source.read_text()))
    command = ["c++", "-x", "c++", *WARNINGS, "-I", STAND_IN, source, "-o", "kernel"]
    subprocess.run(command, cwd=directory, check=True)
    return [str(directory / "kernel")]


@needs_nvcc
def test_the_manual_without_a_device(tmp_path):
    build, checked = runs_of_the_manual(tmp_path, "cuda")
    assert build.returncode == 0, build.stderr
    assert checked.returncode == 2 and "no usable CUDA device" in checked.stderr


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("rule", ["sgd", "adamw"])
def test_nvcc_compiles_every_kernel(tmp_path, rule, dtype):
    command = ["nvcc", "-Werror", "all-warnings", "-c", source_of(tmp_path, rule, dtype)]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_the_kernel_follows_its_rule(tmp_path):
    report = check("adamw", on_the_host(tmp_path, "adamw"), case="rule")
    assert report, str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "dtype"),
    [("sgd", "bfloat16"), ("adam", "float64"), ("adamw", "float32"), ("adamw", "bfloat16")],
)
def test_the_kernel_is_right(tmp_path, rule, dtype):
    report = check(rule, on_the_host(tmp_path, rule, dtype), dtype=dtype, quick=True)
    assert report, str(report)


def test_a_stray_write_is_seen(tmp_path):
    kernel = on_the_host(tmp_path, edits={"i >= size": "i > size"})
    found = failures(check("sgd", kernel, case="behaviour/sizes", shrink=False))
    assert "memory outside the parameter's cells is written" in found["out-of-bounds"]
    assert "writes outside the cells of momentum_buffer" in found["crashed"]


def test_a_device_error_fails_its_case_and_the_next_one_runs(tmp_path):
    kernel = on_the_host(tmp_path, edits={"if (size == 0) return;": "if (o->maximize) size = 0;"})
    report = check("sgd", kernel, case="rule/first-step", shrink=False)
    [crash] = report.failures
    assert "the launch failed: invalid configuration" in str(crash)
    assert len(crash.cases) > 1 and all("maximize" in case for case in crash.cases)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"steplaw_cuda_wait();": ""}, "expected"),
        ({"(cell *)p->momentum_buffer": "&s.lr"}, "the kernel failed: illegal address"),
    ],
    ids=["no-wait", "host-memory"],
)
def test_the_stand_in_is_strict(steplaw, tmp_path, edits, words):
    kernel = on_the_host(tmp_path, edits=edits)
    status, printed = steplaw("check", "sgd", "--case", "rule/first-step", "--", *kernel)
    assert status != 0 and words in printed
