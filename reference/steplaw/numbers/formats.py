"""Binary floating-point formats, as data."""

import math
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Format:
    """An IEEE 754 style format no wider than float64, so a Python float holds any of its values."""

    name: str
    precision: int  # significant bits, the hidden one included
    exponent_bits: int

    @cached_property
    def max_exponent(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @cached_property
    def min_exponent(self) -> int:
        return 1 - self.max_exponent

    @cached_property
    def largest(self) -> float:
        return math.ldexp(2 - 2 * self.unit_roundoff, self.max_exponent)

    @cached_property
    def smallest_normal(self) -> float:
        return math.ldexp(1, self.min_exponent)

    @cached_property
    def smallest_subnormal(self) -> float:
        return math.ldexp(1, self.min_exponent - self.precision + 1)

    @cached_property
    def unit_roundoff(self) -> float:
        """The largest relative error of one rounding in the normal range."""
        return math.ldexp(1, -self.precision)

    @property
    def is_half(self) -> bool:
        return self.precision < FLOAT32.precision

    def holds(self, other: "Format") -> bool:
        """Whether it has every value of the other."""
        return self.precision >= other.precision and self.exponent_bits >= other.exponent_bits


FLOAT16 = Format("float16", precision=11, exponent_bits=5)
BFLOAT16 = Format("bfloat16", precision=8, exponent_bits=8)
FLOAT32 = Format("float32", precision=24, exponent_bits=8)
FLOAT64 = Format("float64", precision=53, exponent_bits=11)

FORMATS = {each.name: each for each in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}


def narrowest(*formats: Format) -> Format:
    """The values that they all have. For float16 and bfloat16, that is neither."""
    precision = min(each.precision for each in formats)
    common = Format("common", precision, min(each.exponent_bits for each in formats))
    return next((each for each in formats if common.holds(each)), common)


def widest(*formats: Format) -> Format:
    return next(wide for wide in FORMATS.values() if all(map(wide.holds, formats)))
