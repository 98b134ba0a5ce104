"""Faults of Adam and AdamW: from public bug reports, then in each term and piece of state."""

import numpy as np

from tests.subjects.adaptive import Adam, AdamW
from tests.subjects.base import through_bfloat16


class DecaysAsAdamW(Adam):
    decayed, shrunk, moved = AdamW.decayed, AdamW.shrunk, AdamW.moved


class DecayNotScaledByRate(AdamW):
    def shrunk(self, p):
        return p * self.n(1 - self.weight_decay)


class EpsBeforeCorrection(Adam):
    def move(self, m, v, c1, c2):
        return self.n(self.lr * c2**0.5 / c1) * m / self.divisor(v)


class CountsFromZero(Adam):
    def count(self, state):
        return super().count(state) - 1


class EpsRoundsToZero(Adam):
    dtype = "float16"

    def working_format(self):
        return self.format


class EpsInsideRoot(Adam):
    def move(self, m, v, c1, c2):
        return self.n(self.lr / c1) * m / self.root(v / self.n(c2) + self.n(self.eps))


class EpsAsFloor(Adam):
    def move(self, m, v, c1, c2):
        return self.n(self.lr / c1) * m / np.maximum(self.root(v / self.n(c2)), self.n(self.eps))


class EpsAtLeastTheDefault(Adam):
    def move(self, m, v, c1, c2):
        eps = max(self.eps, 1e-8) if self.eps else 0
        return self.n(self.lr / c1) * m / (self.root(v) / self.n(c2**0.5) + self.n(eps))


class FirstMomentUncorrected(Adam):
    def move(self, m, v, c1, c2):
        return super().move(m, v, 1, c2)


class SecondMomentUncorrected(Adam):
    def move(self, m, v, c1, c2):
        return super().move(m, v, c1, 1)


class CorrectionOutsideRoot(Adam):
    def move(self, m, v, c1, c2):
        return super().move(m, v, c1, c2 * c2)


class FirstMomentWeightsSwapped(Adam):
    def first_moment(self, m, d):
        return self.average(m, d, 1 - self.betas[0])


class FirstMomentUndampened(Adam):
    def first_moment(self, m, d):
        return self.mad(self.betas[0], m, d)


class SecondMomentUsesBeta1(Adam):
    def second_moment(self, v, d):
        return self.square_average(v, d, self.betas[0])


class SecondMomentWithoutDecayTerm(Adam):
    def slope(self, p, g):
        self.raw = g
        return super().slope(p, g)

    def second_moment(self, v, d):
        return super().second_moment(v, self.raw)


class EpsAddedToSecondMoment(Adam):
    def second_moment(self, v, d):
        return super().second_moment(v, d) + self.n(self.eps) * self.n(self.eps)


class AmsgradIgnored(Adam):
    def largest(self, u, v):
        return v


class MaximumOfLastTwo(Adam):
    def update(self, p, g, state):
        if self.amsgrad and "exp_avg_sq" in state:
            state["max_exp_avg_sq"] = state["exp_avg_sq"]
        return super().update(p, g, state)


class MaximumFeedsBack(Adam):
    def update(self, p, g, state):
        state["exp_avg_sq"] = state.get("max_exp_avg_sq", state.get("exp_avg_sq", np.zeros_like(p)))
        return super().update(p, g, state)


class MaximumOfCorrected(Adam):
    def move(self, m, v, c1, c2):
        return super().move(m, v, c1, 1 if self.amsgrad else c2)

    def largest(self, u, v):
        _, c2 = self.corrections(self.states[self.index]["step"], None)
        return np.maximum(u, v / self.n(c2))


class CountsFromTwo(Adam):
    def count(self, state):
        return super().count(state) + 1


class CountsMissingGradients(Adam):
    def skip(self, param, state):
        self.count(state)


class OneCounterForAll(Adam):
    def step(self, grads):
        self.t = max((state.get("step", 0) for state in self.states), default=0) + 1
        super().step(grads)

    def count(self, state):
        state["step"] = self.t
        return self.t


class CounterOf8Bits(Adam):
    bits = 8

    def count(self, state):
        state["step"] = (state.get("step", 0) + 1) % 2**self.bits
        return state["step"]


class CounterOf16Bits(CounterOf8Bits):
    bits = 16


class CounterInBfloat16(Adam):
    """It stalls at 256."""

    def count(self, state):
        state["step"] = min(state.get("step", 0) + 1, 256)
        return state["step"]


class CounterInFloat16(Adam):
    """It stalls at 2048."""

    def count(self, state):
        state["step"] = min(state.get("step", 0) + 1, 2048)
        return state["step"]


class CorrectionEndsAfter1000Steps(Adam):
    def corrections(self, t, state):
        return (1, 1) if t > 1000 else super().corrections(t, state)


class BetasInBfloat16(Adam):
    def second_moment(self, v, d):
        return self.square_average(v, d, float(through_bfloat16(self.betas[1])))


class CorrectionKeepsFirstBetas(Adam):
    needs = "configure"

    def corrections(self, t, state):
        return [1 - np.float64(beta) ** t for beta in state.setdefault("betas", self.betas)]


class RootOfElevenBits(Adam):
    def root(self, x):
        fraction, exponent = np.frexp(np.sqrt(x))
        return np.ldexp(np.round(fraction * 2048) / 2048, exponent)


class DecaysAsAdam(AdamW):
    decayed, moved = Adam.decayed, Adam.moved


class DecayAfterTheMove(AdamW):
    def moved(self, p, move):
        return self.shrunk(p - move)


class DecayIsBiasCorrected(AdamW):
    def shrunk(self, p):
        c1, _ = self.corrections(self.states[self.index]["step"], None)
        return p * self.n(1 - self.lr * self.weight_decay / c1)


class DecayIsImplicit(AdamW):
    def shrunk(self, p):
        return p / self.n(1 + self.lr * self.weight_decay)


class DecayGrowsUnderMaximize(AdamW):
    def shrunk(self, p):
        return p * self.n(1 + (1 if self.maximize else -1) * self.lr * self.weight_decay)


class DecayWithoutGradient(AdamW):
    def skip(self, param, state):
        self.write(param, self.shrunk(self.read(param)))


class DecayKeepsFirstRate(AdamW):
    needs = "configure"

    def shrunk(self, p):
        return p * self.n(1 - self.states[self.index].setdefault("lr", self.lr) * self.weight_decay)


class DecayFactorNeverNegative(AdamW):
    def shrunk(self, p):
        return p * self.n(max(1 - self.lr * self.weight_decay, 0))
