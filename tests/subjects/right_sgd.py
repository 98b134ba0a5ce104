"""Legal ways to compute SGD."""

import pickle
from fractions import Fraction

import numpy as np

from tests.subjects.base import CellByCell, Flushing, Fused, MasterWeights, Wide, WideState
from tests.subjects.sgd import SGD


class AllFused(Fused, SGD):
    pass


class OnlyLastFused(SGD):
    def moved(self, p, d):
        return Fused.mad(self, -self.lr, d, p)


class OtherProductFused(Fused, SGD):
    def next_buffer(self, b, d):
        return self.mad(self.momentum, b, self.n(1 - self.dampening) * d)


class FusedButForTheTail(SGD):
    def mad(self, a, x, y):
        in_block = np.arange(x.size).reshape(x.shape) < x.size - x.size % 8
        return np.where(in_block, Fused.mad(self, a, x, y), super().mad(a, x, y))


class WideIntermediates(Wide, SGD):
    pass


class WideBuffer(WideState, SGD):
    pass


class WithMasterWeights(MasterWeights, SGD):
    pass


class NarrowedBeforeSubtracting(SGD):
    def next_buffer(self, b, d):
        return self.n(self.momentum) * b + (self.n(1) - self.n(self.dampening)) * d


class DampeningDistributed(SGD):
    def next_buffer(self, b, d):
        return self.n(self.momentum) * b + d - self.n(self.dampening) * d


class Regrouped(SGD):
    def update(self, p, g, state):
        if self.momentum or not self.weight_decay:
            return super().update(p, g, state)
        g = -g if self.maximize else g
        return p * self.n(1 - self.lr * self.weight_decay) - self.n(self.lr) * g


class NesterovDistributed(SGD):
    def update(self, p, g, state):
        if not (self.nesterov and self.momentum):
            return super().update(p, g, state)
        d = self.slope(p, g)
        self.with_momentum(d, state)
        return self.mad(-self.lr * self.momentum, state["momentum_buffer"], self.moved(p, d))


class NegatedBufferInBytes(SGD):
    """The buffer points downhill, under another name, and is saved as bytes."""

    def with_momentum(self, d, state):
        own = {"momentum_buffer": state["downhill"]} if state else {}
        direction = -super().with_momentum(-d, own)
        state["downhill"] = own["momentum_buffer"]
        return direction

    def save(self):
        return pickle.dumps(self.states)

    def load(self, saved):
        self.states = pickle.loads(saved)


class FlushesSubnormals(Flushing, SGD):
    pass


class ScalarLoop(CellByCell, SGD):
    pass


class RoundedOnce(SGD):
    """Each multiply-add is exact in the options as given, where its operands are finite."""

    def mad(self, a, x, y):
        def cell(x, y):
            plain = a * x + y
            return float(Fraction(a) * Fraction(x) + Fraction(y)) if abs(plain) < 1e300 else plain

        if x.size > 100:
            return super().mad(a, x, y)
        return self.read(np.frompyfunc(cell, 2, 1)(x.astype(float), y.astype(float)))


class OnlyRate(SGD):
    def __init__(self, params, lr):
        super().__init__(params, lr)


class OnlyMomentumAndDecay(SGD):
    def __init__(self, params, *, weight_decay=0, momentum=0, lr=0.1):
        super().__init__(params, lr, momentum, weight_decay=weight_decay)


class NesterovUnsupported(SGD):
    def look_ahead(self, d, b):
        raise NotImplementedError("Nesterov")


class ContiguousOnly(SGD):
    def step(self, grads):
        if not all(x.flags.c_contiguous for x in [*self.params, *grads] if x is not None):
            raise NotImplementedError("strides")
        super().step(grads)


class Fussy(SGD):
    """It refuses what is not finite or out of range, before it changes anything."""

    def step(self, grads):
        shares = self.momentum, self.dampening
        if not (
            0 <= self.lr < np.inf
            and self.weight_decay >= 0
            and 0 <= min(shares) <= max(shares) <= 1
        ):
            raise ValueError("an option is out of range")
        if not all(np.isfinite(grad).all() for grad in grads if grad is not None):
            raise ValueError("a gradient is not finite")
        super().step(grads)


class ShowsZerosBeforeFirstStep(SGD):
    def state(self):
        pairs = zip(self.params, self.states, strict=True)
        return [{"momentum_buffer": np.zeros_like(param)} | state for param, state in pairs]


class ShowsFlatState(SGD):
    def state(self):
        return [{name: x.ravel() for name, x in state.items()} for state in self.states]


class SavesWithoutCopying(SGD):
    """As PyTorch's `state_dict` does."""

    def save(self):
        return self.states

    def load(self, saved):
        self.states = saved
