"""PyTorch's five rules in plain NumPy, with hooks for subclasses to override.

State is kept in the parameter's format. Half formats compute in float32 and round on the store.
"""

import copy
import math

import numpy as np


def working_format(array):
    return np.float64 if array.dtype == np.float64 else np.float32


def lerp(start, end, weight):
    # Starting from the nearer end makes the weights 0 and 1 exact.
    if weight < 0.5:
        return start + weight * (end - start)
    return end - (1 - weight) * (end - start)


class Optimizer:
    rule = None

    def __init__(self, params, **options):
        for name, value in options.items():
            if name != "betas" and not value >= 0:
                raise ValueError(f"invalid {name}: {value}")
        self.params = list(params)
        self.option_names = list(options)
        vars(self).update(options)
        self.slots = [self.new_slot(param) for param in self.params]
        self.setup()

    def setup(self):
        """Runs last in the constructor."""

    def new_slot(self, param):
        return {"t": 0}

    def step(self, grads):
        with np.errstate(all="ignore"):
            for param, grad, slot in self.work(grads):
                self.step_one(param, grad, slot)

    def work(self, grads):
        return [
            item
            for item in zip(self.params, grads, self.slots, strict=False)
            if item[1] is not None
        ]

    def step_one(self, param, grad, slot):
        self.count(slot)
        # The update sees a widened copy of the slot, so nothing is rounded before the store.
        s = {name: self.read(x) if isinstance(x, np.ndarray) else x for name, x in slot.items()}
        s["format"] = param.dtype
        p = self.read(param)
        g = self.gradient(p, self.read_gradient(grad))
        new = self.update(p, g, s)
        for name, x in s.items():
            if name not in ("t", "format"):
                slot[name] = self.keep(name, x, param.dtype)
        self.write(param, new)

    def count(self, slot):
        slot["t"] += 1

    def read(self, array):
        return np.array(array, dtype=working_format(array))

    def read_gradient(self, grad):
        return self.read(grad)

    def gradient(self, p, g):
        return self.penalize(p, -g if self.maximize else g)

    def penalize(self, p, g):
        return g + self.weight_decay * p if self.weight_decay else g

    def update(self, p, g, s):
        raise NotImplementedError

    def keep(self, name, value, dtype):
        return np.array(value, dtype=dtype)

    def write(self, param, value):
        param[...] = np.asarray(value).astype(param.dtype)

    def configure(self, **options):
        for name, value in options.items():
            if name not in self.option_names:
                raise TypeError(f"unknown option: {name}")
            setattr(self, name, value)

    def save(self):
        options = {name: getattr(self, name) for name in self.option_names}
        return copy.deepcopy({"options": options, "slots": self.slots})

    def load(self, saved):
        vars(self).update(saved["options"])
        self.slots = copy.deepcopy(saved["slots"])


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
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("nesterov needs momentum and no dampening")
        # PyTorch puts no limit on dampening, so it goes past the check for negative values.
        self.dampening = dampening
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )
        self.option_names.append("dampening")

    def update(self, p, g, s):
        if self.momentum:
            s["b"] = self.buffer(s["b"], g) if "b" in s else g
            g = self.look_ahead(s["b"], g) if self.nesterov else s["b"]
        return self.move(p, g)

    def buffer(self, b, g):
        return self.momentum * b + (1 - self.dampening) * g

    def look_ahead(self, b, g):
        return g + self.momentum * b

    def move(self, p, direction):
        return p - self.lr * direction


class Adam(Optimizer):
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
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"invalid betas: {betas}")
        super().__init__(
            params,
            lr=lr,
            betas=tuple(betas),
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )

    def new_slot(self, param):
        return {"t": 0} | {name: np.zeros(param.shape, param.dtype) for name in ("m", "v", "top")}

    def update(self, p, g, s):
        s["m"] = self.first_moment(s["m"], g)
        s["v"] = self.second_moment(s["v"], g)
        v = self.largest(s) if self.amsgrad else s["v"]
        c1, c2 = self.corrections(s)
        return self.move(p, self.change(s["m"], v, c1, c2))

    def first_moment(self, m, g):
        return lerp(m, g, 1 - self.betas[0])

    def second_moment(self, v, g):
        return self.betas[1] * v + (1 - self.betas[1]) * g * g

    def largest(self, s):
        s["top"] = np.maximum(s["top"], s["v"])
        return s["top"]

    def corrections(self, s):
        return 1 - self.betas[0] ** s["t"], 1 - self.betas[1] ** s["t"]

    def change(self, m, v, c1, c2):
        return self.lr / c1 * m / self.denominator(v, c2)

    def denominator(self, v, c2):
        return np.sqrt(v) / math.sqrt(c2) + self.eps

    def move(self, p, change):
        return p - change


class AdamW(Adam):
    rule = "adamw"

    def __init__(
        self,
        params,
        lr=1e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=0.01,
        amsgrad=False,
        maximize=False,
    ):
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize)

    def penalize(self, p, g):
        return g

    def shrink(self, p):
        return p * (1 - self.lr * self.weight_decay) if self.weight_decay else p

    def move(self, p, change):
        return self.shrink(p) - change


class Adagrad(Optimizer):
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
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )

    def new_slot(self, param):
        return {"t": 0, "sum": np.full(param.shape, self.initial_accumulator_value, param.dtype)}

    def update(self, p, g, s):
        s["sum"] = self.accumulate(s["sum"], g)
        return p - self.rate(s["t"]) * g / self.denominator(s["sum"])

    def accumulate(self, total, g):
        return total + g * g

    def rate(self, t):
        return self.lr / (1 + (t - 1) * self.lr_decay)

    def denominator(self, total):
        return np.sqrt(total) + self.eps


class RMSprop(Optimizer):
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
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )

    def new_slot(self, param):
        return {"t": 0} | {name: np.zeros(param.shape, param.dtype) for name in ("v", "a", "b")}

    def update(self, p, g, s):
        s["v"] = self.square_average(s["v"], g)
        v = self.center(s, g) if self.centered else s["v"]
        return self.move(p, g / self.denominator(v), s)

    def square_average(self, v, g):
        return self.alpha * v + (1 - self.alpha) * g * g

    def mean(self, a, g):
        return lerp(a, g, 1 - self.alpha)

    def center(self, s, g):
        s["a"] = self.mean(s["a"], g)
        return s["v"] - s["a"] * s["a"]

    def denominator(self, v):
        return np.sqrt(v) + self.eps

    def move(self, p, direction, s):
        if self.momentum > 0:
            s["b"] = direction = self.momentum * s["b"] + direction
        return p - self.lr * direction
