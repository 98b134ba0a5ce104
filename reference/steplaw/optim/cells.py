"""Runs a rule over a tensor, one soft-float cell at a time."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from steplaw.interface.optimizer import Optimizer, Options, Slot
from steplaw.interface.tensors import FORMAT_OF, Array
from steplaw.numbers.profiles import Profile
from steplaw.numbers.rounded import Float, RoundedArithmetic
from steplaw.rules.common import State, Stepped, lift


def arithmetic_for(array: Array, profile: Profile) -> RoundedArithmetic:
    return RoundedArithmetic(FORMAT_OF[array.dtype], profile)


def read(ar: RoundedArithmetic, array: Array) -> list[Float]:
    """The cells in row-major order."""
    with np.errstate(invalid="ignore"):  # widening a signalling NaN is no fault
        return [ar.cell(value) for value in array.astype(np.float64).reshape(-1).tolist()]


def packed(cells: list[Float], like: Array) -> Array:
    return np.array([cell.value for cell in cells]).astype(like.dtype).reshape(like.shape)


def step_cells(
    ar: RoundedArithmetic,
    param: Array,
    state: dict[str, Array],
    names: tuple[str, ...],
    step: Callable[[int, Float, State[Float]], Stepped[Float]],
) -> list[Stepped[Float]]:
    """Stores `step(cell number, p, its state)` into `param` and into the named state."""
    before = {name: read(ar, state[name]) for name in names if name in state}
    stepped = [
        step(cell, p, {name: values[cell] for name, values in before.items()})
        for cell, p in enumerate(read(ar, param))
    ]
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
        g, step = read(ar, grad), type(self)._rule_step
        return step_cells(
            ar,
            slot.array,
            slot.state,
            self.cell_state,
            lambda cell, p, state: step(ar, o, p, g[cell], state, slot.steps),
        )
