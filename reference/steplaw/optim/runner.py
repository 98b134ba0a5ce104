"""Runs any rule on the soft-float."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options, Slot
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.rounded import Float, RoundedArithmetic
from steplaw.numbers.tensors import Tensor, TensorArithmetic
from steplaw.numbers.totals import with_totals
from steplaw.rules.options import lift
from steplaw.rules.rule import Stepped
from steplaw.rules.trial import needs_of


def read(ar: RoundedArithmetic, array: Array) -> list[Float]:
    """The cells in row-major order. Cells with the same bits are one object."""
    with np.errstate(invalid="ignore"):  # widening a signalling NaN is no fault
        words = array.astype(np.float64).reshape(-1).view(np.uint64).tolist()
    cell = cache(lambda word: ar.cell(*struct.unpack("d", struct.pack("Q", word))))
    return list(map(cell, words))


def packed(cells: Any, dtype: np.dtype[Any]) -> Array:
    """A `Float`, or a list or an array of them."""
    with np.errstate(all="ignore"):
        values = np.frompyfunc(lambda cell: cell.value, 1, 1)(np.asarray(cells, object))
        return np.asarray(values, np.float64).astype(dtype)


@dataclass(frozen=True)
class Part:
    """A parameter, or one row of it, with its gradients."""

    slot: Slot
    at: Any  # the index of its cells
    grads: list[Array]
    t: int
    grad_scale: float | None = None


class Runner(Optimizer):
    def _run_in_one_format(self, parts: list[Part], options: Options) -> dict[str, Array]:
        """Each part sees what the last has written. Gives the new reduced state."""
        rule, dtype = self.definition, parts[0].slot.array.dtype
        cells = RoundedArithmetic(format_of(dtype), self._profile)
        ar: Any = TensorArithmetic(cells) if needs_of(rule).shapes else cells
        o = lift(rule.options_type, rule.values_of(options), ar.scalar)
        for name in self.cell_state if rule.takes_sparse else ():  # rows need a table to go into
            parts[0].slot.state.setdefault(name, np.zeros(parts[0].slot.array.shape, dtype))
        pieces = partial(self._pieces, ar, cells, o)
        begun = [each for part in parts for each in pieces(part)] if needs_of(rule).totals else []
        knowing = with_totals(ar, begun)
        reduced: dict[str, Array] = {}
        for part in parts:
            step = cache(lambda piece: piece(knowing()))  # a rule is pure, and the soft-float slow
            reduced |= self._write(part, list(map(step, pieces(part))), options)
        for part in parts:
            part.slot.state |= {name: each.copy() for name, each in reduced.items()}
        return reduced

    def _pieces(
        self, ar: Any, cells: RoundedArithmetic, o: Any, part: Part
    ) -> Iterator[Callable[[Any], Stepped[Any]]]:
        """The whole part if the rule needs its shape, or else each cell. Equal cells are one."""
        state, step = part.slot.state, self.definition.step
        arrays = {n: x[part.at] if n in self.cell_state else x for n, x in state.items()}

        @cache
        def piece(key: tuple[int, ...]) -> Callable[[Any], Stepped[Any]]:
            (p, g, *second), known = inputs[: len(given)], inputs[len(given) :]
            before = dict(zip(arrays, known, strict=True))
            return lambda ar: step(ar, o, p, g, before, part.t, *second)

        given = [part.slot.array[part.at], *part.grads]
        every = [*given, *arrays.values()]
        if isinstance(ar, TensorArithmetic):
            inputs: Any = [
                Tensor(ar, np.reshape(np.array(read(cells, x), object), x.shape)) for x in every
            ]
            yield from [piece(())] if given[0].size else ()
            return
        # An empty tensor has a total too, which one cell of zeros stands in for.
        size = given[0].size or int(needs_of(self.definition).totals)
        columns = [read(cells, x) or [cells.zero] for x in every]
        for inputs in zip(*(c if len(c) == size else c * size for c in columns), strict=True):
            yield piece(tuple(map(id, inputs)))

    def _write(self, part: Part, stepped: list[Stepped[Any]], options: Options) -> dict[str, Array]:
        slot, dtype = part.slot, part.slot.array.dtype
        shape = slot.array[part.at].shape

        def gathered(results: list[Any]) -> Array:
            if isinstance(results[0], Tensor):
                return np.broadcast_to(packed(results[0].cells, dtype), shape)
            return packed(results, dtype).reshape(shape)

        if not stepped:
            return {}
        if slot.array.size and part.grads[0].size:
            slot.array[part.at] = gathered([each.param for each in stepped])
            for name in (each for each in stepped[0].state if each in self.cell_state):
                table = slot.state.setdefault(name, np.zeros(slot.array.shape, dtype))
                table[part.at] = gathered([each.state[name] for each in stepped])
            if (writes := self.definition.writes_gradients) and writes(options):
                part.grads[0][...] = gathered([each.grad for each in stepped])
        reduced = {n: x for n, x in stepped[0].state.items() if n in self.tensor_state}
        return {name: packed(getattr(x, "cells", x), dtype) for name, x in reduced.items()}
