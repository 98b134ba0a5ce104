"""STORM as published: Cutkosky and Orabona 2019, arXiv:1905.10018 (spec/storm.md).

    eta_t = k / (w + sum of |g_i|^2 for i <= t)^(1/3)
    d_t   = g_t on the first step, then g_t + (1 - c * eta_{t-1}^2) * (d_{t-1} - h_t)
    p     = p - eta_t * d_t

g_t and h_t are gradients of the same sample, at the present and at the previous parameters.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.common import State, Stepped


@dataclass(frozen=True)
class Options(Generic[N]):
    k: N
    w: N
    c: N


@dataclass(frozen=True)
class Schedule(Generic[N]):
    """What one step shares among all cells of all parameters."""

    grad_sq_sum: N
    step_size: N
    momentum_weight: N


def step_size(ar: Arithmetic[N], o: Options[N], grad_sq_sum: N) -> N:
    return o.k * ar.inverse_cbrt(o.w + grad_sq_sum)


def schedule(ar: Arithmetic[N], o: Options[N], grad_sq_sum: N, grads: Iterable[N]) -> Schedule[N]:
    previous = step_size(ar, o, grad_sq_sum)
    total = grad_sq_sum + ar.sum(g * g for g in grads)
    return Schedule(total, step_size(ar, o, total), o.c * previous * previous)


def step(ar: Arithmetic[N], s: Schedule[N], p: N, g: N, h: N, state: State[N]) -> Stepped[N]:
    d = g
    if "estimate" in state:
        d = g + (ar.one - s.momentum_weight) * (state["estimate"] - h)
    return Stepped(p - s.step_size * d, {"estimate": d})
