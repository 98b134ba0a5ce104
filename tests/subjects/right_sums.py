"""Legal ways to compute the rules that sum over cells: both STORMs, and regression."""

import numpy as np

from tests.subjects.base import Flushing, Fused, Wide, WideState
from tests.subjects.regression import Trainer
from tests.subjects.storm import Caffe2, Storm


class _Pairwise:
    def total(self, terms):
        return terms.sum(dtype=self.working)


class _Backwards:
    def total(self, terms):
        return super().total(terms[::-1])


class _LargestFirst:
    def total(self, terms):
        return super().total(terms[np.argsort(-abs(terms))])


class _EightLanes:
    def total(self, terms):
        lanes = [super(_EightLanes, self).total(terms[lane::8]) for lane in range(8)]
        return super().total(np.array(lanes, self.working))


class _Cbrt:
    def over_cube_root(self, scale, base):
        return self.n(scale) / np.cbrt(base)


class _NarrowPower:
    """`powf(x, -1.0f / 3)`: the exponent is rounded too."""

    def over_cube_root(self, scale, base):
        number = np.promote_types(self.working, np.float32).type
        return self.n(number(scale) * number(base) ** number(-1 / 3))


class _ExpLog:
    def over_cube_root(self, scale, base):
        number = np.promote_types(self.working, np.float32).type
        return self.n(number(scale) * np.exp(np.log(number(base)) / -3))


class PairwiseCbrt(_Pairwise, _Cbrt, Caffe2):
    pass


class BackwardsNarrowPower(_Backwards, _NarrowPower, Caffe2):
    pass


class LanesExpLog(_EightLanes, _ExpLog, Caffe2):
    pass


class LargestFirstFused(_LargestFirst, Fused, Caffe2):
    pass


class NewtonRoot(Caffe2):
    def over_cube_root(self, scale, base):
        y = np.float64(base) ** -0.333
        for _ in range(5 if 0 < base < np.inf else 0):
            y += y * (1 - np.float64(base) * y * y * y) / 3
        return self.n(scale * y)


class SumsIntoTheState(Caffe2):
    def accumulate(self, g, state):
        state["grad_sq_sum"] = self.total(np.append(state["grad_sq_sum"], g * g))
        return state["grad_sq_sum"]


class MovingAverage(Caffe2):
    def moment(self, m, g, alpha):
        return m + alpha * (g - m)


class WideCaffe2(Wide, Caffe2):
    pass


class FlushingCaffe2(Flushing, Caffe2):
    pass


class RowsSortedStably(Caffe2):
    def visit_rows(self, param, indices, rows, state):
        order = np.argsort(indices, kind="stable")
        super().visit_rows(param, indices[order], rows[order], state)


class TensorByTensor(_Pairwise, _Cbrt, Storm):
    def news(self, grads, previous_grads):
        return self.total(np.array([self.squares(self.read(grad)) for grad in grads]))


class AverageAndCorrection(_NarrowPower, Storm):
    def corrected(self, d, g, h, a):
        keep = self.n(1) - a
        return keep * d + a * g + keep * (g - h)


class WideStorm(WideState, Storm):
    pass


class AllReduce(_Pairwise, Trainer):
    def prediction(self):
        return self.total(np.array([self.total(terms) for terms in self.products()]))


class TargetFirst(Fused, Trainer):
    def residuals(self):
        terms = np.append(-self.targets[self.row(0)], np.concatenate(self.products()))
        return [self.total(terms)] * len(self.shares)


class WideTrainer(WideState, _Backwards, Trainer):
    pass
