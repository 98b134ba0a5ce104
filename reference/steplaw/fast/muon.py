"""PyTorch's Muon (spec/muon.md)."""

import ast
import math

import numpy as np

from steplaw.fast.blockwise import Blockwise
from steplaw.fast.decay import loss_gradient, shrink_before
from steplaw.fast.kernels import Kernels
from steplaw.fast.norms import matrix_product, sum_along
from steplaw.fast.rounding import converted, narrowed
from steplaw.interface import signatures
from steplaw.interface.optimizer import Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import Array, Dtype, dtype_of
from steplaw.numbers.formats import FORMATS


class Muon(signatures.Muon, Blockwise):
    """PyTorch's Muon."""

    @np.errstate(all="ignore")
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        if not (p := slot.array).size:
            return
        o, k = (
            self._with_choices(self.definition.values_of(options)),
            Kernels(p.dtype, self._profile),
        )
        k.fit(p.shape)  # this scratch is too large to keep
        iteration = o["chosen"]["iteration"]
        inner = p.dtype if iteration == "input" else dtype_of(FORMATS[iteration])
        wide = np.dtype(np.float64 if p.dtype == np.float64 else np.float32)
        d = converted(_direction(o, k, slot, loss_gradient(o, k, p, grad)), inner)
        is_stack = o["chosen"]["tensors"] == "stacked"
        rows, columns = p.shape[-2:] if is_stack else (len(p), p.size // len(p))
        matrices = [
            _orthogonalized(o, each.T, wide).T if rows > columns else _orthogonalized(o, each, wide)
            for each in d.reshape(-1, rows, columns)
        ]
        x = np.reshape(matrices, p.shape)
        shrink_before(o, k, p)
        k.subtract(p, converted(x * (o["lr"] * _scale(o, rows, columns)), p.dtype), out=p)


def _direction(o: Options, k: Kernels, slot: Slot, g: Array) -> Array:
    """Advances the momentum."""
    if "momentum_buffer" not in slot.state:
        slot.state["momentum_buffer"] = np.zeros(g.shape, g.dtype)
    beta = o["momentum"]
    weight = 1 - beta if o["chosen"]["momentum"] == "average" else 1.0
    m = k.accumulate(beta, slot.state["momentum_buffer"], weight, g)
    is_corrected = o["chosen"]["correction"] == "momentum"
    base = np.float64(beta)  # it may be 1 or more, where Python's floats would raise
    if not o["nesterov"]:
        return k.divide(m, float(1 - base**slot.steps), out=k.spare[1]) if is_corrected else m
    if is_corrected:
        weight = float(weight / (1 - base**slot.steps))
        beta = float(beta / (1 - base ** (slot.steps + 1)))
    k.spare[1][...] = m
    return k.accumulate(beta, k.spare[1], weight, g)


def _orthogonalized(o: Options, d: Array, wide: Dtype) -> Array:
    """Computes in `wide`, which it returns, and rounds each matrix to the format of d."""

    def rounded(x: Array) -> Array:
        return converted(x, d.dtype).astype(wide, copy=False)

    squares = np.square(d.astype(wide, order="C")).reshape(-1)
    norm, eps = converted(np.sqrt(sum_along(squares, 0)), d.dtype), narrowed(o["eps"], d.dtype)
    if o["chosen"]["eps"] == "added":
        norm += eps
    elif not (np.isnan(norm[0]) or float(norm[0]) > o["eps"]):
        norm = eps
    x = (d / norm).astype(wide, order="C")
    for a, b, c in _coefficients(o):
        gram = rounded(matrix_product(x, x.T))
        polynomial = rounded(b * gram + c * matrix_product(gram, gram))
        x = rounded(a * x + matrix_product(polynomial, x))
    return x


def _coefficients(o: Options) -> list[tuple[float, float, float]]:
    if (table := o["chosen"]["coefficients"]) != "options":
        return list(ast.literal_eval(table))
    return [(o["ns_a"], o["ns_b"], o["ns_c"])] * int(o["ns_steps"])


def _scale(o: Options, rows: int, columns: int) -> float:
    return {
        "tall": math.sqrt(max(1, rows / columns)),
        "wide": math.sqrt(max(1, columns / rows)),
        "rms": 0.2 * math.sqrt(max(rows, columns)),
        "none": 1.0,
    }["rms" if o["match_rms"] else o["chosen"]["scale"]]
