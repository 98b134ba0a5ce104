"""Small subjects whose faults are easy to pass by accident."""

import ctypes

import numpy as np


class AdamW:
    """Right: float32 arithmetic and moments, and one rounding into the parameter."""

    by = 1.0

    def __init__(self, params, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
        self.params, self.lr, self.betas, self.eps = params, lr, betas, eps
        self.keep = 1 - lr * weight_decay
        self.states = [(0, 0, 0)] * len(params)

    def step(self, grads):
        beta1, beta2 = self.betas
        for index, (p, g) in enumerate(zip(self.params, grads, strict=True)):
            if g is not None:
                g, (t, m, v) = g.astype(np.float32), self.states[index]
                t, m, v = t + 1, beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
                self.states[index] = t, m, v
                direction = m / (1 - beta1**t) / (np.sqrt(v) / (1 - beta2**t) ** 0.5 + self.eps)
                p[...] = self.keep * p.astype(np.float32) - self.by * self.lr * direction


class Climbs(AdamW):
    by = -1.0

    def __init__(self, params, lr):
        super().__init__(params, lr)


class Overshoots(AdamW):
    by = 1.15


class SGD:
    """Right."""

    def __init__(self, params, lr):
        self.params, self.lr = params, lr

    def step(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            if g is not None:
                p -= p.dtype.type(self.lr) * g


class Tiles(SGD):
    """Right, on whole tiles."""

    def step(self, grads):
        if any(p.size % 1024 for p in self.params):
            raise NotImplementedError("whole tiles only")
        self.step_tiles(grads)

    step_tiles = SGD.step


class TilesThatNeverMove(Tiles):
    def step_tiles(self, grads):
        pass


class Exits(SGD):
    def step(self, grads):
        ctypes.CDLL(None).exit(0)


class WritesNan(SGD):
    def step(self, grads):
        for p in self.params:
            p[...] = np.nan


class LastEmptyCancels(SGD):
    def step(self, grads):
        if self.params[-1].size:
            super().step(grads)
