import numpy as np


class MySGD:
    def __init__(self, params, lr, momentum=0.0):
        self.params, self.lr, self.momentum = params, lr, momentum
        self.buffers = [None] * len(params)

    def step(self, grads):
        for i, (p, g) in enumerate(zip(self.params, grads, strict=True)):
            if g is None:
                continue
            g = np.where(np.isnan(g), 0, g)  # the deviation that pyproject.toml declares
            if self.momentum:
                old = self.buffers[i]
                g = self.buffers[i] = g if old is None else self.momentum * old + g
            p -= self.lr * g
