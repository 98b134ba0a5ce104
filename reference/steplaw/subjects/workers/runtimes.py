"""What the libraries that are loaded in this process allow a worker to do."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

_OWN_THREADS_OR_DEVICES = {"tensorflow", "mlx", "cupy", "tinygrad", "numba"}


def survives_fork() -> bool:
    torch = sys.modules.get("torch")
    uses_gpu = torch is not None and torch.cuda.is_initialized()
    xla = sys.modules.get("jax._src.xla_bridge")
    uses_xla = xla is not None and getattr(xla, "backends_are_initialized", lambda: True)()
    return not (uses_gpu or uses_xla) and _OWN_THREADS_OR_DEVICES.isdisjoint(sys.modules)


def compiles_lazily() -> bool:
    """Whether a first step may import or compile far more than a later one."""
    return not {"torch", "jax", "triton"}.isdisjoint(sys.modules) or not survives_fork()


def after_fork() -> None:
    """The threads of PyTorch's pool are gone, and it would wait for them."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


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
