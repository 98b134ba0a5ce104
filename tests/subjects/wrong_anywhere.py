"""Subtle faults that no list names. Each is a mixin, for any rule that steps tensor by tensor."""

from copy import deepcopy

import numpy as np

from tests.subjects.base import finfo, through


class _GradientChanged:
    def update(self, p, g, state):
        return super().update(p, self.read(self.changed(g)), state)


class ClipsAtAMillion(_GradientChanged):
    def changed(self, g):
        return np.where(np.isfinite(g), np.clip(g, -1e6, 1e6), g)


class ClipsNormAt1000(_GradientChanged):
    def changed(self, g):
        norm = np.linalg.norm(g.astype(np.float64))
        return g * (1000 / norm) if 1000 < norm < np.inf else g


class DropsTinyGradients(_GradientChanged):
    def changed(self, g):
        return np.where(abs(g) < 1e-12, 0, g)


class CentresGradientOfRankFour(_GradientChanged):
    def changed(self, g):
        return g - g.mean(axis=(1, 2, 3), keepdims=True) if g.ndim == 4 and g.size else g


class GradientThroughFloat32(_GradientChanged):
    dtype = "float64"

    def changed(self, g):
        return np.where((abs(g) > 1e-30) & (abs(g) < 1e30), through(np.float32, g), g)


class OptionsThroughFloat32:
    dtype = "float64"

    def n(self, option):
        return super().n(np.float32(option) if 1e-30 < abs(option) < 1e30 else option)


class MoveTooLongBy64Ulps:
    def update(self, p, g, state):
        new = super().update(p, g, state)
        longer = new + (new - p) * self.n(64 * finfo(self.format).eps)
        return np.where(np.isfinite(longer), longer, new)


class LosesFiveBits:
    """Exact on small dyadic numbers, so only the error bound can tell."""

    def write(self, param, values):
        bits = np.array(values, np.float32).view(np.uint32)
        super().write(param, (bits & ~np.uint32(31)).view(np.float32))


class Saturates:
    def write(self, param, values):
        super().write(param, np.clip(values, -finfo(self.format).max, finfo(self.format).max))


class SkipsNonFiniteSteps:
    def visit(self, param, grad, state):
        if np.isfinite(grad).all():
            super().visit(param, grad, state)


class SkipsAtRateZero:
    """The state must advance, though nothing moves."""

    needs = "configure"

    def visit(self, param, grad, state):
        if self.lr != 0:
            super().visit(param, grad, state)


class SkipsZeroCells:
    def update(self, p, g, state):
        return np.where(g == 0, p, super().update(p, g, state))


class SkipsRepeatedGradient:
    """As a cache keyed on the address of the gradient would."""

    def visit(self, param, grad, state):
        if getattr(self, "last", None) != (self.index, grad.ctypes.data) or not grad.size:
            super().visit(param, grad, state)
        self.last = self.index, grad.ctypes.data


class StopsAtMissingGradient:
    def step(self, grads):
        missing = [at for at, grad in enumerate(grads) if grad is None]
        super().step(grads[: min(missing, default=None)])


class StopsAtEmptyTensor:
    def step(self, grads):
        empty = [at for at, param in enumerate(self.params) if not param.size]
        super().step(grads[: min(empty, default=None)])


class SkipsRankFive:
    def visit(self, param, grad, state):
        if param.ndim < 5:
            super().visit(param, grad, state)


class SkipsParametersPast256:
    def step(self, grads):
        super().step(grads[:256])


class _CellsLeft:
    def write(self, param, values):
        left = self.left(np.arange(param.size).reshape(param.shape), param.size)
        super().write(param, np.where(left, param, values))


class LeavesCellsPast65536(_CellsLeft):
    def left(self, cell, size):
        return cell >= 2**16


class LeavesCellsPastAMillion(_CellsLeft):
    def left(self, cell, size):
        return cell >= 2**20


class LeavesLastCellOfWholeChunks(_CellsLeft):
    def left(self, cell, size):
        return (cell == size - 1) & (size % 1024 == 0)


class LeavesTailOfSeven(_CellsLeft):
    def left(self, cell, size):
        return (cell == size - 1) & (size > 64 and size % 8 == 7)


class WritesToACopyOfReversedViews:
    def write(self, param, values):
        super().write(param.copy() if min(param.strides, default=0) < 0 else param, values)


class StateSharedByEqualShapes:
    def visit(self, param, grad, state):
        first = [each.shape for each in self.params].index(param.shape)
        super().visit(param, grad, self.states[first])


class StateClearedByMissingGradient:
    def skip(self, param, state):
        state.clear()


class StateClearedByConfigure:
    needs = "configure"

    def configure(self, **options):
        super().configure(**options)
        self.states = [{} for _ in self.states]


class StateClearedEvery1000Steps:
    def visit(self, param, grad, state):
        if state.get("age") == 1000:
            state.clear()
        super().visit(param, grad, state)
        state["age"] = state.get("age", 0) + 1


class StateClearedBySave:
    needs = "save"

    def save(self):
        saved, self.states = self.states, [{} for _ in self.states]
        return saved


class SaveOmitsIdleParameters:
    needs = "save"

    def load(self, saved):
        started = deepcopy([state for state in saved if state])
        self.states[: len(started)] = started


class LoadSortsIndicesAsText:
    needs = "save"

    def load(self, saved):
        super().load([saved[at] for at in sorted(range(len(saved)), key=str)])


class ConfigureIgnoresZero:
    needs = "configure"

    def configure(self, **options):
        super().configure(**{name: value for name, value in options.items() if value})


class ConfigureIgnoresDecay:
    needs = "configure"

    def configure(self, **options):
        super().configure(**options | {"weight_decay": self.weight_decay})


class NoDecayOfVectors:
    def decayed(self, p, g):
        return g if p.ndim == 1 else super().decayed(p, g)


class NoDecayOfRankThree:
    def decayed(self, p, g):
        return g if p.ndim == 3 else super().decayed(p, g)


class SmallDecayIsZero:
    def decayed(self, p, g):
        return g if self.weight_decay < 1e-6 else super().decayed(p, g)


class MaximizeIgnoredPast64Cells:
    def slope(self, p, g):
        return super().slope(p, -g if self.maximize and p.size > 64 else g)


class MaximizeNegatesGradientInPlace:
    def visit(self, param, grad, state):
        super().visit(param, grad, state)
        if self.maximize:
            np.negative(grad, out=grad)


class RateAtLeastAHundredMillionth:
    def visit(self, param, grad, state):
        rate, self.lr = self.lr, 1e-8 if 0 < self.lr < 1e-8 else self.lr
        super().visit(param, grad, state)
        self.lr = rate


class RateAtMostTen:
    def visit(self, param, grad, state):
        rate, self.lr = self.lr, 10 if 10 < self.lr < np.inf else self.lr
        super().visit(param, grad, state)
        self.lr = rate


class _StateLost:
    needs = "save"

    def load(self, saved):
        fresh = self.states
        super().load(saved)
        for state, initial in zip(self.states, fresh, strict=True):
            state.pop(self.lost, None)
            state.update({name: x for name, x in initial.items() if name == self.lost})


def losing_on_load(name):
    return type(f"Loses_{name}_OnLoad", (_StateLost,), {"lost": name})
