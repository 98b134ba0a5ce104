"""How far rounding can move a step's result along one direction, to first order.

After several matrix products, the bound on a cell of a dense matrix says nothing. A weighted sum
of the cells can still be bounded: one backward pass gives its sensitivity to each rounding.
spec/conformance.md#dense-matrices-in-an-audit states what this assumes.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from steplaw.numbers.arithmetic import Arithmetic, Opaque, with_plain_numbers
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import FLOAT32, Format, narrowest, widest

Pull: TypeAlias = Callable[[Array], Cells]  # from a result's sensitivity to an operand's

ALIKE_BITS = 11  # cells that agree in so many leading bits may all be rounded the same way
ALIKE_BINADES = 16  # cells that are so much smaller than the largest are all taken to be alike


class NoAllowanceError(Exception):
    """The step selects by its data, or may overflow, so that no linear estimate holds."""


@with_plain_numbers
class Traced(Opaque):
    def __init__(self, ar: "TracingArithmetic", value: Cells, is_parameter: bool = False) -> None:
        self.ar, self.value = ar, np.asarray(value, np.float64)
        self.is_parameter = is_parameter  # or is made from it cell by cell

    def __add__(self, other: "Traced") -> "Traced":
        return self._with(other, self.value + other.value, lambda s: s, lambda s: s)

    def __sub__(self, other: "Traced") -> "Traced":
        return self._with(other, self.value - other.value, lambda s: s, lambda s: -s)

    def __mul__(self, other: "Traced") -> "Traced":
        x, y = self.value, other.value
        return self._with(other, x * y, lambda s: s * y, lambda s: s * x)

    def __truediv__(self, other: "Traced") -> "Traced":
        x, y = self.value, other.value
        return self._with(other, x / y, lambda s: s / y, lambda s: -s * x / y**2)

    def __neg__(self) -> "Traced":
        return self.ar.made(-self.value, [(self, lambda s: -s)], rounds=False)

    def _with(self, other: "Traced", value: Cells, own: Pull, others: Pull) -> "Traced":
        ar = self.ar.in_format(narrowest(self.ar.fmt, other.ar.fmt))
        return ar.made(value, [(self, own), (other, others)])


class _Operation(NamedTuple):
    result: Traced
    operands: list[tuple[Traced, Pull]]
    rounds: bool
    of_sum: Cells  # what the partial sums behind each cell may add to its error

    def largest_error(self) -> Array:
        fmt, value = self.result.ar.fmt, self.result.value
        own = fmt.unit_roundoff * abs(value) + fmt.smallest_subnormal * (value != 0)
        return np.asarray(own + self.of_sum)


class Allowance(NamedTuple):
    certain: float  # the sum of the errors that may all go one way
    variance: float  # the sum of the squares of the others, each at its largest

    def at_chance(self, chance: float) -> float:
        return self.certain + deviations_at(chance) * math.sqrt(self.variance)


def deviations_at(chance: float) -> float:
    """By Hoeffding's inequality, a sum of independent errors exceeds so many with that chance."""
    return math.sqrt(2 * math.log(2 / chance))


@dataclass
class Tape:
    """With `noise`, nothing is kept, and each cell is off by its largest error, of either sign."""

    noise: np.random.Generator | None = None
    operations: list[_Operation] = field(default_factory=list)

    def allowance(self, result: Traced, direction: Array) -> Allowance:
        """For the scalar product of the result with the direction. It uses up the tape."""
        sensitivities, certain, variance = {id(result): direction}, 0.0, 0.0
        while self.operations:
            operation = self.operations.pop()
            if (sensitivity := sensitivities.pop(id(operation.result), None)) is None:
                continue
            for operand, pull in operation.operands:
                share = _summed_to(operand.value.shape, np.asarray(pull(sensitivity)))
                sensitivities[id(operand)] = sensitivities.get(id(operand), 0.0) + share
            if not operation.rounds:
                continue
            effects, value = operation.largest_error() * sensitivity, operation.result.value
            # A move that is lost in the parameter's own last place is always lost the same way.
            if value.size == 1 or operation.result.is_parameter:
                certain += float(abs(effects).sum())
            else:
                variance += _variance(value.reshape(-1), effects.reshape(-1))
        return Allowance(certain, variance)


def _summed_to(shape: tuple[int, ...], values: Array) -> Array:
    values = (
        values.sum(tuple(range(values.ndim - len(shape)))) if values.ndim > len(shape) else values
    )
    spread = tuple(axis for axis in range(-values.ndim, 0) if shape[axis] == 1 < values.shape[axis])
    return np.broadcast_to(values.sum(spread, keepdims=True) if spread else values, shape)


def _variance(values: Array, effects: Array) -> float:
    """Cells of one size count as one rounding or as many, whichever is worse."""
    sizes = abs(values).astype(np.float32).view(np.int32) >> (FLOAT32.precision - ALIKE_BITS)
    sizes = np.minimum(sizes.max() - sizes, ALIKE_BINADES << (ALIKE_BITS - 1))
    as_one, as_many = np.bincount(sizes, effects * np.sign(values)), np.bincount(sizes, effects**2)
    return float(np.maximum(as_one**2, as_many).sum())


class TracingArithmetic(Arithmetic[Traced]):
    """Every operation counts a rounding to the format, as it has where nothing is fused."""

    def __init__(self, fmt: Format, tape: Tape) -> None:
        self.fmt, self._tape = fmt, tape

    def made(
        self,
        value: Cells,
        operands: list[tuple[Traced, Pull]],
        rounds: bool = True,
        of_sum: Cells | None = None,
    ) -> Traced:
        is_parameter = of_sum is None and any(
            x.is_parameter and x.ar.fmt is self.fmt for x, _ in operands
        )
        result = Traced(self, value, is_parameter)
        operation = _Operation(result, operands, rounds, 0.0 if of_sum is None else of_sum)
        if not abs(result.value).max() <= self.fmt.largest:
            raise NoAllowanceError
        if self._tape.noise is None:
            self._tape.operations.append(operation)
        elif rounds and result.value.size > 1:
            signs = 2 * self._tape.noise.integers(0, 2, result.value.shape, np.int8) - 1
            result.value = result.value + operation.largest_error() * signs
        return result

    def scalar(self, value: float) -> Traced:
        return self.made(value, [], rounds=value not in (0, 1))

    def in_format(self, fmt: Format | None) -> "TracingArithmetic":
        return self if fmt in (None, self.fmt) else TracingArithmetic(fmt or self.fmt, self._tape)

    @property
    def of_schedules(self) -> "TracingArithmetic":
        return self.in_format(widest(self.fmt, FLOAT32))

    def converted(self, x: Traced) -> Traced:
        return self.made(x.value, [(x, lambda s: s)])

    def option(self, x: Traced) -> Traced:
        return self.scalar(float(x.value))

    def sqrt(self, x: Traced) -> Traced:
        root = np.sqrt(x.value)
        return self.made(root, [(x, lambda s: np.where(root == 0, 0.0, s / (2 * root)))])

    def inverse_cbrt(self, x: Traced) -> Traced:
        value = x.value ** (-1 / 3)
        return self.made(value, [(x, lambda s: -s * value / (3 * x.value))])

    def power(self, base: Traced, exponent: int) -> Traced:
        slope = exponent * base.value ** max(exponent - 1, 0)
        return self.made(base.value**exponent, [(base, lambda s: s * slope)])

    def real_power(self, base: float, exponent: Traced) -> Traced:
        value = base**exponent.value
        return self.made(value, [(exponent, lambda s: s * value * math.log(base))])

    def maximum(self, x: Traced, y: Traced) -> Traced:
        is_x = x.value >= y.value
        operands: list[tuple[Traced, Pull]] = [(x, lambda s: s * is_x), (y, lambda s: s * ~is_x)]
        return self.made(np.maximum(x.value, y.value), operands, rounds=False)

    def select(self, test: Traced, if_positive: Traced, otherwise: Traced) -> Traced:
        if test.value.size > 1:
            raise NoAllowanceError
        return if_positive if test.value.item() > 0 else otherwise

    def shape(self, x: Traced) -> tuple[int, ...]:
        return x.value.shape

    def transposed(self, x: Traced) -> Traced:
        axes = -1, -min(x.value.ndim, 2)
        return x.ar.made(x.value.swapaxes(*axes), [(x, lambda s: s.swapaxes(*axes))], rounds=False)

    def rearranged(self, x: Traced, change: Callable[[Array], Array]) -> Traced:
        def pull(sensitivity: Array) -> Array:
            sources = change(np.arange(x.value.size).reshape(x.value.shape)).reshape(-1)
            return np.bincount(sources, sensitivity.reshape(-1), x.value.size).reshape(
                x.value.shape
            )

        return x.ar.made(change(x.value), [(x, pull)], rounds=False)

    def sum(self, terms: Iterable[Traced]) -> Traced:
        totals = (self.sum_along(x, *range(x.value.ndim)) for x in terms)
        return super().sum(self.rearranged(x, lambda cells: cells.reshape(())) for x in totals)

    def sum_along(self, x: Traced, *axes: int) -> Traced:
        value, sizes = (each.sum(axes, keepdims=True) for each in (x.value, abs(x.value)))
        of_sum = self._of_partial_sums(x.value.size // value.size) * sizes
        return self.made(value, [(x, lambda s: s)], of_sum=of_sum)

    def matrix_product(self, a: Traced, b: Traced) -> Traced:
        a = self.converted(a)  # a kernel may scale it first, as in (c * A) @ A
        x, y = a.value, b.value
        sizes = np.linalg.norm(x, axis=-1, keepdims=True) * np.linalg.norm(
            y, axis=-2, keepdims=True
        )
        operands: list[tuple[Traced, Pull]] = [
            (a, lambda s: s @ y.swapaxes(-1, -2)),
            (b, lambda s: x.swapaxes(-1, -2) @ s),
        ]
        return self.made(x @ y, operands, of_sum=self._of_partial_sums(x.shape[-1]) * sizes)

    def _of_partial_sums(self, terms: int) -> float:
        """They are in float32 or wider, and their roundings are taken to be independent."""
        return math.sqrt(terms) * self.of_schedules.fmt.unit_roundoff
