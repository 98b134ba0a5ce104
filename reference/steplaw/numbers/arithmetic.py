"""What a rule may ask of its numbers.

A rule uses operators and one `Arithmetic`. It never compares numbers or branches on them, so the
same code runs on floats, rationals, symbols and error bounds.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, NoReturn, Protocol, Self, TypeVar


class Number(Protocol):
    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


N = TypeVar("N", bound=Number)


class Opaque:
    """Base of our number types. mypy accepts `x == y` and `if x` on anything; these refuse them."""

    __slots__ = ()

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a rule must not compare its numbers")

    def __bool__(self) -> NoReturn:
        raise TypeError("a rule must not branch on its numbers")


class Arithmetic(ABC, Generic[N]):
    """The defaults give each operation its meaning over the reals; a subclass adds rounding."""

    @abstractmethod
    def scalar(self, value: float) -> N:
        """An option or a constant, as opposed to a cell of a tensor."""

    @abstractmethod
    def sqrt(self, x: N) -> N: ...

    @abstractmethod
    def inverse_cbrt(self, x: N) -> N: ...

    @abstractmethod
    def power(self, base: N, exponent: int) -> N: ...

    @abstractmethod
    def maximum(self, x: N, y: N) -> N: ...

    @property
    def zero(self) -> N:
        return self.narrow(self.scalar(0))

    @property
    def one(self) -> N:
        return self.scalar(1)

    def wide(self, x: N) -> N:
        """x as a wide intermediate: whatever it meets is computed in the wide format too."""
        return x

    def narrow(self, x: N) -> N:
        """x in the format of the cells."""
        return x

    def multiply_add(self, a: N, x: N, y: N) -> N:
        return a * x + y

    def add_products(self, a: N, x: N, b: N, y: N) -> N:
        return a * x + b * y

    def lerp(self, start: N, end: N, weight: N) -> N:
        return (self.one - weight) * start + weight * end

    def sum(self, terms: Iterable[N]) -> N:
        """Left to right, from zero."""
        total = self.zero
        for term in terms:
            total = total + term
        return total
