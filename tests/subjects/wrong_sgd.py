"""Planted faults of SGD, and faults from public bug reports."""

import numpy as np

from tests.subjects.base import through_bfloat16
from tests.subjects.sgd import SGD


class DecayDropped(SGD):
    def decayed(self, p, g):
        return g


class DecaySignFlipped(SGD):
    def decayed(self, p, g):
        return self.mad(-self.weight_decay, p, g)


class DecayDecoupled(DecayDropped):
    def moved(self, p, d):
        return super().moved(p * self.n(1 - self.lr * self.weight_decay), d)


class DecayOnlyWithMomentum(SGD):
    def decayed(self, p, g):
        return super().decayed(p, g) if self.momentum else g


class DecayAfterUpdate(DecayDropped):
    def moved(self, p, d):
        return super().moved(p, d) * self.n(1 - self.lr * self.weight_decay)


class DecayFlippedByMaximize(SGD):
    def slope(self, p, g):
        d = self.decayed(p, g) if self.weight_decay else g
        return -d if self.maximize else d


class FirstStepDampened(SGD):
    def first_buffer(self, d):
        return self.n(1 - self.dampening) * d


class DampeningIgnored(SGD):
    def next_buffer(self, b, d):
        return self.mad(self.momentum, b, d)


class NesterovIgnored(SGD):
    def look_ahead(self, d, b):
        return b


class NesterovReadsOldBuffer(SGD):
    def with_momentum(self, d, state):
        self.old = state.get("momentum_buffer", np.zeros_like(d))
        return super().with_momentum(d, state)

    def look_ahead(self, d, b):
        return super().look_ahead(d, self.old)


class MomentumMultipliesGradient(SGD):
    def next_buffer(self, b, d):
        return self.mad(self.momentum, d, b)


class BufferClearedEveryStep(SGD):
    def with_momentum(self, d, state):
        state.clear()
        return super().with_momentum(d, state)


class RateInsideBuffer(SGD):
    needs = "configure"

    def update(self, p, g, state):
        move = self.n(self.lr) * self.slope(p, g)
        return p - (self.with_momentum(move, state) if self.momentum else move)


class BufferAliasesGradient(SGD):
    def visit(self, param, grad, state):
        d = self.slope(param, grad)
        if self.momentum:
            if "momentum_buffer" in state:
                state["momentum_buffer"][...] = self.next_buffer(state["momentum_buffer"], d)
            b = state.setdefault("momentum_buffer", np.asarray(d))
            d = self.look_ahead(d, b) if self.nesterov else b
        param[...] = self.moved(param, d)


class GradientOverwritten(SGD):
    def visit(self, param, grad, state):
        before = param.copy()
        super().visit(param, grad, state)
        if self.weight_decay:
            grad[...] = self.decayed(before, grad)


class ZeroGradientSkipped(SGD):
    def visit(self, param, grad, state):
        if grad.any():
            super().visit(param, grad, state)


class MissingGradientIsZero(SGD):
    def skip(self, param, state):
        self.visit(param, np.zeros_like(param), state)


class OneFirstStepFlag(SGD):
    def step(self, grads):
        self.has_started = any(self.states)
        super().step(grads)

    def first_buffer(self, d):
        return self.next_buffer(np.zeros_like(d), d) if self.has_started else d


class FullBlocksSkipped(SGD):
    def write(self, param, values):
        tail = param.size - param.size % 16
        param.flat[tail:] = np.ravel(values)[tail:]


class FullBlocksSkippedInBfloat16(FullBlocksSkipped):
    dtype = "bfloat16"


class RateInBfloat16(SGD):
    def moved(self, p, d):
        return self.mad(-through_bfloat16(self.lr), d, p)


class BufferInBfloat16(SGD):
    def kept(self, values):
        return through_bfloat16(values)


class NanGradientZeroed(SGD):
    def slope(self, p, g):
        return super().slope(p, np.where(np.isnan(g), self.n(0), g))


class NoUpdate(SGD):
    def write(self, param, values):
        pass


class FirstStepForgottenOnLoad(SGD):
    needs = "save"

    def load(self, saved):
        pass


class StateNarrowedOnLoad(SGD):
    needs = "save"

    def load(self, saved):
        self.states = [{name: through_bfloat16(x) for name, x in each.items()} for each in saved]


class GradientStridesIgnored(SGD):
    def visit(self, param, grad, state):
        super().visit(param, grad.ravel(order="K").reshape(grad.shape), state)
