"""Optimizers that are not built in: each as a rule of one's own, and as a right kernel."""

import numpy as np

from steplaw import Option, Rule, Stepped
from tests.subjects import adaptive

LR, EPS = Option("lr", 1e-3, domain="[0, inf]"), Option("eps", 1e-8, domain="[0, inf]")
BETAS = [Option("beta1", 0.9, domain="[0, 1)"), Option("beta2", 0.999, domain="[0, 1)")]
MOMENTS = {"exp_avg": "like_param", "exp_avg_sq": "like_param"}


def _moments(ar, o, g, state, t):
    m = ar.lerp(state.get("exp_avg", ar.zero), g, 1 - o.beta1)
    v = ar.lerp(state.get("exp_avg_sq", ar.zero), g * g, 1 - o.beta2)
    return m, v, ar.sqrt(v / (1 - ar.power(o.beta2, t))) + o.eps


def cautious_step(ar, o, p, g, state, t):
    m, v, divisor = _moments(ar, o, g, state, t)
    agrees = ar.select(m * g, ar.one, ar.zero)
    share = ar.maximum(ar.total(agrees) / ar.total(ar.one + 0 * g), ar.scalar(1e-3))
    move = m * agrees / share / (1 - ar.power(o.beta1, t)) / divisor
    return Stepped(p - o.lr * move, {"exp_avg": m, "exp_avg_sq": v})


def ademamix_step(ar, o, p, g, state, t):
    m, v, divisor = _moments(ar, o, g, state, t)
    slow = ar.lerp(state.get("exp_avg_slow", ar.zero), g, 1 - o.beta3)
    move = (m / (1 - ar.power(o.beta1, t)) + o.alpha * slow) / divisor
    return Stepped(p - o.lr * move, {"exp_avg": m, "exp_avg_sq": v, "exp_avg_slow": slow})


CAUTIOUS = Rule("cautious", options=[LR, *BETAS, EPS], state=MOMENTS, step=cautious_step)
ADEMAMIX = Rule(
    "ademamix",
    options=[LR, *BETAS, Option("beta3", 0.9999, domain="[0, 1)"), Option("alpha", 5.0), EPS],
    state={**MOMENTS, "exp_avg_slow": "like_param"},
    step=ademamix_step,
)


class Cautious(adaptive.Adam):
    rule, floor = CAUTIOUS, 1e-3

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(params, lr, betas, eps)

    def slope(self, p, g):
        self.g = g
        return g

    def agrees(self, product):
        return product > 0

    def move(self, m, v, c1, c2):
        mask = self.read(self.agrees(m * self.g))
        share = max(mask.mean(), self.n(self.floor)) if mask.size else 1
        return super().move(m * mask / share, v, c1, c2)


class AdEMAMix(adaptive.Adam):
    rule = ADEMAMIX

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), beta3=0.9999, alpha=5.0, eps=1e-8):
        super().__init__(params, lr, betas, eps)
        self.beta3, self.alpha = beta3, alpha

    def update(self, p, g, state):
        self.slow = self.advance(state, "exp_avg_slow", self.slow_moment, g)
        return super().update(p, g, state)

    def slow_moment(self, slow, d):
        return self.average(slow, d, self.beta3)

    def move(self, m, v, c1, c2):
        return super().move(m / self.n(c1) + self.n(self.alpha) * self.slow, v, 1, c2)


class Adopt(adaptive.Adam):
    """By design, its first step only starts the second moment."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(params, lr, betas, eps)

    def update(self, p, g, state):
        if self.count(state) == 1:
            state["exp_avg_sq"] = self.kept(g * g)
            return p
        normalized = g / np.maximum(np.sqrt(state["exp_avg_sq"]), self.n(self.eps))
        m = self.advance(state, "exp_avg", self.first_moment, normalized)
        self.advance(state, "exp_avg_sq", self.second_moment, g)
        return p - self.n(self.lr) * m
