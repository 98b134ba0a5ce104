"""Right forms of Muon. All iterate in bfloat16, each with its own grouping and roundings."""

import numpy as np

from .base import Muon, bf16, widened


class _FourOptions(Muon):
    def __init__(self, params, lr=1e-3, momentum=0.95, nesterov=True, weight_decay=0.1):
        super().__init__(params, lr, weight_decay, momentum, nesterov)


class Authors(_FourOptions):
    """aX + (bA + (cA)A)X, rounded after every operation."""


class FusedAddmm(Muon):
    """PyTorch's: each matrix product is fused with its sum, and the momentum interpolates."""

    def average(self, old, new, beta):
        old, new = widened(old), widened(new)
        return (old + (1 - beta) * (new - old)).astype(self.dtype)

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        factor = bf16(b * gram + c * (gram @ gram))
        return bf16(a * x + factor @ x)


class SquaresFirst(Muon):
    """aX + (bA + c(AA))X."""

    def scaled_square(self, c, gram):
        return bf16(c * bf16(gram @ gram))


class ThreeTerms(_FourOptions):
    """aX + b(AX) + c(A(AX)), summed from the left."""

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        cubic = bf16(gram @ x)
        quintic = bf16(gram @ cubic)
        return bf16(bf16(bf16(a * x) + bf16(b * cubic)) + bf16(c * quintic))


class Horner(Muon):
    """(aI + A(bI + cA))X."""

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        identity = np.eye(len(gram), dtype=np.float32)
        inner = bf16(bf16(b * identity) + bf16(c * gram))
        return bf16(bf16(bf16(a * identity) + bf16(gram @ inner)) @ x)


class NestedOnX(_FourOptions):
    """aX + A(bX + c(AX))."""

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        inner = bf16(bf16(b * x) + bf16(c * bf16(gram @ x)))
        return bf16(bf16(a * x) + bf16(gram @ inner))


class OtherGram(Muon):
    """aX + X(bA + c(AA)), where A is the Gram matrix of the columns. It never transposes X."""

    def orthogonalized(self, x):
        return self.iterated(x)

    def iteration(self, x, a, b, c):
        gram = bf16(x.T @ x)
        factor = bf16(bf16(b * gram) + bf16(c * bf16(gram @ gram)))
        return bf16(bf16(a * x) + bf16(x @ factor))


class CoefficientsInBfloat16(_FourOptions):
    """The author's grouping, with the coefficients rounded to bfloat16."""

    def coefficients(self):
        return bf16(self.ns_coefficients)


class FusedWithRoundedAddends(Muon):
    """Rounds aX and bA, with a and b in bfloat16, before they join their fused products."""

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        factor = bf16(bf16(bf16(b) * gram) + c * (gram @ gram))
        return bf16(bf16(bf16(a) * x) + factor @ x)


class FusedCellwise(_FourOptions):
    """As a compiler would have it: matrix products round, and the work between them is fused."""

    def normalized(self, direction):
        x = bf16(direction)
        return bf16(x / np.maximum(self.norm(x), self.eps))

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        factor = bf16(b * gram + c * bf16(gram @ gram))
        return bf16(a * x + bf16(factor @ x))


class NormalizesBeforeRounding(Muon):
    """Multiplies by the norm's reciprocal in at least float32, and only then rounds."""

    def normalized(self, direction):
        return bf16(widened(direction) * (1 / np.maximum(self.norm(direction), self.eps)))


class OnlyRate(SquaresFirst):
    """Offers no option but the learning rate, and no optional method."""

    configure = save = load = state = None

    def __init__(self, params, lr=1e-3):
        super().__init__(params, lr)
