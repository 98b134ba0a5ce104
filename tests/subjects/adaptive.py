"""Adam, AdamW, AdaGrad and RMSprop, as PyTorch defines them."""

import numpy as np

from tests.subjects.base import Optimizer


class _Adaptive(Optimizer):
    def working_format(self):
        # The usual eps is zero in float16.
        return np.float32 if self.format == np.float16 else self.format

    def slope(self, p, g):
        g = -g if self.maximize else g
        return self.decayed(p, g) if self.weight_decay else g

    def decayed(self, p, g):
        return self.mad(self.weight_decay, p, g)

    def count(self, state):
        state["step"] = state.get("step", 0) + 1
        return state["step"]

    def advance(self, state, name, recurrence, d):
        new = recurrence(state[name] if name in state else self.initial(name, d), d)
        state[name] = self.kept(new)
        return new

    def initial(self, name, d):
        return np.zeros_like(d)

    def average(self, old, new, keep):
        return self.mad(1 - keep, new, self.n(keep) * old)

    def square_average(self, old, d, keep):
        return self.n(keep) * old + self.n(1 - keep) * d * d

    def root(self, x):
        return np.sqrt(x)

    def divisor(self, x):
        return self.root(x) + self.n(self.eps)


class Adam(_Adaptive):
    rule = "adam"

    def __init__(
        self,
        params,
        lr=1e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=0.0,
        amsgrad=False,
        maximize=False,
    ):
        options = {"weight_decay": weight_decay, "amsgrad": amsgrad, "maximize": maximize}
        super().__init__(params, lr=lr, betas=betas, eps=eps, **options)

    def update(self, p, g, state):
        d, t = self.slope(p, g), self.count(state)
        m = self.advance(state, "exp_avg", self.first_moment, d)
        v = self.advance(state, "exp_avg_sq", self.second_moment, d)
        if self.amsgrad:
            v = self.advance(state, "max_exp_avg_sq", self.largest, v)
        return self.moved(p, self.move(m, v, *self.corrections(t, state)))

    def first_moment(self, m, d):
        return self.average(m, d, self.betas[0])

    def second_moment(self, v, d):
        return self.square_average(v, d, self.betas[1])

    def largest(self, u, v):
        return np.maximum(u, v)

    def corrections(self, t, state):
        return [1 - np.float64(beta) ** t for beta in self.betas]

    def move(self, m, v, c1, c2):
        return self.n(self.lr / c1) * m / (self.root(v) / self.n(c2**0.5) + self.n(self.eps))

    def moved(self, p, move):
        return p - move


class AdamW(Adam):
    rule = "adamw"

    def __init__(
        self,
        params,
        lr=1e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=1e-2,
        amsgrad=False,
        maximize=False,
    ):
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize)

    def decayed(self, p, g):
        return g

    def shrunk(self, p):
        return p * self.n(1 - self.lr * self.weight_decay)

    def moved(self, p, move):
        return (self.shrunk(p) if self.weight_decay else p) - move


class Adagrad(_Adaptive):
    rule = "adagrad"

    def __init__(
        self,
        params,
        lr=1e-2,
        lr_decay=0.0,
        weight_decay=0.0,
        initial_accumulator_value=0.0,
        eps=1e-10,
        maximize=False,
    ):
        options = {"lr_decay": lr_decay, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, lr=lr, eps=eps, start=initial_accumulator_value, **options)

    def update(self, p, g, state):
        d, t = self.slope(p, g), self.count(state)
        return p - self.move(self.rate(t), d, self.advance(state, "sum", self.summed, d))

    def initial(self, name, d):
        return np.full_like(d, self.start)

    def summed(self, total, d):
        return total + d * d

    def rate(self, t):
        return self.lr / np.float64(1 + (t - 1) * self.lr_decay)

    def move(self, rate, d, total):
        return self.n(rate) * d / self.divisor(total)


class RMSprop(_Adaptive):
    rule = "rmsprop"

    def __init__(
        self,
        params,
        lr=1e-2,
        alpha=0.99,
        eps=1e-8,
        weight_decay=0.0,
        momentum=0.0,
        centered=False,
        maximize=False,
    ):
        options = {"weight_decay": weight_decay, "centered": centered, "maximize": maximize}
        super().__init__(params, lr=lr, alpha=alpha, eps=eps, momentum=momentum, **options)

    def update(self, p, g, state):
        d = self.slope(p, g)
        self.count(state)
        v = self.advance(state, "square_avg", self.mean_square, d)
        if self.centered:
            v = self.variance(v, self.advance(state, "grad_avg", self.mean, d))
        scaled = self.scaled(d, v)
        if self.momentum:
            scaled = self.advance(state, "momentum_buffer", self.next_buffer, scaled)
        return self.moved(p, scaled)

    def mean_square(self, v, d):
        return self.square_average(v, d, self.alpha)

    def mean(self, a, d):
        return self.average(a, d, self.alpha)

    def variance(self, v, a):
        return v - a * a

    def scaled(self, d, v):
        return d / self.divisor(v)

    def next_buffer(self, b, scaled):
        return self.mad(self.momentum, b, scaled)

    def moved(self, p, scaled):
        return self.mad(-self.lr, scaled, p)
