"""Small subjects whose faults are easy to pass by accident."""

import ctypes

import numpy as np

from tests.subjects import adaptive


class AdamW(adaptive.AdamW):
    """Right: float32 arithmetic and moments, and one rounding into the parameter."""

    by = 1.0  # every move, apart from the decay, is multiplied by it
    state = save = configure = None

    def __init__(self, params, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
        super().__init__(params, lr, betas, eps, weight_decay)

    def working_format(self):
        return np.float32

    def kept(self, values):
        return values

    def moved(self, p, move):
        return super().moved(p, self.n(self.by) * move)


class FourFifths(AdamW):
    by = 0.8


class NeverDecays(AdamW):
    def __init__(self, params, lr):
        super().__init__(params, lr)


class CountRunsAhead(AdamW):
    """From the second step on."""

    def corrections(self, t, state):
        return super().corrections(t + (t > 1), state)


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
