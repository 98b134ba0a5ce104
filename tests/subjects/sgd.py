"""PyTorch's SGD and its dialects, with every operation rounded."""

import numpy as np

from tests.subjects.base import Optimizer


class SGD(Optimizer):
    rule = "sgd"

    def __init__(
        self,
        params,
        lr=1e-3,
        momentum=0.0,
        dampening=0.0,
        weight_decay=0.0,
        nesterov=False,
        maximize=False,
    ):
        options = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, lr=lr, nesterov=nesterov, maximize=maximize, **options)

    def update(self, p, g, state):
        d = self.slope(p, g)
        return self.moved(p, self.with_momentum(d, state) if self.momentum else d)

    def slope(self, p, g):
        g = -g if self.maximize else g
        return self.decayed(p, g) if self.weight_decay else g

    def decayed(self, p, g):
        return self.mad(self.weight_decay, p, g)

    def with_momentum(self, d, state):
        old = state.get("momentum_buffer")
        b = self.first_buffer(d) if old is None else self.next_buffer(old, d)
        state["momentum_buffer"] = self.kept(b)
        return self.look_ahead(d, b) if self.nesterov else b

    def first_buffer(self, d):
        return d

    def next_buffer(self, b, d):
        return self.mad(1 - self.dampening, d, self.n(self.momentum) * b)

    def look_ahead(self, d, b):
        return self.mad(self.momentum, b, d)

    def moved(self, p, d):
        return self.mad(-self.lr, d, p)


class ExecuTorch(SGD):
    rule = "sgd.executorch"

    def __init__(self, params, lr, momentum=0.0, dampening=0.0, weight_decay=0.0, nesterov=False):
        super().__init__(params, lr, momentum, dampening, weight_decay, nesterov)

    def visit(self, param, grad, state):
        if self.weight_decay:
            grad[...] = self.decayed(param, grad)
        d = self.with_momentum(self.read(grad), state) if self.momentum else grad
        if self.momentum and self.nesterov:
            grad[...] = d
        param[...] = self.moved(param, d)


class Keras(Optimizer):
    rule = "sgd.keras"

    def __init__(self, params, learning_rate=0.01, momentum=0.0, nesterov=False, weight_decay=None):
        options = {"momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay}
        super().__init__(params, learning_rate=learning_rate, **options)

    def update(self, p, g, state):
        rate, momentum = self.n(self.learning_rate), self.n(self.momentum)
        if self.weight_decay:
            p = p - p * self.n(self.weight_decay) * rate
        if not self.momentum:
            return p - g * rate
        v = state["velocity"] = momentum * state.get("velocity", np.zeros_like(p)) - g * rate
        return p + (momentum * v - g * rate if self.nesterov else v)


class Onnx(Optimizer):
    rule = "sgd.onnx"

    def __init__(self, params, lr, alpha=0.0, beta=1.0, norm_coefficient=0.0, mode="standard"):
        options = {"alpha": alpha, "beta": beta, "norm_coefficient": norm_coefficient}
        super().__init__(params, lr=lr, mode=mode, **options)

    def update(self, p, g, state):
        state["step"] = state.get("step", 0) + 1
        d = self.mad(self.norm_coefficient, p, g)
        new = d if state["step"] == 1 else self.n(self.beta) * d
        old = state.get("momentum_buffer", np.zeros_like(p))
        b = state["momentum_buffer"] = self.mad(self.alpha, old, new)
        return self.mad(-self.lr, self.mad(self.alpha, b, d) if self.mode == "nesterov" else b, p)


class Tape(Optimizer):
    rule = "sgd.tape"

    def __init__(self, params, lr):
        super().__init__(params, lr=lr)

    def update(self, p, g, state):
        return p - self.n(self.lr) * g


class Autodiff(Tape):
    rule = "sgd.autodiff"

    def update(self, p, g, state):
        return p + g * self.n(self.lr)
