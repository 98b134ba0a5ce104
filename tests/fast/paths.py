"""Runs one test on the NumPy path and on the compiled path."""

import pytest


def on_both_paths(names=(), values=((),), one_in=1):
    """A `parametrize` that also sets the fixture `jit`. CI compiles for one in so many values."""
    cases = []
    for number, value in enumerate(values):
        if not hasattr(value, "marks"):
            value = pytest.param(*value) if isinstance(value, tuple) else pytest.param(value)
        compiling = pytest.mark.exhaustive if number % one_in else pytest.mark.live
        for mode, marks in (("never", value.marks), ("always", compiling)):
            name = value.id and f"{value.id}-{mode}"
            cases.append(pytest.param(*value.values, mode, id=name, marks=marks))
    return pytest.mark.parametrize((*names, "jit"), cases, indirect=["jit"])
