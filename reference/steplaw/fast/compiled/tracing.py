"""Runs a step on symbols in place of blocks, and records what it does to one cell."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steplaw.fast.kernels import Kernels
from steplaw.numbers.arrays import Array, Dtype, format_of
from steplaw.numbers.formats import FLOAT64
from steplaw.numbers.profiles import Profile

# An operation, the name of its result's format, and its operands as positions in the list of nodes.
# The operand of "array" or "number" is instead a position among those arguments of the loop.
Node: TypeAlias = tuple[str, str, tuple[int, ...]]


class Program(NamedTuple):
    """It holds no number, so every step of a schedule has the same program."""

    fmt: str
    arrays: int
    nodes: tuple[Node, ...]
    stores: tuple[tuple[int, int], ...]  # an array, and the node whose value it gets


class _Record:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.numbers: list[float] = []

    def add(self, operation: str, fmt: str, *operands: int) -> int:
        self.nodes.append((operation, fmt, operands))
        return len(self.nodes) - 1

    def read(self, operand: Any, fmt: str) -> int:
        """The node of a symbol or a number, in that format."""
        if not isinstance(operand, _Symbol):
            self.numbers.append(float(operand))
            return self.add("number", fmt, len(self.numbers) - 1)
        assert operand.node is not None, "the step reads scratch that it has not written"
        return operand.node if operand.fmt == fmt else self.add("convert", fmt, operand.node)


class _Symbol:
    """Stands for a block. NumPy hands it the calls in which it takes part."""

    def __init__(self, record: _Record, fmt: str, node: int | None = None) -> None:
        self.record, self.fmt, self.node = record, fmt, node

    def becomes(self, operation: str, *operands: object) -> object:
        record, fmt = self.record, self.fmt
        self.node = record.add(operation, fmt, *[record.read(each, fmt) for each in operands])
        return self

    def like(self) -> "_Symbol":
        return _Symbol(self.record, self.fmt)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: tuple["_Symbol"], dtype: Any = None
    ) -> object:
        assert method == "__call__" and (dtype is None or np.dtype(dtype).name == out[0].fmt)
        return out[0].becomes(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> Any:
        if function is np.empty_like:
            return self.like()
        if function is np.copyto:
            target, source = operands
            values = [self.record.read(each, target.fmt) for each in (source, target)]
            target.node = self.record.add("choose", target.fmt, keywords["where"].node, *values)
            return None
        return NotImplemented

    def __setitem__(self, everywhere: object, source: object) -> None:
        assert everywhere is ...
        self.node = self.record.read(source, self.fmt)

    def __ne__(self, other: object) -> Any:
        return self.like().becomes("not_equal", self, other)

    def __le__(self, other: np.float64) -> object:
        """In float64, as NumPy compares with such a scalar."""
        return _Symbol(self.record, FLOAT64.name).becomes("less_equal", self, other)


class Tracer(Kernels):
    """What a profile fuses or flushes is still decided by `Kernels`."""

    def __init__(self, dtype: Dtype, profile: Profile) -> None:
        super().__init__(dtype, profile)
        self._fmt = format_of(dtype).name

    @np.errstate(all="ignore")
    def trace(
        self, step: Callable[..., object], grads: int, state: Iterable[str]
    ) -> tuple[Program, list[float]]:
        """Its arrays are the parameter, the gradients and the state, in that order."""
        record, fmt, names = _Record(), self._fmt, list(state)
        scratch: list[Any] = [_Symbol(record, each) for each in [fmt] * 3 + [FLOAT64.name] * 2]
        self.spare, self._product, self.wide = scratch[:2], scratch[2], scratch[3:]
        count = 1 + grads + len(names)
        arrays = [_Symbol(record, fmt, record.add("array", fmt, n)) for n in range(count)]
        step(self, *arrays[: 1 + grads], **dict(zip(names, arrays[1 + grads :], strict=True)))
        ends = enumerate([record.read(each, fmt) for each in arrays])
        stores = tuple((array, node) for array, node in ends if node != array)
        return Program(fmt, count, tuple(record.nodes), stores), record.numbers

    def narrow(self, wide: Array, out: Array) -> Array:
        out[...] = wide
        return out

    def _fma(self, a: Array, x: Array, y: Array, out: Any) -> Any:
        return out.becomes("fma", a, x, y)

    def _flushed(self, x: Any) -> Any:
        return x.like().becomes("flush", x) if isinstance(x, _Symbol) else super()._flushed(x)
