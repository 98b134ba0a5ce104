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


class KeepsTheVariance(RMSprop):
    """Welford's form, in which nothing cancels."""

    def update(self, p, g, state):
        if not self.centered:
            return super().update(p, g, state)
        d = self.slope(p, g)
        gap = d - state.get("grad_avg", np.zeros_like(d))
        old = state.get("variance", np.zeros_like(d))
        state["variance"] = self.n(self.alpha) * (old + self.n(1 - self.alpha) * gap * gap)
        self.advance(state, "grad_avg", self.mean, d)
        scaled = self.scaled(d, state["variance"])
        if self.momentum:
            scaled = self.advance(state, "momentum_buffer", self.next_buffer, scaled)
        return self.moved(p, scaled)


class KeepsCorrectedMean(Adam):
    """The first moment is stored with its bias correction, under another name."""

    def update(self, p, g, state):
        if state:
            state["exp_avg"] = state["mean"] * state["weight"]
        p = super().update(p, g, state)
        state["weight"] = self.n(self.corrections(state["step"], state)[0])
        state["mean"] = self.read(state.pop("exp_avg")) / state["weight"]
        return p


class KeepsRootMeanSquare(Adam):
    """It stores the root of the second moment, so no square overflows or underflows."""

    def update(self, p, g, state):
        d, t, keep = self.slope(p, g), self.count(state), self.betas[1]
        m = self.advance(state, "exp_avg", self.first_moment, d)
        old = state.get("root", np.zeros_like(d))
        root = state["root"] = np.hypot(self.n(keep**0.5) * old, self.n((1 - keep) ** 0.5) * d)
        if self.amsgrad:
            root = state["largest"] = np.maximum(state.get("largest", root), root)
        c1, c2 = self.corrections(t, state)
        return p - self.n(self.lr / c1) * (m / (root / self.n(c2**0.5) + self.n(self.eps)))
