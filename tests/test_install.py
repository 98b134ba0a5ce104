"""Installed outside the checkout, steplaw needs nothing from it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.live
def test_an_installed_steplaw_checks_and_explains(tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, steplaw = tmp_path / "env/bin/pip", tmp_path / "env/bin/steplaw"
    run(pip, "install", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    shutil.copy(ROOT / "docs/examples/my_sgd.py", tmp_path)
    check = steplaw, "check", "sgd", "--case", "rule"
    assert run(*check, "my_sgd.py:MySGD", cwd=tmp_path).endswith("\nCONFORMS\n")
    assert "first-step-dampened" in run(*check, "my_sgd.py:ZeroBufferSGD", cwd=tmp_path, status=1)
    assert "Dampening does not apply" in run(steplaw, "explain", "sgd#first-step", cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/steplaw/py.typed"))
