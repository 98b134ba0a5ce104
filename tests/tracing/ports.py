"""Ports to NumPy of six optimizers for which steplaw has no rule."""

import numpy as np


class Port:
    def __init__(self, params, **options):
        self.params, self.t, self.states = params, 0, [{} for _ in params]
        vars(self).update(options)

    @np.errstate(all="ignore")
    def step(self, grads):
        self.t += 1
        for p, g, state in zip(self.params, grads, self.states, strict=True):
            p[...] = self.update(p, g, state, self.t)

    def average(self, state, name, rate, value):
        state[name] = rate * state.get(name, 0) + (1 - rate) * value
        return state[name]


class Ademamix(Port):
    def __init__(self, params, lr, betas, alpha, eps, weight_decay):
        super().__init__(params, lr=lr, betas=betas, alpha=alpha, eps=eps, decay=weight_decay)

    def update(self, p, g, state, t):
        (b1, b2, b3), g = self.betas, g + self.decay * p
        fast = self.average(state, "m", b1, g) / (1 - b1**t)
        root = np.sqrt(self.average(state, "v", b2, g * g) / (1 - b2**t))
        return p - self.lr * (fast + self.alpha * self.average(state, "s", b3, g)) / (
            root + self.eps
        )


class ScheduleFree(Port):
    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, lr=lr, betas=betas, eps=eps, decay=weight_decay)

    def update(self, p, g, state, t):
        (b1, b2), z, share = self.betas, state.get("z", p.copy()), (1 / t if self.lr else 0)
        root = np.sqrt(self.average(state, "v", b2, g * g) / (1 - b2**t) + 1e-15)
        direction = g / (root + self.eps) + self.decay * p
        state["z"] = z - self.lr * direction
        return (1 - share) * p + share * z + self.lr * (b1 * (1 - share) - 1) * direction


class Adopt(Port):
    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, lr=lr, betas=betas, eps=eps, decay=weight_decay)

    def update(self, p, g, state, t):
        (b1, b2), g = self.betas, g + self.decay * p
        if t == 1:
            state["v"] = g * g
            return p
        scaled = np.clip(g / np.maximum(np.sqrt(state["v"]), self.eps), -(t**0.25), t**0.25)
        self.average(state, "v", b2, g * g)
        return p - self.lr * self.average(state, "m", b1, scaled)


class AdaBelief(Port):
    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, lr=lr, betas=betas, eps=eps, decay=weight_decay)

    def update(self, p, g, state, t):
        b1, b2 = self.betas
        m = self.average(state, "m", b1, g)
        state["s"] = self.average(state, "s", b2, (g - m) ** 2) + self.eps
        root = np.sqrt(state["s"] / (1 - b2**t))
        return p * (1 - self.lr * self.decay) - self.lr * m / (1 - b1**t) / (root + self.eps)


class Lars(Port):
    def __init__(self, params, lr, momentum, weight_decay, trust_coefficient):
        super().__init__(params, lr=lr, mu=momentum, decay=weight_decay, eta=trust_coefficient)

    def update(self, p, g, state, t):
        if p.ndim > 1:
            size = np.sqrt(np.sum(p * p))
            pull = np.sqrt(np.sum(g * g)) + self.decay * size
            g = (g + self.decay * p) * (self.eta * size / pull if size > 0 and pull > 0 else 1)
        state["b"] = self.mu * state.get("b", 0) + g
        return p - self.lr * state["b"]


class Cautious(Port):
    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, lr=lr, betas=betas, eps=eps, decay=weight_decay)

    def update(self, p, g, state, t):
        b1, b2 = self.betas
        m, v = self.average(state, "m", b1, g), self.average(state, "v", b2, g * g)
        agrees = (np.sign(m) * np.sign(g) > 0).astype(p.dtype)
        m = m * agrees / max(agrees.mean(), 1e-3) / (1 - b1**t)
        return p * (1 - self.lr * self.decay) - self.lr * m / (np.sqrt(v / (1 - b2**t)) + self.eps)
