"""What a rule may ask of its numbers.

A rule uses operators and one `Arithmetic`. It never compares numbers or branches on them, so the
same code runs on floats, rationals, symbols and error bounds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from math import inf, prod
from typing import Any, Generic, NoReturn, Protocol, Self, TypeVar

from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import Format


class Number(Protocol):
    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


N = TypeVar("N", bound=Number)
T = TypeVar("T")


class Opaque:
    """Base of our number types. mypy accepts `x == y` and `if x` on anything; these refuse them."""

    __slots__ = ()

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a rule must not compare its numbers; use ar.select or ar.maximum")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__

    def __bool__(self) -> NoReturn:
        raise TypeError("a rule must not branch on its numbers; use ar.select")


def with_plain_numbers(cls: type[T]) -> type[T]:
    """Lets a rule write `1 - beta` and `g ** 2`. An instance has its arithmetic as `ar`."""

    def extend(name: str) -> None:
        operation = getattr(cls, f"__{name}__")

        def forward(x: Any, y: Any) -> Any:
            return operation(x, x.ar.scalar(y) if isinstance(y, int | float) else y)

        def reflected(x: Any, y: Any) -> Any:
            return operation(x.ar.scalar(y), x) if isinstance(y, int | float) else NotImplemented

        setattr(cls, f"__{name}__", forward)
        setattr(cls, f"__r{name}__", reflected)

    for name in ("add", "sub", "mul", "truediv"):
        extend(name)
    setattr(cls, "__pow__", _small_power)  # noqa: B010
    return cls


def _small_power(x: Any, exponent: object) -> Any:
    if exponent not in (2, 3):
        raise TypeError("only x ** 2 and x ** 3 are products; use ar.power(beta, t) or ar.sqrt")
    return x * x if exponent == 2 else x * x * x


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

    def kept(self, x: N, at_most: float = inf) -> N:
        """x is worked out before it is used, so the bound need not multiply it out.

        `at_most` promises that no legal evaluation is larger in size, where the exact one is not.
        """
        return x

    def real_power(self, base: float, exponent: N) -> N:
        """Of a positive constant or count, to an exponent that is made of options."""
        raise NotImplementedError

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

    def select(self, test: N, if_positive: N, otherwise: N) -> N:
        """Cell by cell. Where the test is NaN, so is the result."""
        raise NotImplementedError

    def sign(self, x: N) -> N:
        return self.select(x, self.one, self.select(-x, -self.one, self.zero))

    def absolute(self, x: N) -> N:
        return self.maximum(x, -x)

    def minimum(self, x: N, y: N) -> N:
        return -self.maximum(-x, -y)

    def total(self, x: N) -> N:
        """Over all cells of the tensor, however the caller has cut it up (totals.py)."""
        return self.sum([x])

    def total_of_all(self, x: N) -> N:
        """Over all parameters. A step that asks for this is given them as one tensor."""
        return self.total(x)

    def spreads_over(self, x: N, p: N) -> bool:
        """Whether x is one number, or has the shape of p."""
        return True

    # Part of a step may run in another format. A number is converted on its way in and out.

    def in_format(self, fmt: Format | None) -> "Arithmetic[N]":
        """None is this one's own. Its wide intermediates are float32, or wider."""
        return self

    @property
    def of_schedules(self) -> "Arithmetic[N]":
        """For a function of the count that a half format cannot hold: float32, or wider."""
        return self

    @property
    def of_sums(self) -> "Arithmetic[N]":
        """For a running sum, which in a half format would soon stop growing: float32, or wider."""
        return self

    def converted(self, x: N) -> N:
        return x

    def decay_rate(self, rate: N) -> N:
        """A rate that a kernel may hold as 1 - rate."""
        return rate

    def option(self, x: N) -> N:
        """An option of another arithmetic, read anew from the value that was given."""
        return x

    # A rule that uses any of the following is given each tensor whole, in its own shape.

    def shape(self, x: N) -> tuple[int, ...]:
        raise NotImplementedError

    def rearranged(self, x: N, change: Callable[[Array], Array]) -> N:
        """`change` takes a NumPy array and only moves its cells, as `np.transpose` does."""
        raise NotImplementedError

    def sum_along(self, x: N, *axes: int) -> N:
        """Those axes are kept, with length 1."""
        raise NotImplementedError

    def mean_along(self, x: N, *axes: int) -> N:
        return self.sum_along(x, *axes) / self.scalar(prod(self.shape(x)[each] for each in axes))

    def transposed(self, x: N) -> N:
        """Of a matrix, or of each in a stack."""
        return self.rearranged(x, lambda cells: cells.swapaxes(-1, -min(cells.ndim, 2)))

    def matrix_product(self, a: N, b: N) -> N:
        """Of two matrices, or of each pair in two stacks."""
        rows = self.rearranged(a, lambda cells: cells[..., None])
        columns = self.rearranged(b, lambda cells: cells[..., None, :, :])
        return self.rearranged(self.sum_along(rows * columns, -2), lambda cells: cells[..., 0, :])
