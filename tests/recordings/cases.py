import json
from pathlib import Path

import numpy as np
import pytest


def load(name):
    return json.loads(Path(__file__).with_name(name).read_text())["cases"]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def floats(words, dtype=np.float32):
    return np.frombuffer(bytes.fromhex("".join(words)), np.dtype(dtype).newbyteorder()).astype(
        dtype
    )
