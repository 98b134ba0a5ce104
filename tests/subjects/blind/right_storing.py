"""Right ways of storing in mixed precision. `keeps` is the contract that each class claims."""

import copy

import ml_dtypes
import numpy as np

from . import base

_BF16 = np.dtype(ml_dtypes.bfloat16)


def _wide(x):
    return np.array(x, dtype=np.float32)


def _round(x, dtype):
    """The nearest number of the format, held in float32."""
    return _wide(np.asarray(x).astype(dtype))


def _finite_or_zero(x):
    return np.where(np.isfinite(x), x, np.zeros_like(x))


def _mix(z):
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def _hashed_bits(size, *counters):
    """64 bits for each cell, a function of its position and the counters alone."""
    golden = 0x9E3779B97F4A7C15
    key = np.zeros(1, np.uint64)
    for counter in counters:
        key = _mix(key + golden + counter)
    return _mix(key ^ _mix(np.arange(1, size + 1, dtype=np.uint64) * golden))


def _add_and_truncate(x, noise):
    """Stochastic rounding to bfloat16, given 16 random bits for each cell."""
    flat = _wide(x).reshape(-1)
    high = (flat.view(np.uint32) + noise.astype(np.uint32).reshape(-1)) >> 16
    high = np.where(np.isnan(flat), 0x7FC0, high).astype(np.uint16)
    return high.view(_BF16).reshape(np.shape(x))


def _choose_float16(x, rng):
    """Stochastic rounding to float16, by the distance to each neighbour."""
    x = np.asarray(x, np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 11, -24))
    fraction, whole = np.modf(np.abs(x) / unit)
    return np.array(np.copysign((whole + (rng.random(x.shape) < fraction)) * unit, x), np.float16)


class _Float32State:
    def new_slot(self, param):
        return super().new_slot(_wide(param))

    def keep(self, name, value, dtype):
        return _wide(value)


class _Scaled:
    def step(self, grads, grad_scale=None, found_inf=False):
        if not found_inf:
            with np.errstate(all="ignore"):
                super().step([g if g is None else self.unscale(g, grad_scale) for g in grads])

    def unscale(self, grad, scale):
        return grad if scale is None else _wide(grad) / np.float32(scale)


class _Seeded:
    """One generator for all tensors, whose state is part of a checkpoint."""

    def setup(self):
        self.rng = np.random.default_rng(1729)

    def save(self):
        return super().save() | {"rng": self.rng.bit_generator.state}

    def load(self, saved):
        super().load(saved)
        self.rng.bit_generator.state = saved["rng"]


class TiledNearestAdamW(base.AdamW):
    """Loads tiles of 1,024 cells into float32, and rounds each result to nearest on the store."""

    rule = "adamw"
    dtype = "bfloat16"
    keeps = "compute=float32 grad=bfloat16 state=bfloat16 update=nearest"

    def step_one(self, param, grad, slot):
        slot["t"] += 1
        beta1, beta2 = self.betas
        c1, c2 = self.corrections(slot)
        stored = [x.flatten() for x in (param, slot["m"], slot["v"], slot["top"])]
        grad = np.ravel(grad)
        for start in range(0, param.size, 1024):
            tile = slice(start, start + 1024)
            p, m, v, top = (_wide(x[tile]) for x in stored)
            g = -_wide(grad[tile]) if self.maximize else _wide(grad[tile])
            m = base.lerp(m, g, 1 - beta1)
            v = beta2 * v + (1 - beta2) * g * g
            if self.amsgrad:
                top = np.maximum(top, v)
            root = np.sqrt(top if self.amsgrad else v) / c2**0.5
            p = p * (1 - self.lr * self.weight_decay) - self.lr / c1 * (m / (root + self.eps))
            for x, value in zip(stored, (p, m, v, top), strict=True):
                x[tile] = value.astype(_BF16)
        param[...], slot["m"], slot["v"], slot["top"] = (x.reshape(param.shape) for x in stored)


class WideGradientRMSprop(_Float32State, base.RMSprop):
    """Float32 gradients, state and arithmetic; only the parameter is rounded, to nearest."""

    rule = "rmsprop"
    dtype = "float16"
    keeps = "compute=float32 grad=float32 state=float32 update=nearest"


class ScaledNearestSGD(_Scaled, base.SGD):
    """Unscales and steps in float32, and rounds the parameter and the momentum to nearest."""

    rule = "sgd"
    dtype = "float16"
    keeps = "compute=float32 update=nearest"


class NarrowStateAdam(base.Adam):
    """Float32 parameters; steps from float32 moments, then stores them in bfloat16, to nearest."""

    rule = "adam"
    dtype = "float32"
    keeps = "compute=float32 state=bfloat16"

    def new_slot(self, param):
        return super().new_slot(np.empty(param.shape, _BF16))

    def keep(self, name, value, dtype):
        return np.asarray(value).astype(_BF16)


class ScaledMasterAdam(_Scaled, base.Adam):
    """Runs float32 Adam on master copies with unscaled gradients, then copies them to the model."""

    rule = "adam"
    dtype = "float16"
    keeps = "compute=float32 grad=float16 state=float32 update=master"

    def setup(self):
        self.model, self.params = self.params, [_wide(param) for param in self.params]
        self.slots = [self.new_slot(master) for master in self.params]

    def step(self, grads, grad_scale=None, found_inf=False):
        super().step(grads, grad_scale, found_inf)
        with np.errstate(all="ignore"):
            for param, master, grad in zip(self.model, self.params, grads, strict=True):
                if grad is not None and not found_inf:
                    self.write(param, master)

    def save(self):
        return super().save() | {"masters": copy.deepcopy(self.params)}

    def load(self, saved):
        super().load(saved)
        self.params = copy.deepcopy(saved["masters"])


class SplitMasterRMSprop(_Float32State, base.RMSprop):
    """The master is the parameter's bits plus an int16 remainder, so ties round away from zero."""

    rule = "rmsprop"
    dtype = "bfloat16"
    keeps = "state=float32 update=master"

    def step_one(self, param, grad, slot):
        high = param.flatten().view(np.uint16).astype(np.int64) << 16
        low = slot.pop("low", 0)
        # A zero that was written from outside has nothing to lend to a negative remainder.
        bits = np.where((high & 0x7FFF0000) + low < 0, high, high + low)
        master = bits.astype(np.uint32).view(np.float32)
        master = np.where(np.isfinite(param).ravel(), master, _wide(param).ravel())
        super().step_one(master.reshape(param.shape), grad, slot)
        bits = np.where(np.isnan(master), 0x7FC00000, master.view(np.uint32)).astype(np.int64)
        high = (bits + 0x8000) >> 16
        slot["low"] = (bits - (high << 16)).astype(np.int16)
        param[...] = high.astype(np.uint16).view(_BF16).reshape(param.shape)


class ClassicKahanSGD(base.SGD):
    """Kahan's sum with the compensation subtracted, and every operation rounded to bfloat16."""

    rule = "sgd"
    dtype = "bfloat16"
    keeps = "update=compensated"

    def step_one(self, param, grad, slot):
        def times(scalar, x):
            return np.asarray(scalar * _wide(x)).astype(_BF16)

        d = -grad if self.maximize else grad
        if self.weight_decay:
            d = d + times(self.weight_decay, param)
        if self.momentum:
            b = d
            if "b" in slot:
                b = times(self.momentum, slot["b"]) + times(1 - self.dampening, d)
            slot["b"] = np.array(b)
            d = d + times(self.momentum, b) if self.nesterov else b
        y = times(-self.lr, d) - slot.get("c", np.zeros_like(param))
        total = param + y
        slot["c"] = _finite_or_zero((total - param) - y)
        param[...] = total


class CarryBufferAdamW(base.AdamW):
    """A bfloat16 buffer takes the step and the decay, and keeps what the parameter could not."""

    rule = "adamw"
    dtype = "bfloat16"
    keeps = "state=bfloat16 update=compensated"

    def new_slot(self, param):
        return super().new_slot(param) | {"k": np.zeros(param.shape, param.dtype)}

    def move(self, p, change):
        return change

    def update(self, p, g, s):
        change = super().update(p, g, s)
        k = _round(s["k"] - (change + self.lr * self.weight_decay * p), _BF16)
        new = _round(p + k, _BF16)
        s["k"] = _finite_or_zero(k + _round(p - new, _BF16))
        # Decay as a difference would turn an infinite parameter into NaN.
        return np.where(np.isfinite(new), new, self.shrink(p) - change)


class ResidualAdagrad(_Float32State, base.Adagrad):
    """Steps parameter plus residual in float32, and splits the result into two float16 numbers."""

    rule = "adagrad"
    dtype = "float16"
    keeps = "compute=float32 state=float32 update=compensated"

    def step_one(self, param, grad, slot):
        value, residual = _wide(param), _wide(slot.pop("residual", 0))
        np.add(value, residual, out=value, where=residual != 0)
        super().step_one(value, grad, slot)
        self.write(param, value)
        slot["residual"] = _finite_or_zero(value - _wide(param)).astype(np.float16)


class HashedStochasticAdamW(_Float32State, base.AdamW):
    """Adds 16 bits of a hash of the tensor, step and cell to the float32 result, and truncates."""

    rule = "adamw"
    dtype = "bfloat16"
    keeps = "compute=float32 state=float32 update=stochastic"

    def step(self, grads):
        with np.errstate(all="ignore"):
            for index, (param, grad) in enumerate(zip(self.params, grads, strict=True)):
                if grad is not None:
                    value, slot = _wide(param), self.slots[index]
                    self.step_one(value, grad, slot)
                    param[...] = _add_and_truncate(value, self.noise(param.size, index, slot["t"]))

    def noise(self, size, index, t):
        return _hashed_bits(size, index, t) >> 48


class StochasticMomentumSGD(_Seeded, base.SGD):
    """Computes in float32, and rounds both the parameter and the momentum stochastically."""

    rule = "sgd"
    dtype = "float16"
    keeps = "compute=float32 state=float16 update=stochastic"

    def keep(self, name, value, dtype):
        return _choose_float16(value, self.rng)

    def write(self, param, value):
        param[...] = _choose_float16(value, self.rng)


class StochasticAddAdagrad(_Seeded, base.Adagrad):
    """Rounds every operation to the nearest bfloat16, but the final add stochastically."""

    rule = "adagrad"
    dtype = "bfloat16"
    keeps = "update=stochastic"

    def penalize(self, p, g):
        return _round(super().penalize(p, g), _BF16)

    def update(self, p, g, s):
        s["sum"] = _round(s["sum"] + _round(g * g, _BF16), _BF16)
        denominator = _round(_round(np.sqrt(s["sum"]), _BF16) + self.eps, _BF16)
        return p - _round(self.rate(s["t"]) * _round(g / denominator, _BF16), _BF16)

    def write(self, param, value):
        param[...] = _add_and_truncate(value, self.rng.integers(1 << 16, size=param.size))
