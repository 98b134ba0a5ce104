"""Fourteen right subjects that round, or arrange the arithmetic, in unusual ways.

The `Rounded` ones round each result to the tensor's format. Scalars are worked out in double.
In float16 the divisor stays in float32, where eps does not underflow.
"""

import math

import numpy as np

from tests.subjects.blind.base import SGD, Adagrad, Adam, AdamW, RMSprop, working_format


def nearest(value, dtype):
    value = np.asarray(value)
    return value.astype(dtype).astype(value.dtype)


def stochastic(value, dtype, random):
    """Rounds to one of the two neighbours, the nearer being the likelier."""
    value = np.asarray(value)
    near = value.astype(dtype)
    if near.dtype == value.dtype:
        return near
    error = value - near.astype(value.dtype)
    far = np.nextafter(near, np.where(error > 0, np.inf, -np.inf).astype(dtype))
    gap = far.astype(value.dtype) - near.astype(value.dtype)
    # An infinity or a NaN makes the chance 0 or NaN, so the nearest value stands.
    return np.where(random(value.shape) < error / gap, far, near).astype(dtype)


class _Rounded:
    def step_one(self, param, grad, slot):
        self.format = param.dtype
        super().step_one(param, grad, slot)

    def r(self, value):
        return nearest(value, self.format)

    def r_divisor(self, value):
        return value if self.format == np.float16 else self.r(value)

    def penalize(self, p, g):
        if self.rule == "adamw" or not self.weight_decay:
            return g
        return self.r(g + self.r(self.weight_decay * p))

    def average(self, old, new, beta):
        return self.r(self.r(beta * old) + self.r((1 - beta) * new))

    def average_of_squares(self, old, g, beta):
        # Scaling before the second factor keeps float16 from overflowing early.
        return self.r(self.r(beta * old) + self.r(self.r((1 - beta) * g) * g))

    def root_plus_eps(self, value):
        return self.r_divisor(self.r_divisor(np.sqrt(value)) + self.eps)


class _RoundedMoments(_Rounded):
    def first_moment(self, m, g):
        return self.average(m, g, self.betas[0])

    def second_moment(self, v, g):
        return self.average_of_squares(v, g, self.betas[1])

    def denominator(self, v, c2):
        r = self.r_divisor
        return r(r(r(np.sqrt(v)) / math.sqrt(c2)) + self.eps)

    def change(self, m, v, c1, c2):
        return self.r(self.lr / c1 * self.r_divisor(m / self.denominator(v, c2)))


class RoundedAdamW(_RoundedMoments, AdamW):
    """Every operation is rounded, and the averages are b * m + (1 - b) * g."""

    def shrink(self, p):
        return self.r(super().shrink(p))


class RoundedFromOldAdamW(RoundedAdamW):
    """Every operation is rounded, and the first moment is m + (1 - b) * (g - m)."""

    def first_moment(self, m, g):
        return self.r(m + self.r((1 - self.betas[0]) * self.r(g - m)))


class RoundedFromNewAdam(_RoundedMoments, Adam):
    """Every operation is rounded, and the first moment is g + b * (m - g)."""

    def first_moment(self, m, g):
        return self.r(g + self.r(self.betas[0] * self.r(m - g)))


class RoundedFoldedAdamW(RoundedAdamW):
    """Every operation is rounded, and both corrections are folded into the step size and eps."""

    def change(self, m, v, c1, c2):
        r, root = self.r_divisor, math.sqrt(c2)
        return self.r(self.lr * root / c1 * r(m / r(r(np.sqrt(v)) + self.eps * root)))


class RoundedSGD(_Rounded, SGD):
    """Every operation is rounded."""

    def buffer(self, b, g):
        return self.r(self.r(self.momentum * b) + self.r((1 - self.dampening) * g))

    def look_ahead(self, b, g):
        return self.r(g + self.r(self.momentum * b))

    def move(self, p, direction):
        return p - self.r(self.lr * direction)


class RoundedReciprocalAdagrad(_Rounded, Adagrad):
    """Every operation is rounded, and the gradient is multiplied by the divisor's reciprocal."""

    def update(self, p, g, s):
        s["sum"] = self.r(s["sum"] + self.r(g * g))
        scale = self.r_divisor(1 / self.root_plus_eps(s["sum"]))
        return p - self.r(self.rate(s["t"]) * self.r_divisor(g * scale))


class RoundedRMSprop(_Rounded, RMSprop):
    """Every operation is rounded, and the mean is a + (1 - alpha) * (g - a)."""

    def square_average(self, v, g):
        return self.average_of_squares(v, g, self.alpha)

    def center(self, s, g):
        s["a"] = self.r(s["a"] + self.r((1 - self.alpha) * self.r(g - s["a"])))
        return self.r(s["v"] - self.r(s["a"] * s["a"]))

    def denominator(self, v):
        return self.root_plus_eps(v)

    def move(self, p, direction, s):
        direction = self.r_divisor(direction)
        if self.momentum > 0:
            s["b"] = direction = self.r(self.r(self.momentum * s["b"]) + direction)
        return p - self.r(self.lr * direction)


class GlobalStochasticAdamW(AdamW):
    """The parameter is rounded stochastically, with NumPy's global generator."""

    def write(self, param, value):
        param[...] = stochastic(value, param.dtype, np.random.random)


class SeededStochasticAdamW(AdamW):
    """The parameter is rounded stochastically, with a seeded generator that is not saved."""

    def setup(self):
        self.generator = np.random.default_rng(1234)

    def write(self, param, value):
        param[...] = stochastic(value, param.dtype, self.generator.random)


class StochasticMomentsAdamW(SeededStochasticAdamW):
    """The moments are rounded stochastically as well as the parameter."""

    def keep(self, name, value, dtype):
        return stochastic(value, dtype, self.generator.random)


class MasterWeightsAdamW(AdamW):
    """A half parameter is the rounded copy of a float32 master, with float32 moments."""

    def new_slot(self, param):
        return super().new_slot(self.read(param)) | {"master": self.read(param)}

    def update(self, p, g, s):
        # Where the caller has written to the parameter, the master is out of date.
        master = np.where(nearest(s["master"], s["format"]) == p, s["master"], p)
        s["master"] = super().update(master, g, s)
        return s["master"]

    def keep(self, name, value, dtype):
        return np.array(value, dtype=working_format(value))


class _Kahan:
    def add(self, p, change, s):
        dtype = s["format"]
        change = nearest(change + s.get("lost", 0.0), dtype)
        new = nearest(p + change, dtype)
        lost = change - nearest(new - p, dtype)
        # Otherwise an infinite parameter would become NaN on the next step.
        s["lost"] = np.where(np.isfinite(lost), lost, 0)
        return new


class KahanAdamW(_Kahan, AdamW):
    """Decay and step are added by Kahan summation, with the compensation in the tensor's format."""

    def move(self, p, change):
        return -change - self.lr * self.weight_decay * p if self.weight_decay else -change

    def update(self, p, g, s):
        return self.add(p, super().update(p, g, s), s)


class KahanSGD(_Kahan, SGD):
    """The step is added by Kahan summation, with the compensation in the tensor's format."""

    def move(self, p, direction):
        return -self.lr * direction

    def update(self, p, g, s):
        return self.add(p, super().update(p, g, s), s)


class ReciprocalRootAdamW(AdamW):
    """Reciprocals replace the divisions, and the second correction is a reciprocal root."""

    def change(self, m, v, c1, c2):
        scale = np.reciprocal(np.sqrt(v) * c2**-0.5 + self.eps)
        return m * scale * (self.lr * (1 / c1))
