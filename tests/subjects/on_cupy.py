"""Subjects on a stand-in for the few calls of CuPy that steplaw makes. Only workers load this."""

import sys
from types import SimpleNamespace

import numpy as np

from tests.subjects.functions import overruns_state, sgd

__all__ = ["overruns_state", "poisons", "sgd"]


class Memory:
    def __init__(self, content, offset=0):
        self.content, self.offset = content, offset

    def __add__(self, offset):
        return Memory(self.content, offset)


class Array(np.ndarray):
    def __new__(cls, shape, dtype, memory, strides):
        return super().__new__(cls, shape, dtype, memory.content, memory.offset, strides)

    data = property(Memory)

    def set(self, content):
        self[...] = content

    def get(self):
        return np.array(self)


class Device:
    is_poisoned = False

    def __init__(self, number):
        if number:
            raise RuntimeError("invalid device ordinal")

    def use(self):
        pass

    def synchronize(self):
        if self.is_poisoned:
            raise RuntimeError("an illegal memory access was encountered")


sys.modules["cupy"] = SimpleNamespace(
    ndarray=Array,
    empty=lambda size, dtype: np.empty(size, dtype).view(Array),
    cuda=SimpleNamespace(Device=Device),
)


def poisons(p, g, lr):
    """As on a GPU, the error shows only later, and then for good."""
    assert isinstance(p, Array)
    Device.is_poisoned |= min(p.strides) < 0
    p -= lr * g
