"""What the subjects share: the loop over parameters, the optional methods, and ways to round."""

import ctypes
import ctypes.util
from copy import deepcopy

import numpy as np
from ml_dtypes import bfloat16, finfo


def through(dtype, x):
    """`x` rounded to `dtype`, in the format that it came in."""
    return np.asarray(x).astype(dtype).astype(np.asarray(x).dtype)


def through_bfloat16(x):
    return through(bfloat16, x)


class Optimizer:
    rule = ""
    needs = ""  # the optional methods without which a fault cannot show
    dtype = "float32"  # a format in which it shows

    def __init__(self, params, **options):
        self.params = list(params)
        self.states = [{} for _ in self.params]
        self.format = self.params[0].dtype if self.params else np.dtype(np.float32)
        self.working = np.dtype(self.working_format())
        vars(self).update(options)

    def step(self, grads):
        for self.index, grad in enumerate(grads):
            param, state = self.params[self.index], self.states[self.index]
            if grad is None:
                self.skip(param, state)
            else:
                self.visit(param, grad, state)

    def skip(self, param, state):
        pass

    def visit(self, param, grad, state):
        self.write(param, self.update(self.read(param), self.read(grad), state))

    def configure(self, **options):
        vars(self).update(options)

    def save(self):
        return deepcopy(self.states)

    def load(self, saved):
        self.states = deepcopy(saved)

    def state(self):
        return self.states

    def working_format(self):
        return self.format

    def n(self, option):
        """An option as it meets a cell."""
        return self.working.type(option)

    def read(self, array):
        return np.array(array, self.working)

    def write(self, param, values):
        param[...] = values

    def kept(self, values):
        """A value as it is stored in the state."""
        return self.read(np.array(values, self.format))

    def mad(self, a, x, y):
        return self.n(a) * x + y


class Wide:
    """Intermediates in the next wider format; the state is still narrow."""

    def working_format(self):
        return {2: np.float32, 4: np.float64, 8: np.longdouble}[self.format.itemsize]


class WideState(Wide):
    def kept(self, values):
        return self.read(values)


class MasterWeights(WideState):
    """The parameter is only the rounded image of a wider copy, unless the caller has changed it."""

    def visit(self, param, grad, state):
        master = state.get("master", self.read(param))
        master = np.where(master.astype(self.format) == param, master, self.read(param))
        state["master"] = self.read(self.update(master, self.read(grad), state))
        self.write(param, state["master"])


_c_fma = ctypes.CDLL(ctypes.util.find_library("m")).fma
_c_fma.restype, _c_fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3
_fma = np.vectorize(_c_fma, otypes=[np.float64])


class Fused:
    def mad(self, a, x, y):
        a, x, y = (np.asarray(each, np.float64) for each in (self.n(a), x, y))
        # A product of narrower numbers is exact in float64.
        return self.read(_fma(a, x, y) if self.working == np.float64 else a * x + y)


class Flushing:
    """Subnormals count as zero, in what is read and in what is stored."""

    def flushed(self, x):
        return np.where(abs(x) < finfo(self.format).smallest_normal, x * x.dtype.type(0), x)

    def read(self, array):
        return self.flushed(super().read(array))

    def write(self, param, values):
        super().write(param, self.read(values))

    def mad(self, a, x, y):
        return self.read(self.read(self.read(self.n(a)) * x) + y)


class CellByCell:
    """One cell at a time, last first, each with a state of its own."""

    state = None

    def visit(self, param, grad, state):
        for at in reversed(list(np.ndindex(param.shape))):
            param[at] = self.update(self.n(param[at]), self.n(grad[at]), state.setdefault(at, {}))
