"""A fault behind a way out of the trace is never called the same, in PyTorch code either."""

from textwrap import indent

import pytest

import steplaw
from tests.tracing.reading import read

pytest.importorskip("torch")
pytestmark = pytest.mark.live

CLASS = """
import builtins, contextvars, os, threading
import numpy as np, torch

TENSOR, ARRAY, BYTES, SEEN = torch.zeros(1), np.zeros(1), bytearray(), set()
LOCAL, VARIABLE, LATE = threading.local(), contextvars.ContextVar("calls", default=0), 100_000

class Sgd(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, dict(lr=lr))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state, g, wrong = self.state[p], p.grad, False
                t = state["step"] = state.get("step", 0) + 1
{}
                p.add_(g, alpha=-group["lr"] * (2 if wrong else 1))
"""

WAYS_OUT = [
    "wrong = TENSOR.add_(1).item() > LATE",
    "ARRAY[0] += 1; wrong = ARRAY[0] > LATE",
    "BYTES.append(0); wrong = len(BYTES) > LATE",
    "SEEN.add(object()); wrong = len(SEEN) > LATE",
    "LOCAL.calls = getattr(LOCAL, 'calls', 0) + 1; wrong = LOCAL.calls > LATE",
    "VARIABLE.set(VARIABLE.get() + 1); wrong = VARIABLE.get() > LATE",
    "os.environ['CALLS'] += '.'; wrong = len(os.environ['CALLS']) > LATE",
    "state['log'] = state.get('log', []) + [None]; wrong = len(state['log']) > LATE",
    "wrong = builtins.type(t) is builtins.int and t == LATE",
    "wrong = type(p) is torch.nn.Parameter and t == LATE",
    "wrong = isinstance(p, torch.nn.Parameter) and t == LATE",
    "wrong = not hasattr(t, 'node') and t > LATE",
    "wrong = p._version == LATE",
    "wrong = torch.arange(t).numel() == LATE",
    *(
        f"try:\n    wrong = {number} == LATE\nexcept TypeError:\n    pass"
        for number in ["+t", "t | 0", "t ^ 1", "t >> 1", "divmod(t, 2)[0]"]
    ),
    *(
        f"if t == LATE: {line}"
        for line in [
            "group['params'] = []",
            "self.step = lambda: None",
            "p.detach().numpy()[...] = 0",
            "p.expand_as(p).zero_()",
            "p.contiguous().zero_()",
            "p.add_(torch.empty_like(p))",
            "p.copy_(p.to(torch.float8_e4m3fn))",
            "p.copy_(p.type_as(g > 0))",
            "p.copy_((g > 0).copy_(p))",
            "p.copy_(torch.zeros_like(p, dtype=torch.int32).copy_(p))",
            "p.copy_(torch.div(p, 1, rounding_mode='floor'))",
        ]
    ),
]


@pytest.fixture
def is_sgd(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", "")

    def compare(lines):
        (path := tmp_path / "mine.py").write_text(CLASS.format(indent(lines, " " * 16)))
        try:
            return read(f"{path}:Sgd", "sgd").is_same
        except steplaw.CheckError:
            return None

    return compare


@pytest.mark.parametrize("lines", WAYS_OUT)
def test_a_hidden_fault_is_not_called_the_same(lines, is_sgd):
    assert is_sgd(lines) is not True


@pytest.mark.parametrize(
    "lines",
    [
        "wrong = TENSOR.item() > LATE",
        "g = torch.empty_like(g).copy_(g)",
        "mask = g > 0; mask.to(g.dtype).div_(3); g = g * mask + g * ~mask",
    ],
)
def test_the_same_means_do_no_harm_where_they_hide_nothing(lines, is_sgd):
    assert is_sgd(lines) is True
