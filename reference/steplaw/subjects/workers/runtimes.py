"""What the libraries that are loaded in this process allow a worker to do."""

import os
import random
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

# Each starts threads or opens a device. PyTorch does as soon as anything asks whether there is a
# GPU, and has no way of telling that afterwards.
_RUNTIMES = {"torch", "jax", "triton", "tensorflow", "mlx", "cupy", "tinygrad", "numba"}
_GPU_DRIVERS = re.compile(rb"/lib(cuda|amdhip64|ze_loader|OpenCL)\.so")


def survives_fork() -> bool:
    """The system libraries of macOS never do."""
    if sys.platform != "linux" or not _RUNTIMES.isdisjoint(sys.modules):
        return False
    return not _GPU_DRIVERS.search(Path("/proc/self/maps").read_bytes())


def environment(jobs: int) -> dict[str, str]:
    """A worker takes its share of the cores and of a GPU, unless the user has said otherwise."""
    shares = {
        "OMP_NUM_THREADS": str((os.cpu_count() or 1) // (jobs + 1) or 1),  # one is the judge's
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    }
    return {**shares, **os.environ}


def seed_generators(seed: int) -> None:
    """Those of every device, so that a case draws the same numbers in whichever worker it runs."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    for name in ("cupy", "mlx.core"):
        if generator := getattr(sys.modules.get(name), "random", None):
            generator.seed(seed)


def settings_here() -> Callable[[], None]:
    """A call that gives a new interpreter this one's choice of precision."""
    jax, keras = sys.modules.get("jax"), sys.modules.get("keras")
    floatx = keras.config.floatx() if keras else "float32"
    return partial(_set_precision, bool(jax and jax.config.jax_enable_x64), floatx)


def _set_precision(x64: bool, floatx: str) -> None:
    if x64:
        import_module("jax").config.update("jax_enable_x64", True)
    if floatx != "float32":
        import_module("keras").config.set_floatx(floatx)
