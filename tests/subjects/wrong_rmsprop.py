"""Faults in each term and each piece of state of RMSprop."""

import numpy as np

from tests.subjects.adaptive import RMSprop


class EpsInsideRoot(RMSprop):
    def divisor(self, x):
        return self.root(x + self.n(self.eps))


class EpsInsideRootWhenCentered(RMSprop):
    def divisor(self, x):
        return self.root(x + self.n(self.eps)) if self.centered else super().divisor(x)


class AlphaWeighsTheNew(RMSprop):
    def mean_square(self, v, d):
        return self.square_average(v, d, 1 - self.alpha)


class StartsAtOne(RMSprop):
    def initial(self, name, d):
        return np.full_like(d, name == "square_avg")


class BiasCorrected(RMSprop):
    def scaled(self, d, v):
        t = self.states[self.index]["step"]
        return super().scaled(d, v / self.n(1 - np.float64(self.alpha) ** t))


class CenteredIgnored(RMSprop):
    def variance(self, v, a):
        return v


class CenteredOnOldMean(RMSprop):
    def mean(self, a, d):
        self.old = a
        return super().mean(a, d)

    def variance(self, v, a):
        return super().variance(v, self.old)


class VarianceStored(RMSprop):
    def variance(self, v, a):
        self.states[self.index]["square_avg"] = self.kept(v - a * a)
        return v - a * a


class MeanKeepsNineTenths(RMSprop):
    def mean(self, a, d):
        return self.average(a, d, 0.9)


class MomentumDampened(RMSprop):
    def next_buffer(self, b, scaled):
        return self.average(b, scaled, self.momentum)


class MomentumIgnoredWhenCentered(RMSprop):
    def next_buffer(self, b, scaled):
        return scaled if self.centered else super().next_buffer(b, scaled)


class RateInsideBuffer(RMSprop):
    needs = "configure"

    def scaled(self, d, v):
        return self.n(self.lr) * super().scaled(d, v)

    def moved(self, p, scaled):
        return p - scaled


class CountsMissingGradients(RMSprop):
    needs = "state"

    def skip(self, param, state):
        self.count(state)
