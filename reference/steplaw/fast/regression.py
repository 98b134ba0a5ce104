"""Linear regression whose coordinates are spread over owners (spec/regression.md)."""

import numpy as np

from steplaw.fast.norms import accumulator_for
from steplaw.fast.rounding import narrowed
from steplaw.interface import regression as interface
from steplaw.numbers.arrays import Array


class Regression(interface.Regression):
    """Linear regression over owners, with the same bits under every placement."""

    @np.errstate(all="ignore")
    def _train(self, weights: list[Array], row: Array, target: Array) -> None:
        lr, momentum, eps = (
            narrowed(self._applied[name], self.dtype) for name in ("lr", "momentum", "eps")
        )
        inputs = [row[held] for held in self._placement]
        products = self._gathered([w * x for w, x in zip(weights, inputs, strict=True)])
        residual = _sum_in_order(products) - target
        for w, a, g in zip(weights, self._accumulators, inputs, strict=True):
            g *= residual
            if self._options["accumulator"] == "adagrad":
                a += g * g
                w -= lr * g / (np.sqrt(a) + eps)
            else:
                a *= momentum
                a += lr * g
                w -= a


def _sum_in_order(terms: Array) -> Array:
    """`np.sum` adds in pairs, which gives other bits."""
    if not terms.size:
        return np.zeros((), terms.dtype)
    return np.add.accumulate(terms.astype(accumulator_for(terms.dtype)))[-1, ...].astype(
        terms.dtype
    )
