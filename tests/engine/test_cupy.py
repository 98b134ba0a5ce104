"""The way to a GPU, through a stand-in for CuPy."""

from functools import partial
from pathlib import Path

import pytest

import steplaw

FILE = Path(__file__).parents[1] / "subjects" / "on_cupy.py"
LAYOUTS = "behaviour/layouts"

pytestmark = pytest.mark.slow
check = partial(steplaw.check, "sgd", arrays="cupy", case=LAYOUTS, shrink=False)


def test_a_stray_write_on_the_device_is_seen():
    assert check(f"{FILE}:sgd")
    assert [each.id for each in check(f"{FILE}:overruns_state").failures] == ["out-of-bounds"]


def test_an_error_that_poisons_the_device_fails_only_its_own_case():
    report = check(f"{FILE}:poisons")
    [finding] = report.failures
    assert "illegal memory access" in str(finding)
    assert all("reversed" in case for case in finding.cases)
    assert len(finding.cases) < report.tested[LAYOUTS]
    assert "on cuda" in str(report)


def test_a_missing_device_gives_no_verdict():
    with pytest.raises(steplaw.CheckError, match="cupy has no device cuda:1"):
        check(f"{FILE}:sgd", device="cuda:1")
