"""Legal ways to compute Adam, AdamW, AdaGrad and RMSprop."""

import numpy as np

from tests.subjects.adaptive import Adagrad, Adam, AdamW, RMSprop
from tests.subjects.base import CellByCell, Flushing, Fused, MasterWeights, Wide, WideState


class _Lerp:
    def average(self, old, new, keep):
        return self.mad(1 - keep, new - old, old)

    def square_average(self, old, d, keep):
        return self.average(old, d * d, keep)


class _NarrowedEarly:
    """Options are float32 from the start, as in a kernel's arguments."""

    def early(self, x):
        return np.promote_types(self.working, np.float32).type(x)

    def average(self, old, new, keep):
        return super().average(old, new, self.early(keep))

    def square_average(self, old, d, keep):
        return super().square_average(old, d, self.early(keep))

    def corrections(self, t, state):
        return [1 - self.early(beta) ** self.early(t) for beta in self.betas]


class _RootOneUlpLow:
    def root(self, x):
        root = np.sqrt(x)
        return np.where((root * root != x) & (root > 0), np.nextafter(root, self.n(0)), root)


class _ReciprocalRoot:
    def root(self, x):
        return np.where((x > 0) & (x < np.inf), x * (self.n(1) / np.sqrt(x)), np.sqrt(x))


class TextbookAdam(Adam):
    def move(self, m, v, c1, c2):
        return self.n(self.lr) * ((m / self.n(c1)) / self.divisor(v / self.n(c2)))


class CorrectionFoldedIntoEps(Adam):
    def move(self, m, v, c1, c2):
        rate, eps = self.lr * c2**0.5 / c1, self.eps * c2**0.5
        return self.n(rate) * (m / (self.root(v) + self.n(eps)))


class ReciprocalsOnly(Adam):
    def move(self, m, v, c1, c2):
        divisor = self.mad(c2**-0.5, self.root(v), self.n(self.eps))
        return m * (self.n(1) / divisor) * self.n(1 / c1) * self.n(self.lr)


class RunningProducts(Adam):
    """In at least float32. A change of betas starts the products afresh."""

    def corrections(self, t, state):
        betas = np.array(self.betas, np.promote_types(self.working, np.float32))
        goes_on = state.get("betas") == self.betas
        state["powers"] = state["powers"] * betas if goes_on else betas**t
        state["betas"] = self.betas
        return 1 - state["powers"]


class CorrectionByExpm1(Adam):
    def corrections(self, t, state):
        return [-np.expm1(t * np.log(beta)) for beta in self.betas]


class LerpAdam(_Lerp, Fused, Adam):
    pass


class NarrowedEarlyAdam(_NarrowedEarly, Adam):
    pass


class ReciprocalRootAdam(_ReciprocalRoot, Adam):
    pass


class RootOneUlpLowAdam(_RootOneUlpLow, Adam):
    pass


class WideAdam(Wide, Adam):
    pass


class FlushingAdam(Flushing, Adam):
    pass


class ScalarLoopAdam(CellByCell, Adam):
    pass


class MasterWeightsAdamW(MasterWeights, AdamW):
    pass


class DecayInTheUpdate(AdamW):
    """As Optax chains it: the rate multiplies the sum of both terms."""

    def move(self, m, v, c1, c2):
        return (m / self.n(c1)) / self.divisor(v / self.n(c2))

    def moved(self, p, move):
        if self.weight_decay:
            move = self.mad(self.weight_decay, p, move)
        return self.mad(-self.lr, move, p)


class DecaySubtracted(_NarrowedEarly, AdamW):
    def shrunk(self, p):
        return p - self.n(self.lr) * self.n(self.weight_decay) * p


class DividesFirstAdagrad(Fused, Adagrad):
    def move(self, rate, d, total):
        return self.n(rate) * (d / self.divisor(total))


class ReciprocalRootAdagrad(_ReciprocalRoot, Adagrad):
    def rate(self, t):
        return self.n(self.lr) / (self.n(1) + self.n(t - 1) * self.n(self.lr_decay))


class WideStateAdagrad(WideState, Adagrad):
    pass


class HypotAdagrad(Adagrad):
    """It keeps the root of the sum, so no square overflows."""

    def update(self, p, g, state):
        d, t = self.slope(p, g), self.count(state)
        state["length"] = np.hypot(state.get("length", self.n(self.start**0.5)), d)
        return p - self.n(self.rate(t)) * (d / (state["length"] + self.n(self.eps)))


class LerpRMSprop(_Lerp, Fused, RMSprop):
    pass


class NarrowedEarlyRMSprop(_NarrowedEarly, _RootOneUlpLow, RMSprop):
    pass


class WideStateRMSprop(WideState, RMSprop):
    pass


class FlushingRMSprop(Flushing, RMSprop):
    pass


class VarianceNeverNegative(RMSprop):
    """With alpha in [0, 1], only rounding could make it negative."""

    def variance(self, v, a):
        return np.maximum(v - a * a, self.n(0)) if 0 <= self.alpha <= 1 else v - a * a
