"""Profiles: named ways of rounding a rule."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Profile:
    name: str
    summary: str
    # How a*x + y rounds: twice, once, or in float64 (with `a` not narrowed) and then once more.
    multiply_add: Literal["separate", "fused", "float64"] = "separate"
    # Which product of a*x + b*y takes part in the multiply-add; the other is rounded first.
    joined_product: Literal["first", "second"] = "second"
    # Whether options are narrowed at once, or kept in float64 until they meet a cell.
    narrows_options_first: bool = False
    # Whether the intermediates that a rule marks as `wide` are float64.
    widens: bool = False
    flushes_subnormals: bool = False


PLAIN = Profile("plain", "every operation rounded")
TORCH_FMA = Profile("torch-fma", "PyTorch on AVX2 or AVX-512", multiply_add="fused")
OPTAX_JIT = Profile(
    "optax-jit",
    "Optax under jax.jit on a CPU: every multiply-add fused, subnormals flushed",
    multiply_add="fused",
    joined_product="first",
    flushes_subnormals=True,
)
EXECUTORCH_WHEEL = Profile(
    "executorch-wheel",
    "the ExecuTorch 1.4.1 wheel: each kernel in float64, rounded once",
    multiply_add="float64",
)
CAFFE2 = Profile(
    "caffe2",
    "Caffe2's mix of float and double",
    narrows_options_first=True,
    widens=True,
)
