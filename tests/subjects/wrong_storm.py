"""Faults in each term and each piece of state of Caffe2's Storm, and of the published STORM."""

import numpy as np

from tests.subjects.storm import Caffe2, Storm


class SumOfMagnitudes(Caffe2):
    def squares(self, g):
        return self.total(abs(g).ravel())


class MeanOfSquares(Caffe2):
    def squares(self, g):
        return super().squares(g) / self.n(max(g.size, 1))


class SumSkipsTailOfVector(Caffe2):
    def squares(self, g):
        return super().squares(g.ravel()[: g.size - g.size % 8 or None])


class SumNotStored(Caffe2):
    def accumulate(self, g, state):
        return state["grad_sq_sum"] + self.squares(g)


class RateFromOldSum(Caffe2):
    def accumulate(self, g, state):
        old = state["grad_sq_sum"]
        super().accumulate(g, state)
        return old


class OneSumForAllTensors(Caffe2):
    def accumulate(self, g, state):
        return super().accumulate(g, self.states[0])


class SumStartsAtZero(Caffe2):
    def initial(self, param):
        return super().initial(param) | {"grad_sq_sum": self.n(0)}


class BetaDropped(Caffe2):
    def rate(self, total):
        return self.over_cube_root(self.lr, total)


class BetaOutsideRoot(Caffe2):
    def rate(self, total):
        return self.n(self.lr) / (np.cbrt(total) + self.n(self.beta))


class SquareRoot(Caffe2):
    def over_cube_root(self, scale, base):
        return self.n(scale) / np.sqrt(base)


class ExponentOfFourDigits(Caffe2):
    def over_cube_root(self, scale, base):
        return self.n(scale * np.float64(base) ** -0.3333)


class ExponentOfSixDigits(Caffe2):
    def over_cube_root(self, scale, base):
        return self.n(scale * np.float64(base) ** -0.333333)


class RateSubtracted(Caffe2):
    def rate(self, total):
        return -super().rate(total)


class AlwaysDescends(Caffe2):
    def rate(self, total):
        return -abs(super().rate(total))


class AlphaNotSquared(Caffe2):
    def alpha(self, rate):
        return self.n(self.momentum) * abs(rate)


class AlphaFromBaseRate(Caffe2):
    def alpha(self, rate):
        return super().alpha(self.n(self.lr))


class AlphaClamped(Caffe2):
    def alpha(self, rate):
        return np.minimum(super().alpha(rate), self.n(1))


class AlphaWeighsThePast(Caffe2):
    def moment(self, m, g, alpha):
        return g + alpha * (m - g)


class GradientNotSubtracted(Caffe2):
    def moment(self, m, g, alpha):
        return g + (self.n(1) - alpha) * m


class MovesByOldMoment(Caffe2):
    def cells(self, p, m, g, rate):
        return self.mad(rate, m, p), super().cells(p, m, g, rate)[1]


class MomentNotStored(Caffe2):
    def cells(self, p, m, g, rate):
        return super().cells(p, m, g, rate)[0], m


class MomentStartsAtGradient(Caffe2):
    def update(self, p, g, state):
        if not state.get("has_started"):
            state.update(moment=g.copy(), has_started=True)
        return super().update(p, g, state)


def merged(indices, rows):
    unique, places = np.unique(indices, return_inverse=True)
    sums = np.zeros((len(unique), *rows.shape[1:]), rows.dtype)
    np.add.at(sums, places, rows)
    return unique, sums


class SparseMergesDuplicates(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        super().move_rows(param, *merged(indices, rows), moment, rate)


class SparseSumsSquaresAfterMerging(Caffe2):
    def visit_rows(self, param, indices, rows, state):
        if indices.size:
            rate = self.rate(self.accumulate(merged(indices, rows)[1], state))
            self.move_rows(param, indices, rows, state["moment"], rate)


class SparseMovesAbsentRows(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        absent = np.setdiff1d(np.arange(len(param)), indices)
        super().move_rows(param, absent, np.zeros_like(moment[absent]), moment, rate)
        super().move_rows(param, indices, rows, moment, rate)


class SparseDecaysAbsentMoments(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        moment[np.setdiff1d(np.arange(len(param)), indices)] *= self.n(1) - self.alpha(rate)
        super().move_rows(param, indices, rows, moment, rate)


class SparseLastDuplicateWins(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        param[indices], moment[indices] = self.cells(param[indices], moment[indices], rows, rate)


class SparseRowsInReverse(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        super().move_rows(param, indices[::-1], rows[::-1], moment, rate)


class SparseRateForEachRow(Caffe2):
    def visit_rows(self, param, indices, rows, state):
        for at in range(indices.size):
            super().visit_rows(param, indices[at : at + 1], rows[at : at + 1], state)


class SparseIndicesOf8Bits(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        super().move_rows(param, indices.astype(np.uint8), rows, moment, rate)


class SparseReadsInt32AsInt64(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        if indices.dtype == np.int32:
            indices = np.resize(indices[::2], len(indices))
        super().move_rows(param, indices, rows, moment, rate)


class SparseSkipsZeroRows(Caffe2):
    def move_rows(self, param, indices, rows, moment, rate):
        kept = [at for at, row in enumerate(rows) if row.any()]
        super().move_rows(param, indices[kept], rows[kept], moment, rate)


class SecondGradientIgnored(Storm):
    def corrected(self, d, g, h, a):
        return super().corrected(d, g, g, a)


class GradientsSwapped(Storm):
    def corrected(self, d, g, h, a):
        return super().corrected(d, h, g, a)


class LastGradientForSecond(Storm):
    def estimate(self, state, g, h, a):
        h, state["last"] = state.get("last", h), g
        return super().estimate(state, g, h, a)


class EstimateStartsAtZero(Storm):
    def first_estimate(self, g, h, a):
        return a * g


class WeightFromThisStep(Storm):
    def weight(self, old, new):
        return super().weight(new, new)


class WeightClamped(Storm):
    def weight(self, old, new):
        return np.minimum(super().weight(old, new), self.n(1))


class WeightNotSquared(Storm):
    def weight(self, old, new):
        return self.n(self.c) * self.eta(old)


class StepSizeFromOldSum(Storm):
    def step_size(self, old, new):
        return self.eta(old)


class OffsetOutsideRoot(Storm):
    def eta(self, total):
        return self.n(self.k) / (self.n(self.w) + np.cbrt(total))


class SumsFirstTensorOnly(Storm):
    def news(self, grads, previous_grads):
        return super().news(grads[:1], previous_grads)


class SumsNorms(Storm):
    def squares(self, g):
        return np.sqrt(super().squares(g))


class SecondGradientOverwritten(Storm):
    def estimate(self, state, g, h, a):
        d = super().estimate(state, g, h, a)
        if "estimate" in state:
            h[...] = state["estimate"] - h
        return d
