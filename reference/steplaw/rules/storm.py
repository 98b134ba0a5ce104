"""STORM as published: Cutkosky and Orabona 2019, arXiv:1905.10018 (spec/storm.md).

    eta_t = k / (w + sum of |g_i|^2 for i <= t)^(1/3)
    d_t   = g_t on the first step, then g_t + (1 - c * eta_{t-1}^2) * (d_{t-1} - h_t)
    p     = p - eta_t * d_t

g_t and h_t are gradients of the same sample, at the present and at the previous parameters.
"""

from dataclasses import dataclass, replace
from typing import Generic, Protocol

from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules.options import Option
from steplaw.rules.rule import Rule
from steplaw.rules.step import State, Stepped


class Options(Protocol[N]):
    k: N
    w: N
    c: N


@dataclass(frozen=True)
class Schedule(Generic[N]):
    """What one step shares among all cells of all parameters."""

    grad_sq_sum: N
    step_size: N
    momentum_weight: N


def step(ar: Arithmetic[N], o: Options[N], p: N, g: N, state: State[N], t: int, h: N) -> Stepped[N]:
    s = schedule(ar, o, state.get("grad_sq_sum", ar.zero), ar.total_of_all(g * g))
    return move(ar, s, p, g, h, state)


def schedule(ar: Arithmetic[N], o: Options[N], grad_sq_sum: N, squares: N) -> Schedule[N]:
    previous, total = step_size(ar, o, grad_sq_sum), grad_sq_sum + squares
    return Schedule(total, step_size(ar, o, total), o.c * previous * previous)


def step_size(ar: Arithmetic[N], o: Options[N], grad_sq_sum: N) -> N:
    return o.k * ar.inverse_cbrt(o.w + grad_sq_sum)


def move(ar: Arithmetic[N], s: Schedule[N], p: N, g: N, h: N, state: State[N]) -> Stepped[N]:
    d = g
    if "estimate" in state:
        d = g + (ar.one - s.momentum_weight) * (state["estimate"] - h)
    return Stepped(p - s.step_size * d, {"estimate": d, "grad_sq_sum": s.grad_sq_sum})


def _constant(name: str, dyadic: tuple[float, ...], realistic: tuple[float, ...]) -> Option:
    """The paper's constants hold for a whole run."""
    return Option(name, dyadic=dyadic, realistic=realistic, changeable=False, clause="step-size")


STORM = Rule(
    "storm",
    summary="STORM as published, with two gradients a step",
    class_name="Storm",
    options=(
        _constant("k", (1.0, 0.5), (0.1, 0.01)),
        _constant("w", (2.0, 0.25), (0.1, 1.0)),
        replace(_constant("c", (0.75, 32.0), (10.0, 100.0, 1.0)), clause="momentum-weight"),
    ),
    state={"estimate": "like_param", "grad_sq_sum": "reduced"},
    step=step,
)
RULES = (STORM,)
