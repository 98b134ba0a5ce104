"""The error bound, as an arithmetic: a rule run on it says what every legal evaluation may give.

Multiply a rule out into a sum of products. However it is regrouped, fused or widened, each
product passes through at most k = depth + terms - 1 roundings. So the error is at most

    ((1 + u)^k - 1) * magnitude  +  k * underflow * (1 + u + underflow)^k * reach  +  inherited

where `magnitude` is the rule evaluated on absolute values, and `reach` is the same with every
nonzero input raised to at least 1. Roots and divisors are not multiplied out: each becomes a new
input with an `inherited` error. spec/conformance.md says which evaluations this covers.

NumPy's warnings about inf and NaN are the caller's to silence.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from steplaw.bound.tally import Tally
from steplaw.numbers.arithmetic import Arithmetic, Opaque, with_plain_numbers
from steplaw.numbers.arrays import Array, Cells
from steplaw.numbers.formats import FLOAT64, Format

Operation = TypeVar("Operation", bound=Callable[..., object])

_PER_CELL = ("value", "magnitude", "reach", "inherited", "grain", "may_overflow")
MOST_REMEMBERED = 4096
ROOT_ALLOWANCE = 8  # in roundings: four units in the last place, for roots and powers
SHORT_SUM = 16  # cells; the bound counts more closely what a longer sum can meet


class Range(NamedTuple):
    """A legal result is within `error` of `value`, or is not finite where `may_overflow`."""

    value: Cells
    error: Cells
    may_overflow: Cells


def remembered(operation: Operation) -> Operation:
    """Half the work of a step is on options alone, and the same for every tensor of every case."""
    known: dict[tuple[object, ...], tuple[object, object]] = {}

    @wraps(operation)
    def recalled(*operands: object) -> object:
        key = []
        for each in operands:
            if isinstance(each, Enclosure) and not isinstance(each.value, float):
                return operation(*operands)
            key.append(repr(each) if isinstance(each, int | float) else id(each))
        if (found := known.get(tuple(key))) is None:
            if len(known) >= MOST_REMEMBERED:
                known.clear()
            found = known[tuple(key)] = operands, operation(*operands)  # held, so no id is reused
        return found[1]

    return cast(Operation, recalled)


@with_plain_numbers
@dataclass(eq=False, slots=True)
class Enclosure(Opaque):
    ar: "EnclosureArithmetic"
    value: Cells  # the rule evaluated in float64
    magnitude: Cells
    reach: Cells  # zero exactly where every product has a zero factor
    inherited: Cells  # how far the errors of the inputs can move the exact result
    grain: Cells  # a power of two that divides every product, or 0 if none is known
    may_overflow: Cells
    depth: int  # the most roundings of inputs and multiplications in any one product
    terms: int  # the number of products
    tally: Tally | None = None  # the same counts cell by cell, for the half formats
    complement: "Enclosure | None" = None  # 1 - this, where that must be taken in a wider format

    def __neg__(self) -> "Enclosure":
        return replace(self, value=-self.value, complement=None)

    def __add__(self, other: "Enclosure") -> "Enclosure":
        return Enclosure(
            self.ar,
            self.value + other.value,
            self.magnitude + other.magnitude,
            self.reach + other.reach,
            self.inherited + other.inherited,
            np.fmin(self.grain, other.grain),  # NaN is 0 * inf: a product with a zero factor
            self.may_overflow | other.may_overflow,
            max(self.depth, other.depth),
            self.terms + other.terms,
            self.tally + other.tally if self.tally and other.tally else None,
        )

    @remembered
    def __sub__(self, other: "Enclosure") -> "Enclosure":
        if other.complement is not None and np.all((self.value == 1) & (self.inherited == 0)):
            return other.complement
        return self + -other

    @remembered
    def __mul__(self, other: "Enclosure") -> "Enclosure":
        return Enclosure(
            self.ar,
            self.value * other.value,
            self.magnitude * other.magnitude,
            self.reach * other.reach,
            self.inherited * (abs(other.value) + other.inherited)
            + other.inherited * abs(self.value),
            self.grain * other.grain,
            # A zero factor would hide the other's reach, though 0 * inf is NaN.
            self._overflows() | other._overflows(),
            self.depth + other.depth + 1,
            self.terms * other.terms,
            self.tally * other.tally if self.tally and other.tally else None,
        )

    @remembered
    def __truediv__(self, other: "Enclosure") -> "Enclosure":
        divisor, reciprocal = self.ar.as_divisor(other)
        product, size = self * reciprocal, abs(divisor.value)
        # Zero over a nonzero number is zero, however small that number is.
        vanishes = (self.reach == 0) & (size > 0) & ~(divisor.may_overflow | self.may_overflow)
        return replace(
            product,
            value=self.value / divisor.value,
            magnitude=np.where(vanishes, 0.0, product.magnitude),
            reach=np.where(vanishes, 0.0, product.reach),
            inherited=np.where(vanishes, 0.0, product.inherited),
            may_overflow=product.may_overflow & ~vanishes,
        )

    @property
    def roundings(self) -> int:
        return self.depth + self.terms - 1

    def stored(self) -> Range:
        """A store may round at random, which costs as much as one more rounding."""
        return self.range(more_roundings=1)

    def range(self, more_roundings: int = 0) -> Range:
        ar, may_overflow = self.ar, self._overflows()
        # These counts have a rounding to spare: they give one to each cell, which needs none.
        growth = ar.growth(self.roundings)
        rounding = growth * self.magnitude
        underflow = self.roundings * ar.underflow * (1 + growth) * self.reach
        if self.tally:
            rounding = np.fmin(rounding, self._tallied_error(self.tally, more_roundings))
            underflow = np.where(self._stays_normal(self.tally, rounding), 0.0, underflow)
        error = rounding + underflow + self.inherited
        error = np.fmin(error, np.inf)  # an unknown error is an unbounded one
        if ar.tracks_grain:
            # Every partial result is a multiple of the grain, and small enough to be stored.
            fits = self.magnitude * ar.fmt.unit_roundoff < self.grain
            exact = fits & (self.grain >= ar.fmt.smallest_normal) & ~may_overflow
            error = np.where(exact, 0.0, error)
        return Range(self.value, error, may_overflow)

    def _tallied_error(self, tally: Tally, more_roundings: int) -> Cells:
        """Where two products cancel, only the roundings before their sum meet their full size."""
        whole = self.ar.growths(tally.roundings + more_roundings)
        before_sum = self.ar.growths(tally.roundings_in_a_product) * self.magnitude
        after_sum = whole * (abs(self.value) + self.inherited + before_sum)
        split = np.where(tally.terms == 2, before_sum + after_sum, np.inf)
        return np.minimum(whole * self.magnitude, split)

    def _stays_normal(self, tally: Tally, rounding: Cells) -> Cells:
        """What a partial result has yet to be multiplied by is at most the reach."""
        smallest = tally.smallest(abs(self.value) - self.inherited - rounding)
        shrunk = smallest * (1 - self.ar.growth(self.roundings))
        return shrunk >= self.ar.fmt.smallest_normal * self.reach

    def _overflows(self) -> Cells:
        limit = self.ar.fmt.largest / (1 + self.ar.growth(self.roundings))
        return self.may_overflow | ~(self.reach <= limit)


class EnclosureArithmetic(Arithmetic[Enclosure]):
    """`flushes` allows subnormals to be flushed. `tracks_grain` finds results that cannot round."""

    def __init__(
        self,
        fmt: Format,
        *,
        flushes: bool = True,
        tracks_grain: bool = False,
        for_format: Callable[[Format, bool], "EnclosureArithmetic"] | None = None,
    ) -> None:
        """`for_format` gives the bound for a part of the step that runs in another format."""
        self.fmt = fmt
        self.for_format = for_format or (lambda fmt, flushes: type(self)(fmt, flushes=flushes))
        self.flushes, self.tracks_grain = flushes, tracks_grain
        # `value` is itself rounded, in float64, so each rounding is counted in both formats.
        self.roundoff = fmt.unit_roundoff + FLOAT64.unit_roundoff
        self.underflow = fmt.smallest_subnormal + (fmt.smallest_normal if flushes else 0)

    def growth(self, roundings: float) -> float:
        """The relative error of so many roundings in a row."""
        exponent = roundings * math.log1p(self.roundoff + self.underflow)
        return math.expm1(exponent) if exponent < 700 else math.inf

    def growths(self, roundings: Cells) -> Cells:
        return np.expm1(roundings * math.log1p(self.roundoff + self.underflow))

    def shown(self, values: Cells) -> Range:
        """What a subject shows may be the rounded image of a wider number that it keeps."""
        return Range(values, self.roundoff * abs(values) + self.underflow, np.False_)

    def cells(self, values: Cells) -> Enclosure:
        """Inputs that are known exactly."""
        return self.within(Range(np.asarray(values, np.float64)[()], np.float64(0), np.False_))

    def within(self, known: Range) -> Enclosure:
        """Inputs that are known within a range."""
        return self._with_grain(self.inexact(*known), known)

    def _with_grain(self, enclosure: Enclosure, known: Range) -> Enclosure:
        if self.tracks_grain:
            enclosure.grain = np.where(known.error == 0, _grain(known.value), 0.0)
        return enclosure

    def inexact(self, value: Cells, error: Cells, may_overflow: Cells) -> Enclosure:
        """A new input. It counts one rounding: it may be narrowed or flushed before use."""
        magnitude = abs(value) + error
        reach = np.maximum(magnitude, magnitude != 0)
        return Enclosure(self, value, magnitude, reach, error, np.float64(0), may_overflow, 1, 1)

    @remembered
    def scalar(self, value: float) -> Enclosure:
        return self.cells(np.float64(value))

    @remembered
    def decay_rate(self, rate: Enclosure) -> Enclosure:
        """A kernel may hold 1 - rate instead, so the rate may be off by a rounding of 1."""
        return replace(
            rate,
            magnitude=np.maximum(rate.magnitude, 1),
            reach=np.maximum(rate.reach, 1),
            grain=np.minimum(rate.grain, 1),
        )

    @remembered
    def as_divisor(self, x: Enclosure) -> tuple[Range, Enclosure]:
        """Its range, and its reciprocal as a new input."""
        divisor = x.range()
        size = abs(divisor.value)
        least = np.maximum(size - divisor.error, 0)
        error = divisor.error / size / least
        error = np.maximum(error, divisor.may_overflow / size)  # x / inf is 0
        return divisor, self.inexact(1 / divisor.value, error, divisor.may_overflow)

    def sum(self, terms: Iterable[Enclosure]) -> Enclosure:
        """Over every cell of every term, in any order."""
        parts = [term for term in terms if np.size(term.value)]
        if not parts:
            return self.zero
        total = reduce(Enclosure.__add__, (self._summed(each, axis=None) for each in parts))
        cells = sum(np.size(each.value) for each in parts)
        return self._accumulated(total, max(each.terms for each in parts), cells)

    def counted_terms(self, terms: int, of_one_cell: int, cells: int) -> int:
        """One more than the additions that a product can meet, in a sum over so many cells."""
        return terms

    def _accumulated(self, total: Enclosure, of_one_cell: int, cells: int) -> Enclosure:
        terms, tally = self.counted_terms(total.terms, of_one_cell, cells), total.tally
        if terms == total.terms:
            return total
        tally = tally and replace(tally, terms=np.minimum(tally.terms, terms))
        return replace(total, terms=terms, tally=tally)

    @remembered
    def sqrt(self, x: Enclosure) -> Enclosure:
        return self._root(x.stored(), self.growth(ROOT_ALLOWANCE))

    def _root(self, operand: Range, allowance: float) -> Enclosure:
        value, error, may_overflow = operand
        root, least = np.sqrt(np.maximum(value, 0)), np.sqrt(np.maximum(value - error, 0))
        moved = np.fmin(error / (root + least), np.sqrt(error))
        moved = moved + allowance * (root + moved)
        return self.inexact(root, moved, may_overflow | (value < error))

    def inverse_cbrt(self, x: Enclosure) -> Enclosure:
        value, error, may_overflow = x.range()
        root = np.where(value < 0, np.nan, 1 / np.cbrt(value))
        moved = root * np.expm1(-np.log1p(-np.minimum(error / value, 1)) / 3)
        # A rounded exponent -1/3, or exp(-log(x) / 3), costs up to |log x| more roundings.
        allowance = np.expm1((ROOT_ALLOWANCE + abs(np.log(value))) * self.roundoff)
        moved = np.maximum(moved + allowance * (root + moved), may_overflow * root)
        return self.inexact(root, moved, may_overflow)

    @remembered
    def power(self, base: Enclosure, exponent: int) -> Enclosure:
        """Of an option in [0, 1]: by `pow`, by a running product, or through a logarithm."""
        value = base.value**exponent
        if base.value <= 0:
            return self.cells(value)
        roundings = ROOT_ALLOWANCE + exponent * (2 - 2 * math.log(base.value))
        error = np.fmin((value + FLOAT64.smallest_subnormal) * self.growth(roundings), 1)
        return self.inexact(value, error + FLOAT64.smallest_subnormal, np.False_)

    @remembered
    def real_power(self, base: float, exponent: Enclosure) -> Enclosure:
        """By `pow` on a rounded base, or as exp(exponent * log(base))."""
        power, error, may_overflow = exponent.range()
        if base <= 0:  # a faulty count of 0
            return self.cells(np.float64(base) ** power)
        value, logarithm = base**power, abs(math.log(base))
        rounded = abs(power) * (
            self.scalar(base).range().error / base + 4 * logarithm * self.roundoff
        )
        moved = np.expm1((error * logarithm + rounded) * (1 + self.growth(2)))
        moved += self.growth(ROOT_ALLOWANCE) * (1 + moved)
        return self.inexact(value, value * moved + self.underflow, may_overflow)

    def kept(self, x: Enclosure, at_most: float = math.inf) -> Enclosure:
        value, error, may_overflow = x.stored()
        if at_most < math.inf:
            is_held = np.isfinite(error) & (abs(value) <= at_most)
            error = np.where(is_held, np.minimum(error, abs(value) + at_most), error)
        return self.within(Range(value, error, may_overflow))

    def in_format(self, fmt: Format | None) -> "EnclosureArithmetic":
        return self if fmt is None else self.for_format(fmt, self.flushes)

    def converted(self, x: Enclosure) -> Enclosure:
        return x if x.ar is self else self.inexact(*x.range())

    def option(self, x: Enclosure) -> Enclosure:
        return self.scalar(float(x.value))

    def maximum(self, x: Enclosure, y: Enclosure) -> Enclosure:
        a, b = x.stored(), y.stored()
        largest = np.fmax(a.value, b.value)  # a kernel may drop a NaN here, so none is required
        # The smaller one counts only as far as its range reaches above the larger.
        error = np.maximum(a.error - (largest - a.value), b.error - (largest - b.value))
        return self.within(Range(largest, error, a.may_overflow | b.may_overflow))

    def select(self, test: Enclosure, if_positive: Enclosure, otherwise: Enclosure) -> Enclosure:
        """Where the test may fall on either side, so may the result, and anywhere between."""
        (value, error, may_overflow), a, b = test.range(), if_positive.range(), otherwise.range()
        is_decided = ((value > error) | (value <= -error)) & ~may_overflow
        low = np.minimum(a.value - a.error, b.value - b.error)
        high = np.maximum(a.value + a.error, b.value + b.error)
        middle = np.where(np.isfinite(high - low), (low + high) / 2, b.value)
        either = middle, (high - low) / 2, a.may_overflow | b.may_overflow | may_overflow
        parts = zip(a, b, either, strict=True)
        return self.within(
            Range(*(np.where(is_decided, np.where(value > 0, x, y), z)[()] for x, y, z in parts))
        )

    def shape(self, x: Enclosure) -> tuple[int, ...]:
        return np.shape(x.value)

    def spreads_over(self, x: Enclosure, p: Enclosure) -> bool:
        return np.shape(x.value) in ((), np.shape(p.value))

    def rearranged(self, x: Enclosure, change: Callable[[Array], Array]) -> Enclosure:
        shape = np.shape(x.value)

        def moved(cells: Cells) -> Cells:
            return change(_spread(cells, shape))

        tally = x.tally and Tally(moved(x.tally.depth), moved(x.tally.terms), moved(x.tally.least))
        value, magnitude, reach, inherited, grain, may_overflow = (
            moved(getattr(x, name)) for name in _PER_CELL
        )
        return Enclosure(
            x.ar, value, magnitude, reach, inherited, grain, may_overflow, x.depth, x.terms, tally
        )

    def joined(self, parts: Sequence[Enclosure]) -> Enclosure:
        """Flat inputs, end to end."""
        whole = [self.rearranged(each, np.ravel) for each in parts]
        fields: dict[str, Cells] = {
            name: np.concatenate([getattr(x, name) for x in whole]) for name in _PER_CELL
        }
        tallies = [(x.tally.depth, x.tally.terms, x.tally.least) for x in whole if x.tally]
        tally = Tally(*map(np.concatenate, zip(*tallies, strict=True))) if tallies else None
        return replace(whole[0], **fields, tally=tally)

    def sum_along(self, x: Enclosure, *axes: int) -> Enclosure:
        """In any order."""
        total = self._summed(x, axis=axes, keepdims=True)
        return self._accumulated(total, x.terms, np.size(x.value) // _count(total.value))

    def matrix_product(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """A new input, whose error is taken on magnitudes, so that any grouping has the same."""
        terms = min((a.reach != 0).sum(-1).max(), (b.reach != 0).sum(-2).max())
        roundings = a.roundings + b.roundings + self.counted_terms(int(terms), 1, a.value.shape[-1])
        growth, reach = self.growth(roundings), _product_of_sizes(a.reach, b.reach)
        magnitude = _product_of_sizes(a.magnitude, b.magnitude)
        of_a, of_b = (_spread(x.inherited, x.value.shape) for x in (a, b))
        inherited = _product_of_sizes(of_a, b.magnitude)
        inherited += _product_of_sizes(np.maximum(a.magnitude - of_a, abs(a.value)), of_b)
        error = inherited + growth * magnitude + roundings * self.underflow * (1 + growth) * reach
        may_overflow = a._overflows().any() | b._overflows().any()  # 0 * inf reaches any cell
        product = self.inexact(a.value @ b.value, error, may_overflow)
        product.magnitude = np.maximum(product.magnitude, magnitude)
        product.reach = np.maximum(product.reach, reach)
        return product

    def _summed(self, x: Enclosure, **along: Any) -> Enclosure:
        x = self.rearranged(x, lambda cells: cells)
        value = np.sum(x.value, **along)
        cells = np.size(x.value) // _count(value)
        if cells > SHORT_SUM:  # adding a zero rounds nothing
            cells = int(np.max(np.count_nonzero(x.reach, **along), initial=1))
        return Enclosure(
            self,
            value,
            np.sum(x.magnitude, **along),
            np.sum(x.reach, **along),
            np.sum(x.inherited, **along),
            np.fmin.reduce(x.grain, **along),
            np.any(x.may_overflow, **along),
            x.depth,
            x.terms * cells,
            x.tally and x.tally.summed(**along),
        )


def _spread(cells: Cells, shape: tuple[int, ...]) -> Cells:
    is_whole = isinstance(cells, np.ndarray) and cells.shape == shape
    return cells if is_whole else np.broadcast_to(cells, shape)


def _product_of_sizes(a: Array, b: Array) -> Array:
    """A cell that is zero in every evaluation adds nothing, even beside one that has no bound."""
    if math.isfinite((product := a @ b).sum()):
        return product
    lost_a, lost_b = (np.where(np.isfinite(x), 0.0, 1.0) for x in (a, b))
    is_lost = lost_a @ (b != 0) + (a != 0) @ lost_b
    return np.where(is_lost, np.inf, np.where(lost_a, 0, a) @ np.where(lost_b, 0, b))


def _count(cells: Cells) -> int:
    return int(np.prod(getattr(cells, "shape", ())))


def _grain(values: Cells) -> Cells:
    """Each value's lowest set bit, capped at 1 so that it divides partial products too."""
    if (values == np.rint(values)).all():  # as most gradients are, and all of the largest
        return np.where(values, 1.0, np.inf)
    fraction, exponent = np.frexp(values)
    digits = (fraction * 2.0**FLOAT64.precision).astype(np.int64)
    lowest = np.ldexp((digits & -digits).astype(np.float64), exponent - FLOAT64.precision)
    return np.where(values == 0, np.inf, np.minimum(lowest, 1))
