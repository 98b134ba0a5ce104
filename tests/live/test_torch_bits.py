"""The reference and the fast path give the bits of live PyTorch's for-loop path.

PyTorch and MKL choose their kernels once, from the environment. So each choice is compared in a
process of its own: this file, run as a program.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from steplaw import fast, optim
from steplaw.numbers.formats import FLOAT32, FLOAT64
from tests.fast.runs import options_of, snapshot, sources

torch = pytest.importorskip("torch")
lion_pytorch = pytest.importorskip("lion_pytorch")
pytestmark = pytest.mark.live

CORRECT_SQRT = {"MKL_ENABLE_INSTRUCTIONS": "AVX2"}
NO_VECTORS = {"ATEN_CPU_CAPABILITY": "default"}
ADAPTIVE = ["Adam", "AdamW", "Adagrad", "RMSprop"]
NEWER = ["NAdam", "RAdam", "Adamax", "Adadelta", "Lion"]
DIFFERS = "differs from PyTorch"


def upstream(name, tensor, options):
    if name != "Lion":
        return getattr(torch.optim, name)([tensor], foreach=False, **options)
    # It refuses a rate of 0, and at +inf it multiplies by 1 - inf * 0 without any weight decay.
    assume(0 < options["lr"] < np.inf)
    return lion_pytorch.Lion([tensor], **options)


def compare(name, fmt, profile):
    @settings(
        max_examples=30 if name in NEWER else 100, derandomize=True, deadline=None, database=None
    )
    @given(sources(fmt), options_of(name, edges=True), st.sampled_from([1, 7, 16, 45]))
    def steps_agree(source, options, size):
        if 0 in (options.get("betas", [None])[0], options.get("alpha")):
            size = 32  # at a weight of 1, lerp's scalar tail gives +0 where its vectors give -0
        start = source((size,))
        tensor = torch.tensor(start)
        theirs = upstream(name, tensor, options)
        ours = [
            (p, getattr(package, name)([p], profile=profile, **options))
            for package, p in ((optim, start.copy()), (fast, start.copy()))
        ]
        for _ in range(max(4, getattr(fast, name).definition.uses.warm_up)):
            grad = np.nan_to_num(source((size,))) if name == "Lion" else source((size,))
            tensor.grad = torch.tensor(grad)
            theirs.step()
            state = {key: value.numpy() for key, value in theirs.state[tensor].items()}
            if "step" in state:
                state["step"] = state["step"].astype(int)
            for p, optimizer in ours:
                optimizer.step([grad])
                expected = snapshot([tensor.numpy()], [state])
                assert snapshot([p], optimizer.state()) == expected, DIFFERS

    steps_agree()


def compared(profile, names, environment):
    return subprocess.run(
        [sys.executable, "-m", "tests.live.test_torch_bits", profile, *names],
        env=os.environ | environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )


needs_fma = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="torch-fma is PyTorch's rounding on AVX2 and AVX-512",
)


@needs_fma
@pytest.mark.parametrize("fmt", [FLOAT32, FLOAT64], ids=lambda fmt: fmt.name)
def test_sgd_with_vector_kernels_is_torch_fma(fmt):
    compare("SGD", fmt, "torch-fma")


@needs_fma
def test_the_adaptive_rules_with_vector_kernels_are_torch_fma():
    result = compared("torch-fma", ADAPTIVE + NEWER, CORRECT_SQRT)
    assert result.returncode == 0, result.stderr


@needs_fma
def test_without_vector_kernels_every_rule_is_plain():
    result = compared("plain", ["SGD", *ADAPTIVE, *NEWER], CORRECT_SQRT | NO_VECTORS)
    assert result.returncode == 0, result.stderr


@needs_fma
def test_the_comparison_tells_the_profiles_apart():
    with pytest.raises(AssertionError, match=DIFFERS):
        compare("SGD", FLOAT32, "plain")


def test_lion_pytorch_does_not_move_where_the_gradient_is_nan():
    """PyTorch's sign of NaN is 0. That is why Lion is compared on finite gradients."""
    tensor, p, grad = torch.ones(1), np.ones(1, np.float32), np.full(1, np.nan, np.float32)
    tensor.grad = torch.tensor(grad)
    lion_pytorch.Lion([tensor]).step()
    optim.Lion([p]).step([grad])
    assert tensor.item() == 1 and np.isnan(p[0])


def ensure_a_correct_sqrt():
    """MKL's is correctly rounded with AVX2 on Intel, but on AMD under none of its usual settings.

    There NumPy's takes its place, and every other operation is still PyTorch's.
    """
    probe = torch.linspace(0.5, 2, 10_000)
    if not np.array_equal(probe.sqrt().numpy(), np.sqrt(probe.numpy())):
        np.seterr(invalid="ignore")
        torch.Tensor.sqrt = lambda x: torch.from_numpy(np.sqrt(x.numpy()))
        torch.Tensor.sqrt_ = lambda x: x.copy_(x.sqrt())


if __name__ == "__main__":
    ensure_a_correct_sqrt()
    for name in sys.argv[2:]:
        for fmt in (FLOAT32, FLOAT64) if name == "SGD" else (FLOAT32,):
            compare(name, fmt, profile=sys.argv[1])
