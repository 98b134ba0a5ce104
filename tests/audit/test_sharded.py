"""Two processes on gloo. A barrier follows each audit, so one that hangs a rank fails them all."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "tests.audit.ranks", folder]
    how = {"cwd": Path(__file__).parents[2], "env": os.environ | loopback}
    ranks = [subprocess.Popen([*command, rank], **how) for rank in "01"]
    try:
        assert [each.wait(timeout=400) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


def passed(steps):
    return {"checked": steps, "where": None, "raised": None}


def test_ranks_judge_their_own_cells_and_name_them_globally(results):
    """One test, since each worker of a parallel run would launch a pair of its own."""
    zero, one = results
    for name, steps, first_wrong, cell in [
        ("fsdp", 32, 30, [8, 3]),
        ("fsdp, third party", 4, 3, [8, 3]),
        ("fsdp, budget", 4, 3, [8, 3]),
        ("ddp", 4, 3, [2, 3]),
        ("columns", 1, 1, [2, 8]),
    ]:
        assert zero[name] == passed(steps), name
        assert (one[name]["checked"], one[name]["where"]) == (steps, [first_wrong, 1, 0, cell]), (
            name
        )
    assert "WrongStepError: adamw is wrong at step 30, rank 1, parameter 0" in one["fsdp"]["raised"]

    assert (zero["zero"]["raised"], zero["zero"]["checked"]) == (None, 4)
    assert one["zero"]["where"][:3] == [3, 1, one["zero"]["owned"][0]]
    assert zero["zero, one parameter"] == passed(2) | {"owned": [0]}
    assert one["zero, one parameter"] == passed(0) | {"owned": []}

    for rank in results:
        assert rank["same bits"]
        assert "adafactor needs the whole tensor" in rank["fsdp, norms"]["raised"]
        assert passed(2).items() <= rank["zero, norms"].items()
        assert "its cells are not all on this rank" in rank["partial sums"]["raised"]
