"""Caffe2's Storm and SparseStorm operators (spec/storm.caffe2.md).

    S     = S + |g|^2
    rate  = lr / (beta + S)^(1/3)
    alpha = momentum * rate^2
    m     = g + (1 - alpha) * (m - g)
    p     = p + rate * m

`wide` marks what Caffe2 computes in double. The sparse operator takes one schedule from all its
gradient rows, then steps the rows in the order listed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.common import State, Stepped


@dataclass(frozen=True)
class Options(Generic[N]):
    lr: N
    momentum: N
    beta: N


@dataclass(frozen=True)
class Schedule(Generic[N]):
    """What one step shares among the cells of one tensor."""

    grad_sq_sum: N
    rate: N
    alpha: N


def schedule(ar: Arithmetic[N], o: Options[N], grad_sq_sum: N, grads: Iterable[N]) -> Schedule[N]:
    total = grad_sq_sum + ar.sum(g * g for g in grads)
    rate = ar.narrow(o.lr * ar.inverse_cbrt(ar.wide(o.beta + total)))
    return Schedule(total, rate, o.momentum * rate * rate)


def step(ar: Arithmetic[N], s: Schedule[N], p: N, g: N, state: State[N]) -> Stepped[N]:
    keep = ar.one - ar.wide(s.alpha)
    m = ar.narrow(g + keep * (state.get("moment", ar.zero) - g))
    return Stepped(p + s.rate * m, {"moment": m})
