"""The reference trainer for partitioned regression."""

from steplaw.interface import regression as interface
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.profiles import PLAIN
from steplaw.numbers.rounded import RoundedArithmetic
from steplaw.optim.runner import packed, read
from steplaw.rules import regression
from steplaw.rules.options import lift


class Regression(interface.Regression):
    """Linear regression over owners, with the same bits under every placement.

    >>> left, right = [1.0], [2.0]
    >>> Regression([left, right], [[1.0, 2.0]], [4.0], placement=[[0], [1]], lr=0.25).step()
    >>> left, right
    ([0.75], [1.5])
    """

    def _train(self, weights: list[Array], row: Array, target: Array) -> None:
        ar = RoundedArithmetic(format_of(row.dtype), PLAIN)
        rule = self.definition
        held = list(zip(weights, self._accumulators, strict=True))
        stepped = regression.step(
            ar,
            lift(rule.options_type, rule.values_of(self._applied), ar.scalar),
            [regression.Share(read(ar, w), read(ar, a)) for w, a in held],
            [coordinates.tolist() for coordinates in self._placement],
            read(ar, row),
            ar.cell(float(target)),
        )
        for (w, a), share in zip(held, stepped, strict=True):
            w[...] = packed(list(share.weights), w.dtype)
            a[...] = packed(list(share.accumulators), a.dtype)
