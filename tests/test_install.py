"""Installed outside the checkout, steplaw needs nothing from it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.live
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_steplaw_checks_and_explains(source, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, steplaw = tmp_path / "env/bin/pip", tmp_path / "env/bin/steplaw"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        [package] = tmp_path.glob("steplaw-*.whl")
    run(pip, "install", package, cwd=tmp_path)
    shutil.copy(ROOT / "docs/examples/my_sgd.py", tmp_path)
    assert run(steplaw, "check", "sgd", "my_sgd.py:MySGD", cwd=tmp_path).endswith("\nCONFORMS\n")
    assert "Dampening does not apply" in run(steplaw, "explain", "sgd#first-step", cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/steplaw/py.typed"))
