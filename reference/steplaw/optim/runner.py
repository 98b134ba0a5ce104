"""Runs any rule on the soft-float."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import EllipsisType
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options
from steplaw.interface.slots import Slot
from steplaw.numbers.arithmetic import Arithmetic
from steplaw.numbers.arrays import Array, Dtype, format_of
from steplaw.numbers.rounded import Float, RoundedArithmetic
from steplaw.numbers.tensors import TensorArithmetic, WholeTensor
from steplaw.numbers.totals import with_totals
from steplaw.rules.options import lift
from steplaw.rules.rule import Rule
from steplaw.rules.step import Stepped

X = TypeVar("X", Float, WholeTensor)
Call: TypeAlias = Callable[[Arithmetic[X]], Stepped[X]]  # the rule's step, with all but `ar` given


def read(ar: RoundedArithmetic, array: Array) -> list[Float]:
    """The cells in row-major order. Cells with the same bits are one object."""
    with np.errstate(invalid="ignore"):  # widening a signalling NaN is no fault
        words = array.astype(np.float64).reshape(-1).view(np.uint64).tolist()
    cell = cache(lambda word: ar.cell(*struct.unpack("d", struct.pack("Q", word))))
    return list(map(cell, words))


def packed(cells: Float | WholeTensor | Sequence[Float | WholeTensor], dtype: Dtype) -> Array:
    floats = cells.cells if isinstance(cells, WholeTensor) else np.asarray(cells, object)
    with np.errstate(all="ignore"):
        values = np.frompyfunc(lambda cell: cell.value, 1, 1)(floats)
        return np.asarray(values, np.float64).astype(dtype)


@dataclass(frozen=True)
class Piece:
    """A parameter, or one row of it, with its gradients."""

    slot: Slot
    at: EllipsisType | tuple[int, EllipsisType]  # the index of its cells
    grads: list[Array]
    t: int
    grad_scale: float | None = None


class Runner(Optimizer):
    def _run_in_one_format(self, pieces: list[Piece], options: Options) -> dict[str, Array]:
        """Each piece sees what the last has written. Gives the new reduced state."""
        rule, slot = self.definition, pieces[0].slot
        ar, values = (
            RoundedArithmetic(format_of(slot.dtype), self._profile),
            rule.values_of(options),
        )
        if rule.takes_sparse:  # rows need a table to go into
            for name in self.cell_state:
                slot.state.setdefault(name, np.zeros(slot.shape, slot.dtype))
        if rule.uses.shapes:
            return self._run_calls(_OnTensors(rule, ar, values), pieces, options)
        return self._run_calls(_OnCells(rule, ar, values), pieces, options)

    def _run_calls(
        self, calls: "_Calls[X]", pieces: list[Piece], options: Options
    ) -> dict[str, Array]:
        takes_totals = self.definition.uses.totals
        begun = [call for piece in pieces for call in calls.of(piece)] if takes_totals else []
        knowing_totals = with_totals(calls.ar, begun)
        reduced: dict[str, Array] = {}
        for piece in pieces:
            listed = list(calls.of(piece))
            results = {call: call(knowing_totals()) for call in dict.fromkeys(listed)}
            reduced |= self._write(piece, [results[call] for call in listed], options)
        for piece in pieces:
            piece.slot.state |= {name: each.copy() for name, each in reduced.items()}
        return reduced

    def _write(self, piece: Piece, stepped: list[Stepped[X]], options: Options) -> dict[str, Array]:
        slot = piece.slot
        shape = slot.array[piece.at].shape

        def gathered(results: list[X]) -> Array:
            if isinstance(results[0], WholeTensor):
                return np.broadcast_to(packed(results[0], slot.dtype), shape)
            return packed(results, slot.dtype).reshape(shape)

        if not stepped:
            return {}
        if slot.array.size and piece.grads[0].size:
            slot.array[piece.at] = gathered([each.param for each in stepped])
            for name in (each for each in stepped[0].state if each in self.cell_state):
                table = slot.state.setdefault(name, np.zeros(slot.shape, slot.dtype))
                table[piece.at] = gathered([each.state[name] for each in stepped])
            if (writes := self.definition.writes_gradients) and writes(options):
                piece.grads[0][...] = gathered([x.grad for x in stepped if x.grad is not None])
        reduced = {n: x for n, x in stepped[0].state.items() if n in self.tensor_state}
        return {name: packed(x, slot.dtype) for name, x in reduced.items()}


class _Calls(Generic[X]):
    """Makes the calls of a rule's step that a piece takes."""

    def __init__(self, rule: Rule, ar: Arithmetic[X], values: Options) -> None:
        self.rule, self.options = rule, lift(rule.options_type, values, ar.scalar)
        self.ar: Arithmetic[X] = ar

    def of(self, piece: Piece) -> Iterator[Call[X]]:
        raise NotImplementedError

    def _arrays(self, piece: Piece) -> list[Array]:
        """The parameter, the gradients, and then the state."""
        arrays = [piece.slot.array[piece.at], *piece.grads]
        for name, state in piece.slot.state.items():
            arrays.append(state if name in self.rule.small_state else state[piece.at])
        return arrays

    def _call(self, piece: Piece, inputs: Sequence[X]) -> Call[X]:
        given = 1 + len(piece.grads)
        p, g, *second_gradient = inputs[:given]
        state = dict(zip(piece.slot.state, inputs[given:], strict=True))
        return lambda ar: self.rule.step(ar, self.options, p, g, state, piece.t, *second_gradient)


class _OnCells(_Calls[Float]):
    def __init__(self, rule: Rule, ar: RoundedArithmetic, values: Options) -> None:
        super().__init__(rule, ar, values)
        self._read = partial(read, ar)

    def of(self, piece: Piece) -> Iterator[Call[Float]]:
        """One for each cell. Cells with the same inputs share theirs: the soft-float is slow."""
        arrays = self._arrays(piece)
        # An empty tensor has a total too, which one cell of zeros stands in for.
        size = arrays[0].size or int(self.rule.uses.totals)
        columns = [self._read(each) or [self.ar.zero] for each in arrays]
        known: dict[tuple[int, ...], Call[Float]] = {}
        for inputs in zip(*(c if len(c) == size else c * size for c in columns), strict=True):
            key = tuple(map(id, inputs))
            if key not in known:
                known[key] = self._call(piece, inputs)
            yield known[key]


class _OnTensors(_Calls[WholeTensor]):
    def __init__(self, rule: Rule, ar: RoundedArithmetic, values: Options) -> None:
        self._read, self._tensors = partial(read, ar), TensorArithmetic(ar)
        super().__init__(rule, self._tensors, values)

    def of(self, piece: Piece) -> Iterator[Call[WholeTensor]]:
        arrays = self._arrays(piece)
        if arrays[0].size:
            cells = (np.array(self._read(x), object).reshape(x.shape) for x in arrays)
            yield self._call(piece, [WholeTensor(self._tensors, each) for each in cells])
