"""Linear regression whose coordinates are spread over owners (spec/regression.md).

    residual = w_0 * x_0 + w_1 * x_1 + ... - y      added in the order of the coordinates
    g_i      = residual * x_i                       the gradient of residual^2 / 2

    momentum:  a_i = momentum * a_i + lr * g_i      w_i = w_i - a_i
    adagrad:   a_i = a_i + g_i^2                    w_i = w_i - lr * g_i / (sqrt(a_i) + eps)

Owners exchange products, never partial sums, so no placement can change a rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N


@dataclass(frozen=True)
class Options(Generic[N]):
    lr: N
    momentum: N
    eps: N
    adagrad: bool = False


@dataclass(frozen=True)
class Share(Generic[N]):
    """What one owner holds: a weight and an accumulator for each of its coordinates."""

    weights: Sequence[N]
    accumulators: Sequence[N]


def step(
    ar: Arithmetic[N],
    o: Options[N],
    shares: Sequence[Share[N]],
    placement: Sequence[Sequence[int]],
    row: Sequence[N],
    target: N,
) -> list[Share[N]]:
    """Trains on one row. `placement[o]` lists the coordinates of `shares[o]`."""
    owners = [
        (share, [row[i] for i in held]) for share, held in zip(shares, placement, strict=True)
    ]
    terms: dict[int, N] = {}
    for held, (share, inputs) in zip(placement, owners, strict=True):
        terms.update(zip(held, products(share, inputs), strict=True))
    residual = prediction(ar, [terms[i] for i in range(len(row))]) - target
    return [update(ar, o, share, inputs, residual) for share, inputs in owners]


def products(share: Share[N], inputs: Sequence[N]) -> list[N]:
    """What an owner sends to the others."""
    return [w * x for w, x in zip(share.weights, inputs, strict=True)]


def prediction(ar: Arithmetic[N], terms: Sequence[N]) -> N:
    """The sum starts from the first term, since a leading zero would turn -0 into +0."""
    return reduce(lambda total, term: total + term, terms) if terms else ar.zero


def update(
    ar: Arithmetic[N], o: Options[N], share: Share[N], inputs: Sequence[N], residual: N
) -> Share[N]:
    """An owner's step. The residual is all that it learns of the others."""
    rule = adagrad_step if o.adagrad else momentum_step
    cells = zip(share.weights, share.accumulators, inputs, strict=True)
    stepped = [rule(ar, o, w, a, residual * x) for w, a, x in cells]
    return Share([w for w, _ in stepped], [a for _, a in stepped])


def momentum_step(ar: Arithmetic[N], o: Options[N], w: N, a: N, g: N) -> tuple[N, N]:
    a = ar.add_products(o.momentum, a, o.lr, g)
    return w - a, a


def adagrad_step(ar: Arithmetic[N], o: Options[N], w: N, a: N, g: N) -> tuple[N, N]:
    a = ar.multiply_add(g, g, a)
    return w - o.lr * g / (ar.sqrt(a) + o.eps), a
