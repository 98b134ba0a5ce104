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


FLOAT16 = Format("float16", precision=11, exponent_bits=5)
BFLOAT16 = Format("bfloat16", precision=8, exponent_bits=8)
FLOAT32 = Format("float32", precision=24, exponent_bits=8)
FLOAT64 = Format("float64", precision=53, exponent_bits=11)

FORMATS = {each.name: each for each in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
