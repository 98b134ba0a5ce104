"""Caffe2's Storm and SparseStorm operators (spec/storm.caffe2.md).

    S     = S + |g|^2
    rate  = lr / (beta + S)^(1/3)
    alpha = momentum * rate^2
    m     = g + (1 - alpha) * (m - g)
    p     = p + rate * m

`wide` marks what Caffe2 computes in double. The sparse operator takes one schedule from all its
gradient rows, then steps the rows in the order listed.
"""

from dataclasses import dataclass, replace
from typing import Generic, Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.profiles import CAFFE2, PLAIN
from steplaw.rules.options import Option
from steplaw.rules.rule import Rule
from steplaw.rules.step import State, Stepped


class Options(Protocol[N]):
    lr: N
    momentum: N
    beta: N
    grad_sq_init: N


@dataclass(frozen=True)
class Schedule(Generic[N]):
    """What one step shares among the cells of one tensor."""

    grad_sq_sum: N
    rate: N
    alpha: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int) -> Stepped[N]:
    s = schedule(ar, o, state.get("grad_sq_sum", ar.narrow(o.grad_sq_init)), ar.total(g * g))
    return move(ar, s, p, g, state)


def schedule(ar: Arithmetic[N], o: Options[N], grad_sq_sum: N, squares: N) -> Schedule[N]:
    total = grad_sq_sum + squares
    rate = ar.narrow(o.lr * ar.inverse_cbrt(ar.wide(o.beta + total)))
    return Schedule(total, rate, o.momentum * rate * rate)


def move(ar: Arithmetic[N], s: Schedule[N], p: N, g: N, state: State[N]) -> Stepped[N]:
    keep = ar.one - ar.wide(s.alpha)
    m = ar.narrow(g + keep * (state.get("moment", ar.zero) - g))
    return Stepped(p + s.rate * m, {"moment": m, "grad_sq_sum": s.grad_sq_sum})


def _option(name: str, default: float, dyadic: tuple[float, ...], other: float) -> Option:
    return Option(name, default, dyadic=dyadic, realistic=(default, other), unusual=(0.0,))


CAFFE2_STORM = Rule(
    "storm.caffe2",
    summary="Caffe2's Storm and SparseStorm operators",
    class_name="Caffe2Storm",
    options=(
        Option(
            "lr", dyadic=(-1.0, -0.5), realistic=(-0.1, -0.01), unusual=(0.25,), clause="step-size"
        ),
        replace(_option("momentum", 10.0, (0.5, 16.0), 1.0), clause="momentum-weight"),
        replace(_option("beta", 0.1, (2.0, 0.25), 0.01), clause="step-size"),
        replace(
            _option("grad_sq_init", 0.01, (0.75, 0.125), 0.1),
            changeable=False,
            clause="sum-of-squares",
        ),
    ),
    state={"moment": "like_param", "grad_sq_sum": "reduced"},
    step=step,
    profiles=(CAFFE2, PLAIN),
    takes_sparse=True,
)
RULES = (CAFFE2_STORM,)
