"""Weight decay, wherever a dialect applies it."""

import numpy as np

from steplaw.fast.kernels import Kernels
from steplaw.interface.optimizer import Options
from steplaw.numbers.arrays import Array


def decay_kind(o: Options) -> str | None:
    """None while there is no weight decay."""
    if not o["weight_decay"]:
        return None
    return "decoupled" if o.get("decoupled_weight_decay") else str(o["chosen"]["decay"])


def loss_gradient(o: Options, k: Kernels, p: Array, g: Array) -> Array:
    """The result is g itself, or the first spare block."""
    if o.get("maximize"):
        g = np.negative(g, out=k.spare[0])
    if decay_kind(o) == "coupled":
        g = k.multiply_add(o["weight_decay"], p, g, out=k.spare[0])
    return g


def shrink_before(o: Options, k: Kernels, p: Array) -> None:
    if (kind := decay_kind(o)) in ("decoupled", "without-lr"):
        share = o["lr"] * o["weight_decay"] if kind == "decoupled" else o["weight_decay"]
        k.multiply(p, 1 - share, out=p)


def shrink_after(o: Options, k: Kernels, p: Array) -> None:
    if decay_kind(o) == "after-update":
        k.multiply(p, 1 - o["lr"] * o["weight_decay"], out=p)
