"""The example on torch.distributed."""

import os
import runpy
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplaw import optim
from tests.fast.runs import bits
from tests.regression.problems import placements, problems
from tests.upstreams.support import EXAMPLES

pytestmark = pytest.mark.live

EXAMPLE = EXAMPLES / "distributed_regression.py"


@pytest.fixture(scope="module")
def trainer_type():
    pytest.importorskip("torch")
    example = runpy.run_path(str(EXAMPLE))
    yield example["DistributedTrainer"]
    for connection in example["connections"]():
        connection.close()


@given(st.data(), problems())
def test_it_keeps_the_bits_of_the_reference_while_owners_change(trainer_type, data, problem):
    reference, saved = problem.trainer(optim), None
    for _ in range(2):
        placement = data.draw(placements(problem.start.size))
        params = [reference.weights()[held] for held in placement]
        trainer = trainer_type(
            params, problem.inputs, problem.targets, placement, **problem.options
        )
        if saved:
            trainer.load(saved)
        for _ in range(2):
            trainer.step()
            reference.step()
        saved = trainer.save()
        assert list(map(bits, params)) == [bits(reference.weights()[held]) for held in placement]
        assert saved["progress"] == reference.save()["progress"]


@pytest.mark.slow
def test_it_passes_the_check_and_leaves_no_process_behind():
    pytest.importorskip("torch")
    subject = f"{EXAMPLE}:DistributedTrainer"
    command = [
        sys.executable,
        "-m",
        "steplaw",
        "check",
        "regression",
        subject,
        "--case",
        "behaviour/new-owners",
    ]
    with subprocess.Popen(command, start_new_session=True) as check:
        assert check.wait() == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(check.pid, 0)  # signal 0 only asks whether its process group still exists
