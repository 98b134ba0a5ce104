"""Twenty faulty subjects, one fault in each."""

import math

import numpy as np

from tests.subjects.blind.base import SGD, Adagrad, Adam, AdamW, RMSprop


class NesterovFromOldBuffer(SGD):
    """Nesterov looks ahead along the buffer as it was before this step's gradient went in."""

    def update(self, p, g, s):
        old = s.get("b", 0.0)
        new = super().update(p, g, s)
        return self.move(p, self.look_ahead(old, g)) if self.nesterov and self.momentum else new


class MaximizeAfterDecay(SGD):
    """Maximize negates the gradient after weight decay is added, so decay grows the weights."""

    def gradient(self, p, g):
        g = self.penalize(p, g)
        return -g if self.maximize else g


class OneFirstStepFlag(SGD):
    """One first-step flag serves all parameters, so a latecomer's first gradient is dampened."""

    def step(self, grads):
        self.started = any("b" in slot for slot in self.slots)
        super().step(grads)

    def update(self, p, g, s):
        if self.momentum and self.started:
            s.setdefault("b", np.zeros_like(p))
        return super().update(p, g, s)


class VectorTailDropped(SGD):
    """In a tensor of 8 cells or more, the cells after the last full group of 8 are not stored."""

    def write(self, param, value):
        value = np.array(value)
        if param.size >= 8:
            end = param.size // 8 * 8
            value.flat[end:] = self.read(param).flat[end:]
        super().write(param, value)


class EpsBeforeCorrection(Adam):
    """Eps is added to the root before the bias correction divides it."""

    def denominator(self, v, c2):
        return (np.sqrt(v) + self.eps) / math.sqrt(c2)


class MaximumOfLastTwo(Adam):
    """AMSGrad takes the larger of the previous v and the new v, not the running maximum."""

    def largest(self, s):
        previous, s["top"] = s["top"], s["v"]
        return np.maximum(previous, s["v"])


class SharedStepCount(Adam):
    """Every parameter's count advances on each call, even if its gradient is missing."""

    def step(self, grads):
        for grad, slot in zip(grads, self.slots, strict=False):
            if grad is None:
                self.count(slot)
        super().step(grads)


class CountNotLoaded(Adam):
    """Load restores the moments but restarts the step count at 0."""

    def load(self, saved):
        super().load(saved)
        for slot in self.slots:
            slot["t"] = 0


class SecondMomentInHalf(Adam):
    """The second moment is stored as float16, whatever the parameter's format."""

    def keep(self, name, value, dtype):
        return super().keep(name, value, np.float16 if name == "v" else dtype)


class DecayAfterUpdate(AdamW):
    """Weight decay shrinks the updated parameter instead of the old one."""

    def move(self, p, change):
        return self.shrink(p - change)


class DecayFactorCached(AdamW):
    """The factor 1 - lr * weight_decay is not worked out again when only lr changes."""

    def setup(self):
        self.factor = 1 - self.lr * self.weight_decay

    def configure(self, **options):
        before = self.weight_decay
        super().configure(**options)
        if self.weight_decay != before:
            self.setup()

    def load(self, saved):
        super().load(saved)
        self.setup()

    def shrink(self, p):
        return p * self.factor


class DecayWithoutGradient(AdamW):
    """A parameter whose gradient is missing is still decayed."""

    def step(self, grads):
        for param, grad in zip(self.params, grads, strict=False):
            if grad is None:
                self.write(param, self.shrink(self.read(param)))
        super().step(grads)


class ChunkOffsetMissing(AdamW):
    """The gradient's index lacks the chunk offset, so every chunk of 2048 cells reads the first."""

    def read_gradient(self, grad):
        flat = self.read(grad).reshape(-1)
        return flat[np.arange(flat.size) % 2048].reshape(grad.shape)


class RateDecayOneStepEarly(Adagrad):
    """The rate is divided by 1 + t * lr_decay instead of 1 + (t - 1) * lr_decay."""

    def rate(self, t):
        return super().rate(t + 1)


class InitialValueAddedOnLoad(Adagrad):
    """Load adds the saved sum to the fresh accumulator, so the initial value counts twice."""

    def load(self, saved):
        fresh = self.slots
        super().load(saved)
        for slot, start in zip(self.slots, fresh, strict=False):
            slot["sum"] += start["sum"]


class SumLeavesOutDecay(Adagrad):
    """The accumulator squares the raw gradient, without the weight decay term."""

    def gradient(self, p, g):
        self.raw = g
        return super().gradient(p, g)

    def accumulate(self, total, g):
        return super().accumulate(total, self.raw)


class CenteredByOldMean(RMSprop):
    """The centered variance subtracts the square of the previous step's mean."""

    def center(self, s, g):
        old, s["a"] = s["a"], self.mean(s["a"], g)
        return s["v"] - old * old


class RateInsideBuffer(RMSprop):
    """The momentum buffer holds steps already scaled by lr, so a new lr takes effect late."""

    def move(self, p, direction, s):
        if self.momentum > 0:
            s["b"] = self.momentum * s["b"] + self.lr * direction
            return p - s["b"]
        return super().move(p, direction, s)


class ZeroCellsSkipped(RMSprop):
    """The square average does not decay in cells whose gradient is exactly 0."""

    def square_average(self, v, g):
        return np.where(g == 0, v, super().square_average(v, g))


class StoreIntoCopy(RMSprop):
    """The result goes into a contiguous copy, so a non-contiguous parameter never moves."""

    def write(self, param, value):
        super().write(param if param.flags.c_contiguous else param.copy(), value)
