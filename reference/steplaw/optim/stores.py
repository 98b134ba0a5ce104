"""Carries a parameter and its state into the format of the arithmetic, and stores them again."""

import numpy as np

from steplaw.interface.slots import Slot
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array, dtype_of, format_of
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format, widest
from steplaw.numbers.precision import COMPENSATED, MASTER, NEAREST, STOCHASTIC, Precision
from steplaw.rules.rule import Rule

MASTER_COPY, COMPENSATION = "master", "compensation"  # names in a parameter's state
HIDDEN = {MASTER: MASTER_COPY, COMPENSATED: COMPENSATION}


class Store:
    """For one parameter."""

    def __init__(self, rule: Rule, precision: Precision, slot: Slot) -> None:
        self._rule, self._precision, self._slot = rule, precision, slot
        self._fmt = format_of(slot.array.dtype)
        self._update = precision.update_for(self._fmt)

    @property
    def working_format(self) -> Format:
        formats = [self._fmt, self._precision.arithmetic, self._precision.grad]
        formats.append(self._precision.state_format(self._fmt, self._slot.array.size))
        if self._update not in (None, NEAREST):
            formats.append(FLOAT32 if self._fmt.is_half else FLOAT64)
        return widest(*filter(None, formats))

    def format_of_state(self, name: str) -> Format:
        hidden = {MASTER_COPY: FLOAT32, COMPENSATION: self._fmt}
        cells = self._slot.array.size if self._rule.state.get(name) == "like_param" else 0
        return hidden.get(name) or self._precision.state_format(self._fmt, cells) or self._fmt

    def widened(self) -> Slot:
        state = {name: cast(each, self.working_format) for name, each in self._slot.state.items()}
        param = state.pop(MASTER_COPY, cast(self._slot.array, self.working_format))
        if COMPENSATION in state:
            param += state.pop(COMPENSATION)
        return Slot(param, param, state, self._slot.steps)

    def store(self, wide: Slot, generator: np.random.Generator) -> None:
        slot, values = self._slot, cast(wide.array, FLOAT64)
        slot.state = {name: self.stored_state(name, each) for name, each in wide.state.items()}
        if self._update == STOCHASTIC:
            noise = generator.random(values.shape)
            # The sum is itself rounded, and could reach the number after a whole one.
            values = grid.rounded(
                values, self._fmt, lambda units: np.minimum(np.floor(units + noise), np.ceil(units))
            )
        elif self._update == MASTER:
            values = slot.state[MASTER_COPY] = cast(values, FLOAT32)
        slot.array[...] = cast(values, self._fmt)
        if self._update == COMPENSATED:
            lost = values - cast(slot.array, FLOAT64)
            slot.state[COMPENSATION] = cast(np.where(np.isfinite(lost), lost, 0), self._fmt)

    def stored_state(self, name: str, values: Array) -> Array:
        """Quantized state is kept as what it decodes to."""
        code = self._precision.code
        if code and code.takes(values.size) and self._rule.state[name] == "like_param":
            cells = cast(values, FLOAT32).reshape(-1)
            scales = code.scales(abs(cells))
            is_unsigned = name in self._rule.uses.unsigned_state
            entries = code.nearest(np.nan_to_num(cells / scales), is_unsigned)
            values = (entries * scales).reshape(values.shape)
        return cast(values, self.format_of_state(name))


def cast(values: Array, fmt: Format) -> Array:
    """With one rounding, where a direct cast to bfloat16 would pass through float32."""
    return np.array(grid.rounded(np.asarray(values, np.float64), fmt)).astype(dtype_of(fmt))
