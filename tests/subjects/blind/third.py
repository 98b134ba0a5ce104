"""A third set of twenty faulty subjects, one fault in each."""

import math

import numpy as np

from tests.subjects.blind.base import SGD, Adagrad, Adam, AdamW, RMSprop, lerp


class NesterovOperandsSwapped(SGD):
    """Nesterov steps along b + momentum * g instead of g + momentum * b."""

    def look_ahead(self, b, g):
        return b + self.momentum * g


class DampeningOnWholeSum(SGD):
    """The factor 1 - dampening scales the old buffer as well as the gradient."""

    def buffer(self, b, g):
        return (1 - self.dampening) * (self.momentum * b + g)


class KernelChosenOnce(SGD):
    """An optimizer built with momentum 0 keeps the plain kernel when momentum is turned on."""

    def setup(self):
        self.plain = not self.momentum

    def load(self, saved):
        super().load(saved)
        self.setup()

    def update(self, p, g, s):
        return self.move(p, g) if self.plain else super().update(p, g, s)


class LastVectorOverlaps(SGD):
    """A ragged tail is covered by the last 4 cells, so cells in the overlap move twice."""

    def move(self, p, direction):
        new = super().move(p, direction)
        if p.size > 4 and p.size % 4:
            overlap = slice(p.size - 4, p.size // 4 * 4)
            new.flat[overlap] = super().move(new, direction).flat[overlap]
        return new


class EpsAsFloor(Adam):
    """The denominator is the larger of the corrected root and eps instead of their sum."""

    def denominator(self, v, c2):
        return np.maximum(np.sqrt(v) / math.sqrt(c2), self.eps)


class MaximumFedIntoAverage(Adam):
    """AMSGrad's maximum replaces v, so the next average starts from the maximum."""

    def largest(self, s):
        s["v"] = super().largest(s)
        return s["v"]


class CorrectedMomentStored(Adam):
    """The first moment is bias-corrected in place, so the corrected value is carried forward."""

    def update(self, p, g, s):
        new = super().update(p, g, s)
        s["m"] = s["m"] / self.corrections(s)[0]
        return new


class CountOfFirstTensor(Adam):
    """All tensors in a step are bias-corrected with the count of the first that has a gradient."""

    def work(self, grads):
        items = super().work(grads)
        if items:
            self.launch_count = items[0][2]["t"] + 1
        return items

    def corrections(self, s):
        return super().corrections({"t": self.launch_count})


class DecayWithoutRate(AdamW):
    """The parameter shrinks by 1 - weight_decay instead of 1 - lr * weight_decay."""

    def shrink(self, p):
        return p * (1 - self.weight_decay)


class SecondCorrectionFromFirstBeta(AdamW):
    """The second moment is corrected by 1 - beta1^t instead of 1 - beta2^t."""

    def corrections(self, s):
        c1 = super().corrections(s)[0]
        return c1, c1


class MaximizeByNegativeRate(AdamW):
    """Maximize negates lr instead of the gradient, so the decoupled decay grows the weights."""

    def gradient(self, p, g):
        return g

    def move(self, p, change):
        if self.maximize:
            return p * (1 + self.lr * self.weight_decay) + change
        return super().move(p, change)


class BetasInHalf(AdamW):
    """The moment updates get the betas rounded to float16, whatever the parameter's format."""

    def first_moment(self, m, g):
        return lerp(m, g, 1 - float(np.float16(self.betas[0])))

    def second_moment(self, v, g):
        beta = float(np.float16(self.betas[1]))
        return beta * v + (1 - beta) * g * g


class RateDecayCompounds(Adagrad):
    """Each step divides the previous step's rate by 1 + lr_decay, so the decay is geometric."""

    def rate(self, t):
        return self.lr * (1 + self.lr_decay) ** (1 - t)


class InitialValueAlsoUnderRoot(Adagrad):
    """The initial value is added under the root although the accumulator already holds it."""

    def denominator(self, total):
        return super().denominator(total + self.initial_accumulator_value)


class OptionsNotLoaded(Adagrad):
    """Load restores the sums and counts but keeps the options given to the constructor."""

    def load(self, saved):
        super().load(saved | {"options": {}})


class GridCappedWithoutLoop(Adagrad):
    """The grid is capped at 128 blocks of 256 with no stride loop, so later cells never move."""

    def write(self, param, value):
        value = np.array(value)
        end = 128 * 256
        if param.size > end:
            value.flat[end:] = self.read(param).flat[end:]
        super().write(param, value)


class MomentumBeforeDivision(RMSprop):
    """The buffer gathers undivided gradients, and the whole of it is divided by the latest root."""

    def update(self, p, g, s):
        s["v"] = self.square_average(s["v"], g)
        v = self.center(s, g) if self.centered else s["v"]
        if self.momentum > 0:
            s["b"] = g = self.momentum * s["b"] + g
        return p - self.lr * (g / self.denominator(v))


class CenteredAfterRoot(RMSprop):
    """Centering subtracts the size of the mean from the root instead of its square from v."""

    def center(self, s, g):
        s["a"] = self.mean(s["a"], g)
        return (np.sqrt(s["v"]) - np.abs(s["a"])) ** 2


class StaleGradientReused(RMSprop):
    """The gradient table is not cleared, so a missing gradient is replaced by the last one seen."""

    def setup(self):
        self.table = [None] * len(self.params)

    def work(self, grads):
        self.table = [
            old if grad is None else grad.copy()
            for old, grad in zip(self.table, grads, strict=True)
        ]
        return super().work(self.table)


class SlotsLoadedInTextOrder(RMSprop):
    """Load sorts the indices as text, so 10 comes before 2 and tensors of a shape swap state."""

    def load(self, saved):
        super().load(saved)
        # One pool for each shape keeps the wrong state readable.
        pools = {}
        for i in sorted(range(len(self.slots)), key=str):
            pools.setdefault(self.params[i].shape, []).append(self.slots[i])
        self.slots = [pools[param.shape].pop(0) for param in self.params]
