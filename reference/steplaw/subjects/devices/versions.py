"""The oldest releases of PyTorch and JAX that steplaw works with."""

import re
from types import ModuleType

from steplaw.errors import CheckError

# PyTorch 2.6 brought `torch.accelerator` and `torch.compiler.set_stance`.
OLDEST = {"torch": ("PyTorch", "2.6"), "jax": ("JAX", "0.4.30")}


def require_recent(library: ModuleType) -> None:
    name, oldest = OLDEST[library.__name__]
    if _numbers(library.__version__) < _numbers(oldest):
        raise CheckError(f"steplaw needs {name} {oldest} or later, not {library.__version__}")


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)[:3]))
