"""A Z3 term that NumPy code accepts as one cell, even code that rounds to a format's grid.

Arithmetic in float64 is taken over the reals, and nothing overflows. Z3 is not told what a power
of two or a whole number is. Each is an unknown with a few true facts, which keeps the queries
linear, and lets one query cover every exponent.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import z3
from numpy.lib.mixins import NDArrayOperatorsMixin

from proofs.provers.branches import Path
from proofs.provers.solver import Term
from steplaw.numbers import grid
from steplaw.numbers.arrays import format_of


def _larger(x: Term, y: Term) -> Term:
    return z3.If(x > y, x, y)


def _smaller(x: Term, y: Term) -> Term:
    return z3.If(x < y, x, y)


def _size(x: Term) -> Term:
    return z3.If(x < 0, -x, x)


_LOGIC: Mapping[Any, Callable[..., Term]] = {
    np.bitwise_and: z3.And,
    np.bitwise_or: z3.Or,
    np.invert: z3.Not,
}
_PRODUCTS: Mapping[Any, Callable[..., Term]] = {
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}
# A positive factor that all operands share passes through these.
_SCALABLE: Mapping[Any, Callable[..., Term]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.negative: operator.neg,
    np.absolute: _size,
    np.maximum: _larger,
    np.fmax: _larger,
    np.minimum: _smaller,
    np.fmin: _smaller,
    np.copysign: lambda x, sign: z3.If(sign < 0, -_size(x), _size(x)),
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
# What is known of m, when x / gap is rounded to the whole number m / gap.
_ROUNDINGS: Mapping[Any, Callable[[Term, Term, Term], Term]] = {
    np.floor: lambda m, x, gap: z3.And(m <= x, x < m + gap),
    np.ceil: lambda m, x, gap: z3.And(m >= x, x > m - gap),
    np.trunc: lambda m, x, gap: z3.And(_size(m) <= _size(x), _size(x - m) < gap),
    np.rint: lambda m, x, gap: z3.And(2 * (x - m) <= gap, 2 * (m - x) <= gap),
}


class Number(NDArrayOperatorsMixin):
    """A truth value, or the real number `term / unit`. A unit is positive, such as a gap."""

    shape, size = (), 1

    def __init__(self, unknowns: "Unknowns", term: Term, unit: Term = None) -> None:
        self.unknowns, self.term, self.unit = unknowns, term, unit
        self.dtype: np.dtype[Any] = np.dtype(np.float64)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> Any:
        if method == "reduce":
            return self
        result = self.unknowns.apply(ufunc, operands)
        dtype = np.result_type(*(x.dtype for x in operands if isinstance(x, Number)))
        if dtype == np.float64:
            return result
        return grid.rounded(result, format_of(dtype)).astype(dtype)

    def __array_function__(self, function: Any, types: Any, operands: Any, _: Any) -> Any:
        if function is np.where:
            return self.unknowns.where(*operands)
        return {np.shape: (), np.size: 1, np.ndim: 0}[function]

    def __bool__(self) -> bool:
        return self.unknowns.path.branch(self.term if z3.is_bool(self.term) else self.term != 0)

    def __getitem__(self, nothing: tuple[()]) -> "Number":
        return self

    def __setitem__(self, everything: Any, value: "Number") -> None:
        self.term, self.unit = value.term, value.unit

    def astype(self, dtype: Any) -> "Number":
        """Of a value that the format holds. Arithmetic on the result rounds to that format."""
        typed = Number(self.unknowns, self.term, self.unit)
        typed.dtype = np.dtype(dtype)
        return typed


@dataclass(frozen=True)
class _Exponent:
    """Of `power`, the least power of two above some number's size, and then raised by `shift`."""

    unknowns: "Unknowns"
    power: Term
    shift: int = 0

    def __sub__(self, places: int) -> "_Exponent":
        return replace(self, shift=self.shift - places)

    def __array_ufunc__(self, ufunc: Any, method: str, factor: float, _: Any) -> Any:
        if ufunc is not np.ldexp or factor != 1:
            return NotImplemented
        return self.unknowns.gap(self.power, self.shift)

    def __array_function__(self, *_: Any) -> Number:
        return self.unknowns.anything()


class _Multiple(NamedTuple):
    value: Term
    gap: Term
    rounding: Any
    source: Term


class Unknowns:
    """The inputs of a claim, and what is known along one path through the code."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.named: dict[str, Term] = {}
        self.facts: list[Term] = []
        self._numbers = count()
        self._powers: list[Term] = []
        self._power_above: dict[Term, Term] = {}
        self._power_of_gap: dict[Term, Term] = {}
        self._multiples: list[_Multiple] = []

    def real(self, name: str) -> Any:
        self.named[name] = z3.Real(name)
        return Number(self, self.named[name])

    def size(self, name: str) -> Any:
        self.facts.append(self.real(name).term >= 0)
        return self.real(name)

    def anything(self) -> Number:
        return Number(self, z3.Real(f"unknown {next(self._numbers)}"))

    def gap(self, power: Term, shift: int) -> Number:
        gap = power * _constant(2.0**shift)
        self._power_of_gap[gap] = power
        return Number(self, gap)

    def truth(self, x: Any) -> Term:
        return x.term if isinstance(x, Number) else z3.BoolVal(bool(x))

    def where(self, mask: Any, chosen: Any, otherwise: Any) -> Any:
        if not isinstance(mask, Number):
            return chosen if mask else otherwise
        if _is_truth(chosen) and _is_truth(otherwise):
            return Number(self, z3.If(mask.term, self.truth(chosen), self.truth(otherwise)))
        return self._scaled(lambda x, y: z3.If(mask.term, x, y), (chosen, otherwise))

    def apply(self, ufunc: Any, operands: Sequence[Any]) -> Any:
        first, last = operands[0], operands[-1]
        if ufunc is np.isfinite:
            return np.True_
        if ufunc is np.fmin and not isinstance(last, Number) and last == math.inf:
            return first
        if ufunc is np.frexp:
            return self._split(first)
        if ufunc in _ROUNDINGS:
            return self._rounded(ufunc, first)
        if ufunc in _LOGIC:
            return Number(self, _LOGIC[ufunc](*map(self.truth, operands)))
        if ufunc in _PRODUCTS:
            return self._product(ufunc, first, last)
        if ufunc is np.maximum and isinstance(last, float) and math.frexp(last)[0] == 0.5:
            self._add_power(_constant(last))  # such as the least normal number
        return self._scaled(_SCALABLE[ufunc], operands)

    def _value(self, x: Any) -> Term:
        if not isinstance(x, Number):
            return _constant(x) if math.isfinite(x) else self.anything().term
        if z3.is_bool(x.term):
            return z3.If(x.term, _constant(1), _constant(0))
        return x.term if x.unit is None else x.term / x.unit

    def _scaled(self, operation: Callable[..., Term], operands: Sequence[Any]) -> Number:
        unit = next((x.unit for x in operands if getattr(x, "unit", None) is not None), None)
        if unit is None:
            return Number(self, operation(*map(self._value, operands)))
        term = operation(*(x.term if _is_in(x, unit) else self._value(x) * unit for x in operands))
        return Number(self, term, None if z3.is_bool(term) else unit)

    def _product(self, ufunc: Any, x: Any, y: Any) -> Number:
        factor = self._value(y)
        if ufunc is np.divide and isinstance(y, Number) and (factor in self._power_of_gap or y > 0):
            return Number(self, self._value(x), factor)
        if ufunc is np.multiply and _is_in(x, factor):
            return Number(self, x.term)
        return Number(self, _PRODUCTS[ufunc](self._value(x), factor))

    def _split(self, x: Number) -> tuple[Number, _Exponent]:
        # Of a quotient by a gap nothing is said, since that would not be linear.
        term = x.term if x.unit is None else self.anything().term
        if term not in self._power_above:
            power = self._power_above[term] = self.anything().term
            is_above = z3.And(_size(term) < power, power <= 2 * _size(term))
            self.facts += [power > 0, z3.Or(term == 0, is_above)]
            self._add_power(power)
        power = self._power_above[term]
        return Number(self, term, power), _Exponent(self, power)

    def _add_power(self, new: Term) -> None:
        if not any(map(new.eq, self._powers)):
            self.facts += [
                z3.Or(new == old, new >= 2 * old, old >= 2 * new) for old in self._powers
            ]
            self._powers.append(new)

    def _rounded(self, rounding: Any, x: Number) -> Number:
        gap, power = x.unit, self._power_of_gap[x.unit]
        for old in self._multiples:
            if old.rounding is rounding and old.source.eq(x.term) and old.gap.eq(gap):
                return Number(self, old.value, gap)
        new = self.anything().term
        self.facts.append(_ROUNDINGS[rounding](new, x.term, gap))
        self.facts += [_apart(new, end, gap, power / 2) for end in (_constant(0), power / 2, power)]
        for old in self._multiples:
            self.facts.append(_apart(new, old.value, gap, old.gap))
            if old.gap.eq(gap):
                distance = _size(new - old.value)
                self.facts.append(z3.Or(distance == 0, distance == gap, distance >= 2 * gap))
            if old.rounding is rounding:
                is_same = z3.And(old.source == x.term, old.gap == gap)
                self.facts.append(z3.Implies(is_same, old.value == new))
        self._multiples.append(_Multiple(new, gap, rounding, x.term))
        return Number(self, new, gap)


def _apart(x: Term, y: Term, gap_of_x: Term, gap_of_y: Term) -> Term:
    """Multiples of two powers of two are both multiples of the smaller."""
    distance = _size(_size(x) - _size(y))
    return z3.Or(distance == 0, distance >= gap_of_x, distance >= gap_of_y)


def _is_in(x: Any, unit: Term) -> bool:
    return isinstance(x, Number) and x.unit is not None and x.unit.eq(unit)


def _is_truth(x: Any) -> bool:
    return z3.is_bool(x.term) if isinstance(x, Number) else np.asarray(x).dtype == bool


def _constant(x: Any) -> Term:
    return z3.RealVal(str(Fraction(float(x))))
