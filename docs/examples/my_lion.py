"""A Lion kernel, and three ways to get it wrong."""

import numpy as np


class MyLion:
    def __init__(self, params, lr, betas=(0.9, 0.99), weight_decay=0.0):
        self.params, self.lr, self.betas, self.decay = params, lr, betas, weight_decay
        self.means = [np.zeros_like(p) for p in params]

    def step(self, grads):
        for p, g, m in zip(self.params, grads, self.means, strict=True):
            if g is not None:
                p[...] = p - self.lr * self.direction(p, g, m)
                m[...] = self.betas[1] * m + (1 - self.betas[1]) * g

    def direction(self, p, g, m):
        return np.sign(self.mix(g, m)) + self.decay * p

    def mix(self, g, m):
        return self.betas[0] * m + (1 - self.betas[0]) * g


class DecayInsideSign(MyLion):
    def direction(self, p, g, m):
        return np.sign(self.mix(g, m) + self.decay * p)


class OneBeta(MyLion):
    def mix(self, g, m):
        return self.betas[1] * m + (1 - self.betas[1]) * g


class ZeroIsPositive(MyLion):
    def direction(self, p, g, m):
        return np.copysign(np.ones_like(p), self.mix(g, m)) + self.decay * p
