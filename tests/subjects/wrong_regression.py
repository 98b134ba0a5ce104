"""Faults of a partitioned trainer: in sharing the residual, in counting, and in resuming."""

import numpy as np

from tests.subjects.base import through
from tests.subjects.regression import Trainer


class LocalResiduals(Trainer):
    def residuals(self):
        return [self.total(terms) - self.targets[self.row(0)] for terms in self.products()]


class StaleResidual(Trainer):
    def residuals(self):
        fresh = super().residuals()
        stale, self.last = getattr(self, "last", fresh), fresh
        return stale


class HalfUpdatedResidual(Trainer):
    def train(self, owner, residual):
        super().train(owner, self.residuals()[owner])


class PredictionAveragedOverOwners(Trainer):
    def prediction(self):
        return super().prediction() / self.n(len(self.shares))


class TargetSubtractedByEachOwner(Trainer):
    def prediction(self):
        return super().prediction() - self.n(len(self.shares) - 1) * self.targets[self.row(0)]


class SharesTakenAsSorted(Trainer):
    def x(self, owner):
        return self.inputs[self.row(owner), np.sort(self.shares[owner])]


class OwnersPastEightLeftOut(Trainer):
    def products(self):
        return [terms * self.n(owner < 8) for owner, terms in enumerate(super().products())]


class CoordinatesPast256LeftOut(Trainer):
    def total(self, terms):
        return super().total(terms[:256])


class CursorOneAhead(Trainer):
    def row(self, owner):
        return (super().row(owner) + 1) % len(self.targets)


class CursorOf8Bits(Trainer):
    def row(self, owner):
        return super().row(owner) % 256


class LastRowSkipped(Trainer):
    def advance(self, state):
        super().advance(state)
        if state["cursor"] == len(self.targets) - 1 > 0:
            state.update(cursor=0, epoch=state["epoch"] + 1)


class EpochNeverCounted(Trainer):
    needs = "state"

    def advance(self, state):
        super().advance(state)
        state["epoch"] = 0


class AccumulatorsClearedEachEpoch(Trainer):
    def advance(self, state):
        super().advance(state)
        if state["cursor"] == 0:
            state["accumulator"] = np.zeros_like(state["accumulator"])


class EmptyOwnerFallsBehind(Trainer):
    """It shows only in the state, or when the owner's counters are saved."""

    needs = "save"

    def advance(self, state):
        if state["accumulator"].size:
            super().advance(state)

    def residuals(self):
        return [self.prediction() - self.targets[state["cursor"]] for state in self.states]


class RateOutsideAccumulator(Trainer):
    needs = "configure"

    def with_momentum(self, a, g):
        a = self.mad(self.momentum, a, g)
        return a, self.n(self.lr) * a


class EpsInsideRoot(Trainer):
    def adagrad(self, a, g):
        a = a + g * g
        return a, self.n(self.lr) * g / np.sqrt(a + self.n(self.eps))


class _Resuming(Trainer):
    needs = "save"


class AccumulatorsLost(_Resuming):
    def scattered(self, whole):
        return super().scattered(np.zeros_like(whole))


class AccumulatorsSwapped(_Resuming):
    def scattered(self, whole):
        return super().scattered(whole[::-1])


class AccumulatorsStayInOwnerOrder(_Resuming):
    def save(self):
        return np.concatenate([state["accumulator"] for state in self.states]), super().save()[1]

    def scattered(self, whole):
        return np.split(whole.copy(), np.cumsum([len(share) for share in self.shares])[:-1])


class AccumulatorsSavedInFloat32(_Resuming):
    dtype = "float64"

    def scattered(self, whole):
        return super().scattered(through(np.float32, whole))


class ResumeRepeatsLastRow(_Resuming):
    def save(self):
        accumulators, counters = super().save()
        return accumulators, counters | {"cursor": (counters["cursor"] - 1) % len(self.targets)}


class ResumeRestartsEpoch(_Resuming):
    def save(self):
        accumulators, counters = super().save()
        return accumulators, counters | {"cursor": 0}
