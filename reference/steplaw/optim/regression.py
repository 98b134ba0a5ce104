"""The reference trainer for partitioned regression."""

from steplaw.interface import regression as interface
from steplaw.interface.tensors import Array
from steplaw.numbers.profiles import PLAIN
from steplaw.optim.cells import arithmetic_for, packed, read
from steplaw.rules import regression
from steplaw.rules.common import lift


class Regression(interface.Regression):
    """Linear regression over owners, with the same bits under every placement.

    >>> left, right = [1.0], [2.0]
    >>> Regression([left, right], [[1.0, 2.0]], [4.0], placement=[[0], [1]], lr=0.25).step()
    >>> left, right
    ([0.75], [1.5])
    """

    def _train(self, weights: list[Array], row: Array, target: Array) -> None:
        ar = arithmetic_for(row, PLAIN)
        options = self._applied | {"adagrad": self._options["accumulator"] == "adagrad"}
        held = list(zip(weights, self._accumulators, strict=True))
        stepped = regression.step(
            ar,
            lift(regression.Options, options, ar.scalar),
            [regression.Share(read(ar, w), read(ar, a)) for w, a in held],
            [coordinates.tolist() for coordinates in self._placement],
            read(ar, row),
            ar.cell(float(target)),
        )
        for (w, a), share in zip(held, stepped, strict=True):
            w[...] = packed(list(share.weights), w)
            a[...] = packed(list(share.accumulators), a)
