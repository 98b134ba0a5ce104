"""Two subjects for `steplaw check sgd`: a right one, and one with a fault that ports often have."""


class MySGD:
    def __init__(self, params, lr, momentum=0.0, dampening=0.0, weight_decay=0.0):
        self.params, self.buffers = params, {}
        self.lr, self.momentum = lr, momentum
        self.dampening, self.weight_decay = dampening, weight_decay

    def step(self, grads):
        for index, (p, g) in enumerate(zip(self.params, grads, strict=True)):
            if g is None:
                continue
            if self.weight_decay:
                g = g + self.weight_decay * p
            if self.momentum:
                g = self.buffers[index] = self.buffer(self.buffers.get(index), g)
            p -= self.lr * g

    def buffer(self, old, g):
        return g.copy() if old is None else self.momentum * old + (1 - self.dampening) * g


class ZeroBufferSGD(MySGD):
    def buffer(self, old, g):
        return super().buffer(0 * g if old is None else old, g)
