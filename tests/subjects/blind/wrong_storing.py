"""Mixed-precision and loss-scaling faults. Each class has one, and so breaks what it `keeps`."""

import numpy as np

from . import base
from . import right_storing as right
from .right_storing import _finite_or_zero, _Float32State, _round, _Scaled, _Seeded, _wide


class _Master(_Float32State):
    """Right master weights, made at a tensor's first step."""

    def step_one(self, param, grad, slot):
        master = slot.pop("master") if "master" in slot else _wide(param)
        super().step_one(master, grad, slot)
        slot["master"] = master
        self.write(param, master)


class DecayStoredFirstAdamW(base.AdamW):
    """The decayed parameter is rounded to bfloat16 before the step, so it is rounded twice."""

    rule = "adamw"
    dtype = "bfloat16"
    keeps = "compute=float32 update=nearest"

    def shrink(self, p):
        return _round(super().shrink(p), self.dtype)


class NarrowedGradientAdagrad(_Float32State, base.Adagrad):
    """Float32 gradients are cast to the parameter's format on the way in."""

    rule = "adagrad"
    dtype = "bfloat16"
    keeps = "compute=float32 grad=float32 state=float32 update=nearest"

    def read_gradient(self, grad):
        return _round(grad, self.dtype)


class LoadNarrowsStateRMSprop(_Float32State, base.RMSprop):
    """Loading a checkpoint passes the float32 state through the parameter's format."""

    rule = "rmsprop"
    dtype = "bfloat16"
    keeps = "compute=float32 state=float32 update=nearest"

    def load(self, saved):
        super().load(saved)
        for slot in self.slots:
            slot.update({name: _round(slot[name], self.dtype) for name in ("v", "a", "b")})


class UnsavedMasterAdam(_Master, base.Adam):
    """A checkpoint leaves out the masters, which are then rebuilt from the rounded parameters."""

    rule = "adam"
    dtype = "bfloat16"
    keeps = "state=float32 update=master"

    def save(self):
        saved = super().save()
        for slot in saved["slots"]:
            slot.pop("master", None)
        return saved


class IdleMasterFreedSGD(_Master, base.SGD):
    """A tensor with no gradient loses its master, which is rebuilt from the rounded parameter."""

    rule = "sgd"
    dtype = "float16"
    keeps = "compute=float32 state=float32 update=master"

    def work(self, grads):
        for grad, slot in zip(grads, self.slots, strict=True):
            if grad is None:
                slot.pop("master", None)
        return super().work(grads)


class UncompensatedDecayAdamW(right.CarryBufferAdamW):
    """The decay goes straight to the parameter, past the compensation, so a small one is lost."""

    rule = "adamw"
    dtype = "bfloat16"
    keeps = "update=compensated"

    def update(self, p, g, s):
        p = _round(self.shrink(p), self.dtype)
        k = _round(s["k"] - base.AdamW.update(self, p, g, s), self.dtype)
        new = _round(p + k, self.dtype)
        s["k"] = _finite_or_zero(k + _round(p - new, self.dtype))
        return new


class EarlyCompensationRMSprop(_Float32State, base.RMSprop):
    """The compensation is taken from the float32 sum, so it misses the rounding to float16."""

    rule = "rmsprop"
    dtype = "float16"
    keeps = "state=float32 update=compensated"

    def move(self, p, direction, s):
        y = super().move(np.zeros_like(p), direction, s) - s.get("c", 0)
        total = p + y
        s["c"] = _finite_or_zero((total - p) - y)
        return total


class SharedNoiseAdamW(right.HashedStochasticAdamW):
    """The hash leaves out the tensor, so all tensors round with the same bits at each step."""

    rule = "adamw"
    dtype = "bfloat16"
    keeps = "compute=float32 state=float32 update=stochastic"

    def noise(self, size, index, t):
        return super().noise(size, 0, t)


class FixedWidthNoiseSGD(_Seeded, base.SGD):
    """The noise is always 13 bits wide, so subnormal float16 results round almost to nearest."""

    rule = "sgd"
    dtype = "float16"
    keeps = "update=stochastic"

    def write(self, param, value):
        flat = _wide(value).reshape(-1)
        noise = self.rng.integers(1 << 13, size=flat.size, dtype=np.uint32)
        rounded = ((flat.view(np.uint32) + noise) & 0xFFFFE000).view(np.float32)
        super().write(param, np.where(np.isfinite(flat), rounded, flat).reshape(param.shape))


class SkipCountedAdagrad(_Scaled, _Master, base.Adagrad):
    """A step skipped for found_inf is still counted, so lr_decay runs ahead."""

    rule = "adagrad"
    dtype = "float16"
    keeps = "compute=float32 state=float32 update=master"

    def step(self, grads, grad_scale=None, found_inf=False):
        if found_inf:
            for _, _, slot in self.work(grads):
                self.count(slot)
        super().step(grads, grad_scale, found_inf)


class NarrowUnscaleAdam(right.ScaledMasterAdam):
    """Unscaled gradients are written back to float16, where the small ones underflow."""

    rule = "adam"
    dtype = "float16"
    keeps = "compute=float32 grad=float16 state=float32 update=master"

    def unscale(self, grad, scale):
        return _round(super().unscale(grad, scale), self.dtype)


class UnscaleAfterDecaySGD(base.SGD):
    """The scale is divided out after the weight decay is added, so it shrinks the decay too."""

    rule = "sgd"
    dtype = "bfloat16"
    keeps = "compute=float32 update=nearest"

    def step(self, grads, grad_scale=None, found_inf=False):
        self.scale = np.float32(1 if grad_scale is None else grad_scale)
        if not found_inf:
            super().step(grads)

    def gradient(self, p, g):
        return super().gradient(p, g) / self.scale
