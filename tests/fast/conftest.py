import pytest


@pytest.fixture(autouse=True)
def jit(request, monkeypatch, tmp_path_factory):
    """Sets `STEPLAW_JIT` to its parameter, and keeps compiled code out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    if mode := getattr(request, "param", None):
        if mode != "never":
            pytest.importorskip("llvmlite")
        monkeypatch.setenv("STEPLAW_JIT", mode)
