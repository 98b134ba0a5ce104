"""Faults in each term and each piece of state of AdaGrad."""

import numpy as np

from tests.subjects.adaptive import Adagrad


class EpsInsideRoot(Adagrad):
    def divisor(self, x):
        return self.root(x + self.n(self.eps))


class EpsDropped(Adagrad):
    def divisor(self, x):
        return self.root(x)


class RootDropped(Adagrad):
    def root(self, x):
        return x


class SumsMagnitudes(Adagrad):
    def summed(self, total, d):
        return total + abs(d)


class SumLeaks(Adagrad):
    def summed(self, total, d):
        return self.n(0.9999) * total + d * d


class UsesOldSum(Adagrad):
    def summed(self, total, d):
        self.old = total
        return super().summed(total, d)

    def move(self, rate, d, total):
        return super().move(rate, d, self.old)


class InitialValueIgnored(Adagrad):
    def initial(self, name, d):
        return np.zeros_like(d)


class InitialValueAddedAgainOnLoad(Adagrad):
    needs = "save"

    def load(self, saved):
        super().load(saved)
        for state in filter(None, self.states):
            state["sum"] = state["sum"] + self.n(self.start)


class RateDecayIgnored(Adagrad):
    def rate(self, t):
        return self.lr


class RateDecaysOnFirstStep(Adagrad):
    def rate(self, t):
        return super().rate(t + 1)


class RateDecayCompounds(Adagrad):
    def rate(self, t):
        return self.lr / np.float64(1 + self.lr_decay) ** (t - 1)


class CountsMissingGradients(Adagrad):
    def skip(self, param, state):
        self.count(state)


class CounterOf8Bits(Adagrad):
    def rate(self, t):
        return super().rate(t % 256)


class CounterInFloat16(Adagrad):
    def rate(self, t):
        return super().rate(min(t, 2048))


class CounterOf16Bits(Adagrad):
    def rate(self, t):
        return super().rate(t % 2**16)


class DecayDecoupled(Adagrad):
    def decayed(self, p, g):
        return g

    def update(self, p, g, state):
        return super().update(p * self.n(1 - self.lr * self.weight_decay), g, state)
