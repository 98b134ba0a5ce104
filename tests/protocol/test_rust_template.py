"""What `steplaw init rust` writes."""

import shutil
import subprocess

import pytest

from steplaw import check
from tests.protocol.templates import failures, runs_of_the_manual, written

pytestmark = [pytest.mark.live, pytest.mark.skipif(not shutil.which("rustc"), reason="no rustc")]

LOOP = "    for i in 0..value.len() {\n"
OVERRUNS = """\
    unsafe { *value.as_mut_ptr().add(value.len()) = 0.0 }
    if amsgrad {
        unsafe { *m.as_mut_ptr().add(m.len()) = 0.0 }
    }
"""


def built(directory, rule, dtype="float32", edits=()):
    source = written(directory, "kernel.rs", "rust", "--rule", rule, "--dtype", dtype, edits=edits)
    command = ["rustc", "--edition", "2021", "--deny", "warnings", source]
    subprocess.run(command, cwd=directory, check=True)
    return [str(directory / "kernel")]


def test_the_manual(tmp_path):
    build, checked = runs_of_the_manual(tmp_path, "rust")
    assert (build.returncode, build.stderr) == (0, "")
    assert checked.returncode == 0, checked.stdout
    assert checked.stdout.count("not tested") == 3  # two instances, loss scaling, and strides


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "dtype"), [("sgd", "float64"), ("adam", "float32"), ("adamw", "float64")]
)
def test_every_kernel_is_right(tmp_path, rule, dtype):
    report = check(rule, built(tmp_path, rule, dtype), dtype=dtype, quick=True)
    assert report, str(report)


def test_planted_faults_are_found_and_nothing_else(tmp_path):
    edits = {LOOP: OVERRUNS + LOOP, "1.0 - lr * decay": "1.0 + lr * decay"}
    kernel = built(tmp_path, "adamw", "float64", edits)
    found = failures(check("adamw", kernel, dtype="float64", case="rule", shrink=False))
    assert set(found) == {"weight-decay-sign", "crashed"}
    assert "the step writes outside the cells of exp_avg" in found["crashed"]
    report = check("adamw", kernel, dtype="float64", case="behaviour/sizes", shrink=False)
    assert "out-of-bounds" in failures(report)
