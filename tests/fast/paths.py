"""Runs one test on the NumPy path and on the compiled path."""

import pytest


def on_both_paths(names=(), values=((),)):
    """A `parametrize` that also sets the fixture `jit`."""
    cases = []
    for value in values:
        if not hasattr(value, "marks"):
            value = pytest.param(*value) if isinstance(value, tuple) else pytest.param(value)
        for mode, marks in (("never", value.marks), ("always", pytest.mark.live)):
            name = value.id and f"{value.id}-{mode}"
            cases.append(pytest.param(*value.values, mode, id=name, marks=marks))
    return pytest.mark.parametrize((*names, "jit"), cases, indirect=["jit"])
