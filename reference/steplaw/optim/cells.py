"""Runs a rule over a tensor, one soft-float cell at a time."""

import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options, Slot
from steplaw.interface.tensors import Array, format_of
from steplaw.numbers.profiles import Profile
from steplaw.numbers.rounded import Float, RoundedArithmetic
from steplaw.rules.common import Stepped, lift


def arithmetic_for(array: Array, profile: Profile) -> RoundedArithmetic:
    return RoundedArithmetic(format_of(array.dtype), profile)


def read(ar: RoundedArithmetic, array: Array) -> list[Float]:
    """The cells in row-major order. Cells with the same bits are one object."""
    with np.errstate(invalid="ignore"):  # widening a signalling NaN is no fault
        words = array.astype(np.float64).reshape(-1).view(np.uint64).tolist()
    cell = cache(lambda word: ar.cell(*struct.unpack("d", struct.pack("Q", word))))
    return list(map(cell, words))


def packed(cells: list[Float], like: Array) -> Array:
    return np.array([cell.value for cell in cells]).astype(like.dtype).reshape(like.shape)


def step_cells(
    ar: RoundedArithmetic,
    step: Callable[..., Stepped[Float]],
    param: Array,
    grads: list[Array],
    state: dict[str, Array],
    names: tuple[str, ...],
) -> list[Stepped[Float]]:
    """Stores `step(p, *its gradients, its state)` into `param` and into the named state."""
    present = [name for name in names if name in state]
    columns = [read(ar, array) for array in (param, *grads, *(state[name] for name in present))]
    known: dict[tuple[int, ...], Stepped[Float]] = {}  # a rule is pure, and the soft-float slow
    stepped = []
    for cell in zip(*columns, strict=True):
        key, split = tuple(map(id, cell)), 1 + len(grads)
        if key not in known:
            known[key] = step(*cell[:split], dict(zip(present, cell[split:], strict=True)))
        stepped.append(known[key])
    param[...] = packed([each.param for each in stepped], param)
    for name in stepped[0].state if stepped else ():
        state[name] = packed([each.state[name] for each in stepped], param)
    return stepped


class Cellwise(Optimizer):
    """An optimizer whose rule treats every cell alone."""

    _options_type: ClassVar[type[Any]]
    _rule_step: ClassVar[Callable[..., Stepped[Any]]]

    def _rule_options(self, options: Options) -> Options:
        return options

    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        self._step_slot(slot, grad, options)

    def _step_slot(self, slot: Slot, grad: Array, options: Options) -> list[Stepped[Float]]:
        ar = arithmetic_for(slot.array, self._profile)
        o = lift(self._options_type, self._rule_options(options), ar.scalar)
        step = partial(type(self)._rule_step, ar, o, t=slot.steps)
        return step_cells(ar, step, slot.array, [grad], slot.state, self.cell_state)
