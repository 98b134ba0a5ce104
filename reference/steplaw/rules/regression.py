"""Linear regression whose coordinates are spread over owners (spec/regression.md).

    residual = w_0 * x_0 + w_1 * x_1 + ... - y      added in the order of the coordinates
    g_i      = residual * x_i                       the gradient of residual^2 / 2

    momentum:  a_i = momentum * a_i + lr * g_i      w_i = w_i - a_i
    adagrad:   a_i = a_i + g_i^2                    w_i = w_i - lr * g_i / (sqrt(a_i) + eps)

Owners exchange products, never partial sums, so no placement can change a rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Generic, Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules import common
from steplaw.rules.common import accepting_nan
from steplaw.rules.options import Option, word_for_flag
from steplaw.rules.rule import Rule
from steplaw.rules.step import State, Stepped


class Options(Protocol[N]):
    lr: N
    momentum: N
    adagrad: bool
    eps: N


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
    if not terms:
        return ar.zero
    return ar.converted(reduce(lambda total, term: total + term, map(ar.of_sums.converted, terms)))


def update(
    ar: Arithmetic[N], o: Options[N], share: Share[N], inputs: Sequence[N], residual: N
) -> Share[N]:
    """An owner's step. The residual is all that it learns of the others."""
    cells = zip(share.weights, share.accumulators, inputs, strict=True)
    stepped = [descend(ar, o, w, residual * x, {"accumulator": a}) for w, a, x in cells]
    return Share([s.param for s in stepped], [s.state["accumulator"] for s in stepped])


def descend(
    ar: Arithmetic[N], o: Options[N], w: N, g: N, state: State[N], t: int = 0
) -> Stepped[N]:
    """From a coordinate's gradient on, it is an optimizer like any other."""
    a = state.get("accumulator", ar.zero)
    if o.adagrad:
        a = ar.multiply_add(g, g, a)
        return Stepped(w - o.lr * g / (ar.sqrt(a) + o.eps), {"accumulator": a})
    a = ar.add_products(o.momentum, a, o.lr, g)
    return Stepped(w - a, {"accumulator": a})


_LR = replace(common.learning_rate(None), dyadic=(0.25, 0.125), realistic=(0.01, 0.05, 0.001))
REGRESSION = Rule(
    "regression",
    summary="linear regression whose coordinates are spread over owners",
    class_name="Regression",
    options=(
        accepting_nan(_LR),
        replace(accepting_nan(common.MOMENTUM), none_when_off=False, clause="accumulators"),
        Option("adagrad", False, clause="accumulators"),
        replace(accepting_nan(common.eps(1e-10)), clause="accumulators"),
    ),
    spellings=(word_for_flag("accumulator", "adagrad", "momentum", "adagrad"),),
    keyword_order=("lr", "momentum", "eps", "accumulator"),
    state={
        "accumulator": "like_param",
        "update": "counter",
        "epoch": "counter",
        "cursor": "counter",
    },
    step=descend,
    setting_keywords=("inputs", "targets", "placement"),
)
RULES = (REGRESSION,)
