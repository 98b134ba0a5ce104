"""Block-quantized state, as data. A block stores one scale, and each cell an index to a table."""

from dataclasses import dataclass, replace

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32, Format


@dataclass(frozen=True)
class Code:
    name: str
    block: int
    signed: tuple[float, ...]  # ascending; a cell holds one of these times its block's scale
    unsigned: tuple[float, ...]  # for a second state that is never negative
    fewest_cells: int = 4096
    takes_short_block: bool = False
    least_scale: float = 0.0
    small_format: Format | None = None  # of state that it does not take; None: the parameter's
    may_keep_sign: bool = False  # a small negative value need not become 0

    def takes(self, cells: int) -> bool:
        return cells >= self.fewest_cells and (self.takes_short_block or cells % self.block == 0)

    def scales(self, magnitudes: Array) -> Array:
        """For each of the flat cells, its block's largest magnitude."""
        largest = np.maximum.reduceat(magnitudes, np.arange(0, magnitudes.size, self.block))
        return np.maximum(largest, self.least_scale)[np.arange(magnitudes.size) // self.block]

    def nearest(self, scaled: Array, is_unsigned: bool) -> Array:
        """The entries of the table that are nearest to these. Ties go up."""
        table = np.array(self.unsigned if is_unsigned else self.signed)
        return table[np.searchsorted((table[:-1] + table[1:]) / 2, scaled, side="right")]


def _dynamic(decades: int, first_parts: int) -> list[float]:
    """Each decade is cut into twice as many parts as the one below, and gives their midpoints."""
    values = []
    for decade in range(decades):
        parts, size = first_parts << decade, 10.0 ** (decade + 1 - decades)
        values += [size * (0.1 + 0.9 * (part + 0.5) / parts) for part in range(parts)]
    return values


def _with_signs(positive: list[float]) -> list[float]:
    return [*(-each for each in reversed(positive)), 0.0, *positive]


def _e4m3() -> tuple[float, ...]:
    subnormal = [units * 2.0**-9 for units in range(1, 8)]
    normal = [units * 2.0**exponent for exponent in range(-9, 6) for units in range(8, 16)]
    return tuple(each / 448 for each in _with_signs([*subnormal, *normal[:-1]]))


_SIGNED, _UNSIGNED = (*_with_signs(_dynamic(7, 1)), 1.0), (0.0, *_dynamic(7, 2), 1.0)
_TORCHAO = Code("torchao-8bit", 256, _SIGNED, _UNSIGNED, least_scale=1e-12)
_ALL = (
    Code(
        "bitsandbytes-8bit",
        256,
        _SIGNED,
        _UNSIGNED,
        takes_short_block=True,
        small_format=FLOAT32,
        may_keep_sign=True,
    ),
    _TORCHAO,
    replace(
        _TORCHAO,
        name="torchao-4bit",
        block=128,
        signed=(*_with_signs(_dynamic(3, 1)), 1.0),
        unsigned=tuple(sixteenths / 16 for sixteenths in range(1, 17)),
    ),
    replace(_TORCHAO, name="torchao-fp8", signed=_e4m3(), unsigned=_e4m3()),
)
CODES = {each.name: each for each in _ALL}
