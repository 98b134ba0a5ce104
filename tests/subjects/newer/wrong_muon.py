"""Muon with one fault each, in its author's grouping and with fixed coefficients."""

import numpy as np

from .base import bf16
from .right_muon import Authors


class _Mistyped(Authors):
    def coefficients(self):
        pairs = zip(super().coefficients(), self.errors, strict=True)
        return [right + error for right, error in pairs]


class AOneTenthHigh(_Mistyped):
    """The coefficient a is 0.1 too high."""

    errors = (0.1, 0, 0)


class AOneTenthLow(_Mistyped):
    """The coefficient a is 0.1 too low."""

    errors = (-0.1, 0, 0)


class AOneHundredthHigh(_Mistyped):
    """The coefficient a is 0.01 too high."""

    errors = (0.01, 0, 0)


class AOneHundredthLow(_Mistyped):
    """The coefficient a is 0.01 too low."""

    errors = (-0.01, 0, 0)


class BOneTenthHigh(_Mistyped):
    """The coefficient b is 0.1 too high."""

    errors = (0, 0.1, 0)


class BOneTenthLow(_Mistyped):
    """The coefficient b is 0.1 too low."""

    errors = (0, -0.1, 0)


class BOneHundredthHigh(_Mistyped):
    """The coefficient b is 0.01 too high."""

    errors = (0, 0.01, 0)


class BOneHundredthLow(_Mistyped):
    """The coefficient b is 0.01 too low."""

    errors = (0, -0.01, 0)


class COneTenthHigh(_Mistyped):
    """The coefficient c is 0.1 too high."""

    errors = (0, 0, 0.1)


class COneTenthLow(_Mistyped):
    """The coefficient c is 0.1 too low."""

    errors = (0, 0, -0.1)


class COneHundredthHigh(_Mistyped):
    """The coefficient c is 0.01 too high."""

    errors = (0, 0, 0.01)


class COneHundredthLow(_Mistyped):
    """The coefficient c is 0.01 too low."""

    errors = (0, 0, -0.01)


class FourIterations(Authors):
    """Iterates once too few."""

    def iterations(self):
        return 4


class SixIterations(Authors):
    """Iterates once too often."""

    def iterations(self):
        return 6


class NoNorm(Authors):
    """Does not normalize the direction."""

    def normalized(self, direction):
        return bf16(direction)


class SpectralNorm(Authors):
    """Divides by the largest singular value instead of the Frobenius norm."""

    def norm(self, x):
        return np.linalg.norm(x, 2) if np.isfinite(x).all() else super().norm(x)


class MaxNorm(Authors):
    """Divides by the largest cell instead of the Frobenius norm."""

    def norm(self, x):
        return np.max(np.abs(x))


class NoTransposeBack(Authors):
    """Reshapes a tall matrix's result instead of transposing it back."""

    def orthogonalized(self, x):
        tall = x.shape[0] > x.shape[1]
        return self.iterated(x.T if tall else x).reshape(x.shape)


class ShapeScaleInverted(Authors):
    """Scales the step by columns over rows."""

    def scale(self, rows, columns):
        return super().scale(columns, rows)


class NesterovSwapped(Authors):
    """Swaps the weights of the momentum and the gradient in Nesterov's direction."""

    def direction(self, m, grad):
        return self.average(grad, m, self.momentum) if self.nesterov else m


class CellwiseSquare(Authors):
    """Squares the Gram matrix cell by cell."""

    def scaled_square(self, c, gram):
        return bf16(bf16(c * gram) * gram)
