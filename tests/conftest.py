import gc
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("HF_HUB_OFFLINE", "1")  # no test needs a model, and some imports ask the hub

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", max_examples=25, derandomize=True, **_common)
settings.register_profile("deep", max_examples=1000, derandomize=False, **_common)
settings.load_profile(os.environ.get("STEPLAW_HYPOTHESIS", "seeded"))


@pytest.fixture(autouse=True)
def jit(request, monkeypatch, tmp_path_factory):
    """Sets `STEPLAW_JIT` to its parameter, and keeps compiled code out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    if mode := getattr(request, "param", None):
        if mode != "never":
            pytest.importorskip("llvmlite")
        monkeypatch.setenv("STEPLAW_JIT", mode)


def _fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("STEPLAW_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def pytest_collection_finish():
    """A third of a check's time would go to collections that walk through the peers' modules."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def pytest_collection_modifyitems(items):
    """The second solvers take minutes, so they start first, and no core idles at the end."""
    items.sort(key=lambda item: "second_solvers_confirm" not in item.name)
