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


POLAR_EXPRESS = [
    (8.157, -22.483, 15.879),
    (4.043, -2.809, 0.5),
    (3.892, -2.772, 0.506),
    (3.286, -2.368, 0.464),
    (2.347, -1.71, 0.423),
]


def polar_step(ar, o, p, g, state, t):
    m = ar.lerp(state.get("momentum_buffer", ar.zero), g, 1 - o.momentum)
    is_tall = ar.shape(p)[0] > ar.shape(p)[1]
    x = ar.transposed(m) if is_tall else m
    x = ar.kept(x / (1.02 * ar.sqrt(ar.sum_along(x * x, 0, 1)) + 1e-6))
    for a, b, c in POLAR_EXPRESS:
        gram = ar.matrix_product(x, ar.transposed(x))
        x = ar.kept(a * x + ar.matrix_product(b * gram + c * ar.matrix_product(gram, gram), x))
    return Stepped(p - o.lr * (ar.transposed(x) if is_tall else x), {"momentum_buffer": m})


POLAR = Rule(
    "polar",
    options=[LR, Option("momentum", 0.95, domain="[0, 1)")],
    state={"momentum_buffer": "like_param"},
    step=polar_step,
    ranks=[2],
)


class Polar:
    rule = POLAR

    def __init__(self, params, lr=1e-3, momentum=0.95):
        self.params, self.lr, self.momentum = params, lr, momentum
        self.buffers = [np.zeros_like(each) for each in params]

    def step(self, grads):
        for p, g, m in zip(self.params, grads, self.buffers, strict=True):
            if g is not None:
                m[...] = self.momentum * m + (1 - self.momentum) * g
                x = m / (1.02 * np.sqrt(np.sum(m * m)) + 1e-6)
                p -= self.lr * self.iterated(x, is_tall=p.shape[0] > p.shape[1])

    def iterated(self, x, is_tall):
        for a, b, c in POLAR_EXPRESS:
            gram = x.T @ x if is_tall else x @ x.T
            factor = b * gram + c * gram @ gram
            x = a * x + (x @ factor if is_tall else factor @ x)
        return x
