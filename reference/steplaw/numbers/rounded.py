"""The arithmetic of one format under one profile, on the soft-float."""

import math
from collections.abc import Callable, Iterable
from enum import IntEnum

from steplaw.numbers import softfloat
from steplaw.numbers.arithmetic import Arithmetic, Opaque, with_plain_numbers
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format, widest
from steplaw.numbers.profiles import PLAIN, Profile


class Role(IntEnum):
    """An operation is carried out in the format of the highest role among its operands."""

    SCALAR = 0
    CELL = 1
    WIDE = 2


@with_plain_numbers
class Float(Opaque):
    __slots__ = ("ar", "role", "value")

    def __init__(self, ar: "RoundedArithmetic", role: Role, value: float) -> None:
        self.ar = ar
        self.role = role
        self.value = value

    def __add__(self, other: "Float") -> "Float":
        return self.ar.apply(softfloat.add, self, other)

    def __sub__(self, other: "Float") -> "Float":
        return self.ar.apply(softfloat.subtract, self, other)

    def __mul__(self, other: "Float") -> "Float":
        return self.ar.multiply(self, other)

    def __truediv__(self, other: "Float") -> "Float":
        return self.ar.apply(softfloat.divide, self, other)

    def __neg__(self) -> "Float":
        return Float(self.ar, self.role, -self.value)

    def __repr__(self) -> str:
        return f"Float({self.value!r})"


class RoundedArithmetic(Arithmetic[Float]):
    def __init__(self, fmt: Format, profile: Profile = PLAIN) -> None:
        self.profile = profile
        self._formats = {
            Role.SCALAR: fmt if profile.narrows_options_first else FLOAT64,
            Role.CELL: fmt,
            Role.WIDE: FLOAT64 if profile.widens else fmt,
        }

    def cell(self, value: float) -> Float:
        return self._cast(Role.CELL, value)

    def scalar(self, value: float) -> Float:
        return self._cast(Role.SCALAR, value)

    def wide(self, x: Float) -> Float:
        return self._cast(Role.WIDE, x.value)

    def narrow(self, x: Float) -> Float:
        return self.cell(x.value)

    def in_format(self, fmt: Format | None) -> "RoundedArithmetic":
        own = self._formats[Role.CELL]
        other = RoundedArithmetic(fmt or own, self.profile)
        other._formats[Role.WIDE] = widest(FLOAT32, own)
        return other

    @property
    def of_sums(self) -> "RoundedArithmetic":
        is_half = self._formats[Role.CELL].is_half
        return RoundedArithmetic(FLOAT32, self.profile) if is_half else self

    def sum(self, terms: Iterable[Float]) -> Float:
        terms = list(terms)
        role = max([Role.CELL, *(x.role for x in terms)])
        if not self._formats[role].is_half:
            return super().sum(terms)
        wide = self.of_sums
        return self._cast(role, wide.sum(wide.cell(x.value) for x in terms).value)

    def converted(self, x: Float) -> Float:
        return self.scalar(x.value) if x.role is Role.SCALAR else self.cell(x.value)

    def option(self, x: Float) -> Float:
        return self.scalar(x.value)

    def apply(self, operation: Callable[..., float], *operands: Float) -> Float:
        role = max(x.role for x in operands)
        fmt = self._formats[role]
        values = (x.value if x.role is role else softfloat.cast(fmt, x.value) for x in operands)
        result = operation(fmt, *(self._flushed(fmt, value) for value in values))
        return Float(self, role, self._flushed(fmt, result))

    def multiply(self, x: Float, y: Float) -> Float:
        if self.profile.multiply_add == "float64" and max(x.role, y.role) is Role.CELL:
            return self.cell(softfloat.multiply(FLOAT64, x.value, y.value))
        return self.apply(softfloat.multiply, x, y)

    def multiply_add(self, a: Float, x: Float, y: Float) -> Float:
        match self.profile.multiply_add:
            case "separate":
                return a * x + y
            case "fused":
                return self.apply(softfloat.fma, a, x, y)
            case "float64":
                product = softfloat.multiply(FLOAT64, a.value, x.value)
                return self.cell(softfloat.add(FLOAT64, product, y.value))

    def add_products(self, a: Float, x: Float, b: Float, y: Float) -> Float:
        if self.profile.joined_product == "first":
            return self.multiply_add(a, x, b * y)
        return self.multiply_add(b, y, a * x)

    def lerp(self, start: Float, end: Float, weight: Float) -> Float:
        """From the nearer end, as PyTorch does, so that weights of 0 and 1 are exact."""
        weight = self.narrow(weight)
        if abs(weight.value) < 0.5:
            return self.multiply_add(weight, end - start, start)
        return self.multiply_add(weight - self.one, end - start, end)

    def sqrt(self, x: Float) -> Float:
        return self.apply(softfloat.sqrt, x)

    def inverse_cbrt(self, x: Float) -> Float:
        return self.apply(softfloat.inverse_cbrt, x)

    def power(self, base: Float, exponent: int) -> Float:
        try:
            return self._cast(base.role, math.pow(base.value, exponent))
        except OverflowError:
            return self._cast(base.role, math.pow(math.copysign(math.inf, base.value), exponent))

    def real_power(self, base: float, exponent: Float) -> Float:
        return self._cast(exponent.role, math.pow(base, exponent.value))

    def maximum(self, x: Float, y: Float) -> Float:
        return x if math.isnan(x.value) or x.value > y.value else y

    def absolute(self, x: Float) -> Float:
        return Float(self, x.role, abs(x.value))

    def select(self, test: Float, if_positive: Float, otherwise: Float) -> Float:
        chosen = test if math.isnan(test.value) else if_positive if test.value > 0 else otherwise
        return self._cast(max(test.role, if_positive.role, otherwise.role), chosen.value)

    def _cast(self, role: Role, value: float) -> Float:
        return Float(self, role, softfloat.cast(self._formats[role], float(value)))

    def _flushed(self, fmt: Format, value: float) -> float:
        if self.profile.flushes_subnormals and abs(value) < fmt.smallest_normal:
            return math.copysign(0.0, value)
        return value
