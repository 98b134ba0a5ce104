import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"

every_backend = pytest.mark.parametrize("backend", ["optim", "fast"])


def f32(values):
    return np.array(values, np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


def run_example(name):
    """Runs a script as a user does, and returns its globals."""
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")
