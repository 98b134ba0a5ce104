"""Arithmetic on one block of cells, in one format and under one profile."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from steplaw.fast.rounding import Operand, fma_float64, fma_narrow, narrow, narrowed
from steplaw.numbers.arrays import Array, Dtype, format_of
from steplaw.numbers.profiles import Profile

Operation: TypeAlias = Callable[..., Array]

_CACHE_LINE = 64
_REMEMBERED = 512  # shapes, or constants


class _Constants(dict[float, Array]):
    """Floats as arrays of one format. Converting one costs as much as a small operation."""

    def __init__(self, dtype: Dtype) -> None:
        self.dtype = dtype

    def __missing__(self, value: float) -> Array:
        if len(self) == _REMEMBERED:
            self.clear()
        constant = narrowed(value, self.dtype)
        if value:  # 0.0 and -0.0 would be one key
            self[value] = constant
        return constant


class Kernels:
    """Each operation is called as a ufunc is, writes to `out=` and returns it.

    An operand is a block or a Python float. `out` is one of the operands, or overlaps none.
    One thread uses an instance at a time, with NumPy's floating-point warnings off.
    """

    spare: list[Array]  # two blocks that a rule may use as it likes
    wide: list[Array]  # two float64 blocks, which last until the next operation

    def __init__(self, dtype: Dtype, profile: Profile) -> None:
        self.dtype = dtype
        self.profile = profile
        self._constants = self._factors = _Constants(dtype)
        self.add = self._operation(np.add)
        self.subtract = self._operation(np.subtract)
        self.multiply = self._operation(np.multiply)
        self.divide = self._operation(np.divide)
        self.sqrt = self._operation(np.sqrt)
        self._multiply_add: Operation = self._multiply_then_add
        if profile.multiply_add == "fused":
            self._multiply_add = self._operation(self._fma)
        elif profile.multiply_add == "float64":
            self._factors = _Constants(np.dtype(np.float64))
            self.multiply = self._multiply_in_float64
            self._multiply_add = self._multiply_add_in_float64
        self._scratch: list[Array] = []
        self._views: dict[tuple[int, ...], tuple[list[Array], Array, list[Array]]] = {}

    def fit(self, shape: tuple[int, ...]) -> None:
        """Gives the scratch blocks this shape."""
        if shape not in self._views:
            size = math.prod(shape)
            if not self._scratch or size > self._scratch[0].size:
                dtypes = [self.dtype] * 3 + [np.dtype(np.float64)] * 2
                self._scratch = [_aligned(size, dtype) for dtype in dtypes]
                self._views.clear()
            elif len(self._views) == _REMEMBERED:
                self._views.clear()
            blocks = [each[:size].reshape(shape) for each in self._scratch]
            self._views[shape] = blocks[:2], blocks[2], blocks[3:]
        self.spare, self._product, self.wide = self._views[shape]

    def multiply_add(self, a: Operand, x: Array, y: Array, out: Array) -> Array:
        """a*x + y."""
        if isinstance(a, float):
            if a == 1:
                return self.add(x, y, out=out)
            a = self._factors[a]
        return self._multiply_add(a, x, y, out=out)

    def accumulate(self, a: float, x: Array, b: Operand, y: Array) -> Array:
        """x = a*x + b*y, in place."""
        if self.profile.joined_product == "first":
            return self.multiply_add(a, x, self.multiply(b, y, out=self._product), out=x)
        return self.multiply_add(b, y, self.multiply(self._factors[a], x, out=x), out=x)

    def lerp(self, start: Array, end: Array, weight: float) -> Array:
        """Moves `start` toward `end` in place, measuring from whichever the result is nearer."""
        weight = float(self._constants[weight])
        distance = self.subtract(end, start, out=self._product)
        if abs(weight) < 0.5:
            return self.multiply_add(weight, distance, start, out=start)
        return self.multiply_add(weight - 1, distance, end, out=start)

    def narrow(self, wide: Array, out: Array) -> Array:
        """Rounds a float64 block once."""
        return narrow(wide, out)

    def _operation(self, operation: Operation) -> Operation:
        """The operation, with its floats narrowed and its subnormals flushed as need be."""
        flushes, constants = self.profile.flushes_subnormals, self._constants
        if self.dtype.itemsize > 2 and not flushes:
            return operation  # NumPy itself narrows a Python float to float32

        def adapted(*operands: Operand, out: Array) -> Array:
            arrays = [constants[x] if isinstance(x, float) else x for x in operands]
            if flushes:
                out[...] = self._flushed(operation(*map(self._flushed, arrays), out=out))
                return out
            return operation(*arrays, out=out)

        return adapted

    def _multiply_then_add(self, a: Array, x: Array, y: Array, out: Array) -> Array:
        product = self.multiply(a, x, out=self._product if out is y else out)
        return self.add(product, y, out=out)

    def _fma(self, a: Array, x: Array, y: Array, out: Array) -> Array:
        if self.dtype == np.float64:
            return fma_float64(a, x, y, out)
        return fma_narrow(a, x, y, out, *self.wide)

    def _multiply_in_float64(self, a: Operand, x: Operand, out: Array) -> Array:
        return self.narrow(np.multiply(a, x, out=self.wide[0], dtype=np.float64), out)

    def _multiply_add_in_float64(self, a: Array, x: Array, y: Array, out: Array) -> Array:
        product = np.multiply(a, x, out=self.wide[0], dtype=np.float64)
        return self.narrow(np.add(product, y, out=product), out)

    def _flushed(self, x: Array) -> Array:
        tiny = np.abs(x) < x.dtype.type(format_of(x.dtype).smallest_normal)
        return np.where(tiny, np.copysign(x.dtype.type(0), x), x) if tiny.any() else x


def _aligned(size: int, dtype: Dtype) -> Array:
    """An empty array that starts on a cache line, so that no vector store straddles two."""
    room = np.empty(size + _CACHE_LINE, dtype)
    start = -room.ctypes.data % _CACHE_LINE // dtype.itemsize
    return room[start : start + size]
