"""`steplaw audit`, on scripts that know nothing of it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.live

SCRIPTS = Path(__file__).parent / "scripts"
AUDIT = ["-m", "steplaw", "audit"]


@pytest.fixture
def python(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    env = os.environ | loopback | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def weights(done):
    return [line for line in done.stdout.splitlines() if line.startswith("weights")]


def gist(finding):
    name = finding["label"].split()[-1].strip("()")
    return finding["optimizer"], finding["id"], finding["step"], name


def stored(path):
    found = json.loads(path.read_text())
    assert (found["format"], found["version"]) == ("steplaw-audit", 1)
    return found


@pytest.mark.parametrize(
    ("script", "library", "steps"),
    [("trainer.py", "transformers", [8, 4] * 3), ("with_lightning.py", "lightning", [4, 4])],
)
def test_a_sound_script_has_no_finding_and_the_same_bits(script, library, steps, python, tmp_path):
    pytest.importorskip(library)
    audited = python(*AUDIT, "--strict", "--json", "audit.json", SCRIPTS / script)
    assert audited.returncode == 0, audited.stderr
    found = stored(tmp_path / "audit.json")
    assert found["findings"] == []
    assert [(x["checked"], x["unseen"]) for x in found["optimizers"]] == [(n, []) for n in steps]
    assert weights(audited) == weights(python(SCRIPTS / script)) != []


def test_faults_in_a_trainer_script_are_named_at_their_first_step(python, tmp_path):
    pytest.importorskip("transformers")
    done = python(*AUDIT, "--json", "audit.json", SCRIPTS / "trainer.py", "faults")
    assert done.returncode == 0, done.stderr
    findings = stored(tmp_path / "audit.json")["findings"]
    first, second = "transformer.wte.weight", "transformer.wpe.weight"
    assert set(map(gist, findings)) == {
        (0, "state-cleared", 5, first),
        (1, "state-zeroed", 5, second),
        (2, "count-changed", 5, second),
        (3, "step-repeated", 6, first),
        (4, "non-finite-gradient", 5, first),  # clipping has spread it
        (4, "non-finite-weight", 5, first),
        (5, "rate-stays-zero", 5, first),
        (6, "not-in-optimizer", 5, second),
        (6, "not-in-model", 5, second),
    }


def test_under_torchrun_each_rank_has_its_file(python, tmp_path):
    ranks = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    ranks += ["--nproc-per-node", "2"]
    assert python(*ranks, SCRIPTS / "fsdp.py").returncode == 0
    alone = [(tmp_path / f"weights{rank}.txt").read_text() for rank in (0, 1)]
    done = python(*ranks, *AUDIT, "--json", "audit.json", SCRIPTS / "fsdp.py", "fault")
    assert done.returncode == 0, done.stderr
    assert [(tmp_path / f"weights{rank}.txt").read_text() for rank in (0, 1)] == alone
    zero, one = (stored(tmp_path / f"audit.rank{rank}.json") for rank in (0, 1))
    assert [(x["rank"], x["checked"], x["unseen"]) for x in one["optimizers"]] == [(1, 6, [])] * 2
    assert zero["findings"] == []
    assert list(map(gist, one["findings"])) == [(1, "state-cleared", 5, "0.weight")]


TRAINING = """
import sys
print(__name__, sys.argv[1:], "torch" in sys.modules)
import torch
class Unknown(torch.optim.Optimizer):
    def __init__(self, params, rate):
        super().__init__(params, {})
    def step(self):
        pass
model = torch.nn.Linear(4, 4)
optimizers = [Unknown([model.bias], 0.1), torch.optim.SGD([model.weight], 0.1, 0.9)]
for step in range(3):
    model.zero_grad()
    model(torch.randn(4)).square().sum().backward()
    if step == 2 and "--forget" in sys.argv:
        optimizers[1].state.clear()
    for each in optimizers:
        each.step()
"""


@pytest.mark.parametrize(
    ("flags", "last_line", "status", "said"),
    [
        (["train.py", "--strict", "-m"], "", 0, "3 of 3 steps checked, 0 wrong; "),
        (["-m", "train", "--forget"], "sys.exit()", 0, "note  step 3"),
        (["--strict", "train.py", "--forget"], "", 1, "FAIL  step 3"),
        (["--rule", "sgd", "--options", "lr=0.2", "train.py"], "", 1, "sgd is wrong at step 1"),
        (["train.py"], "sys.exit(7)", 7, "3 of 3"),
        (["train.py"], "1 / 0", 1, 'Traceback (most recent call last):\n  File "train.py"'),
        (["train.py"], "raise KeyboardInterrupt", 130, "3 of 3"),
    ],
)
def test_it_runs_a_script_as_python_would(flags, last_line, status, said, python, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING + last_line)
    done = python(*AUDIT, *flags)
    own = flags[[each.startswith("train") for each in flags].index(True) + 1 :]
    assert (done.returncode, done.stdout) == (status, f"__main__ {own} False\n"), done.stderr
    assert said in done.stderr and "__main__:Unknown" in done.stderr
    assert done.stderr.count("steplaw audit: ") == 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["train.py"], "no PyTorch optimizer has taken a step"),
        (["missing.py"], "there is no file missing.py"),
        (["--budget", "much", "train.py"], "--budget takes a number"),
        (["--rule", "adamx", "train.py"], "adamx"),
        (["--json", "train.py", "train.py"], "train.py"),
    ],
)
def test_with_nothing_judged_the_status_is_2(flags, said, python, tmp_path):
    (tmp_path / "train.py").write_text("pass")
    done = python(*AUDIT, *flags)
    assert done.returncode == 2 and said in done.stderr
    assert (tmp_path / "train.py").read_text() == "pass"
