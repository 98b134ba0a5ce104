"""Plain NumPy optimizers, each with switches for faults. They share no code with steplaw."""

import copy

import ml_dtypes
import numpy as np


def through(values, dtype):
    return values.astype(dtype).astype(values.dtype)


class Planted:
    def __init__(self, params, fault, **options):
        self.params, self.fault, self.options = params, fault, options
        self.states, self.clock = [{} for _ in params], 0

    def step(self, grads):
        self.clock += 1
        for p, g, state in zip(self.params, grads, self.states, strict=True):
            if g is None and self.fault == "stops-at-missing":
                return
            if g is None and self.fault == "missing-as-zero":
                g = np.zeros_like(p)
            if g is None or (self.fault == "zero-skipped" and not g.any()):
                continue
            if self.fault == "non-finite-skipped" and not np.isfinite(g).all():
                continue
            if self.fault == "nan-zeroed":
                g = np.where(np.isnan(g), 0, g)
            if self.fault == "gradient-in-bfloat16":
                g = through(g, ml_dtypes.bfloat16)
            options = dict(self.options)
            if self.fault == "weight-decay-ignored":
                options["weight_decay"] = 0
            if self.fault == "lr-in-float16":
                options["lr"] = float(np.float16(options["lr"]))
            if options.pop("maximize") and self.fault != "maximize-ignored":
                g = -g
            p[...] = self.updated(p, g, state, **options)

    def configure(self, **changes):
        if self.fault != "changes-ignored":
            self.options |= changes

    def save(self):
        return copy.deepcopy((self.states, self.clock, self.options))

    def load(self, saved):
        states, self.clock, self.options = saved
        if not self.fault.endswith("lost-on-load"):
            self.states = states


class SGD(Planted):
    def updated(self, p, g, state, lr, momentum, dampening, weight_decay, nesterov):
        fault = self.fault
        if fault == "decay-decoupled":
            p = p * (1 - lr * weight_decay)
        elif weight_decay:
            g = g + weight_decay * p
        if fault == "lr-in-buffer":
            g, lr = lr * g, 1
        if not momentum and fault != "dampening-without-momentum":
            return p - lr * g
        old = state.get("buffer")
        if fault == "first-step-dampened" or (fault == "first-step-shared" and self.clock > 1):
            old = state.get("buffer", 0)
        weight = (1 - dampening) * (1 - momentum if fault == "momentum-averages" else 1)
        new = g.copy() if old is None else momentum * old + weight * g
        state["buffer"] = through(new, np.float16) if fault == "state-in-float16" else new
        if not nesterov or fault == "nesterov-ignored":
            return p - lr * new
        ahead = old if fault == "nesterov-old-buffer" and old is not None else new
        return p - lr * (g + momentum * ahead)


class Adam(Planted):
    def updated(self, p, g, state, lr, betas, eps, weight_decay, amsgrad):
        fault = self.fault
        b1, b2 = betas[::-1] if fault == "betas-swapped" else betas
        if fault == "decay-decoupled":
            p = p - lr * weight_decay * p
        elif weight_decay:
            g = g + weight_decay * p
        t = state["t"] = state.get("t", 0) + 1
        t = {"counts-from-zero": t - 1, "counts-from-two": t + 1, "count-shared": self.clock}.get(
            fault, t
        )
        powers = state["powers"] = state.get("powers", 1) * np.array(betas)
        c1, c2 = (1 - (powers if fault == "running-powers" else np.array([b1, b2]) ** t)).tolist()
        if fault == "no-correction":
            c1 = c2 = 1
        m = state["m"] = b1 * state.get("m", 0) + (1 - b1) * g
        v = state["v"] = b2 * state.get("v", 0) + (1 - b2) * g * g
        if amsgrad and fault != "amsgrad-ignored":
            v = state["top"] = np.maximum(state.get("top", 0), v)
        if fault == "eps-inside-root":
            return p - lr * (m / c1) / np.sqrt(v / c2 + eps)
        if fault == "eps-before-correction":
            return p - lr * c2**0.5 * (m / c1) / (np.sqrt(v) + eps)
        return p - lr * (m / c1) / (np.sqrt(v / c2) + eps)


_OF_BOTH = [
    "changes-ignored",
    "decay-decoupled",
    "gradient-in-bfloat16",
    "lr-in-float16",
    "maximize-ignored",
    "missing-as-zero",
    "nan-zeroed",
    "non-finite-skipped",
    "stops-at-missing",
    "weight-decay-ignored",
    "zero-skipped",
]
SGD_FAULTS = [
    *_OF_BOTH,
    "dampening-without-momentum",
    "first-step-dampened",
    "first-step-shared",
    "lr-in-buffer",
    "momentum-averages",
    "momentum-buffer-lost-on-load",
    "nesterov-ignored",
    "nesterov-old-buffer",
    "state-in-float16",
]
ADAM_FAULTS = [
    *_OF_BOTH,
    "amsgrad-ignored",
    "betas-swapped",
    "count-shared",
    "counts-from-two",
    "counts-from-zero",
    "eps-before-correction",
    "eps-inside-root",
    "no-correction",
    "state-lost-on-load",
]
