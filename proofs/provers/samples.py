"""Expressions at fixed sample points, in interval arithmetic. This refutes, and never proves."""

import math
import random
from functools import cache, lru_cache
from itertools import product
from typing import Any, TypeAlias

from mpmath import iv
from sympy import Abs, And, Basic, Expr, Max, Min, Rational, S, Tuple

from proofs.provers.cells import AnyMap, Mean, axes_of

Interval: TypeAlias = Any
Place: TypeAlias = frozenset[int]  # the axes along which a cell's index is odd

_FIRST_CELL: Place = frozenset()
_SCALES = (S.One, S.One, S.NegativeOne, S.Zero, S(256), Rational(1, 256))


class Sample:
    """A value for every symbol, in (0, 1) unless it `is_scaled`.

    Whole numbers are even, and a tensor repeats after two cells along each axis.
    """

    def __init__(self, number: int, is_scaled: bool) -> None:
        self._number, self._is_scaled = number, is_scaled
        self.value = cache(self._value)
        self.meets = cache(self._meets)
        self._enclosed = lru_cache(100_000)(self._enclose)

    def _value(self, x: Expr, place: Place = _FIRST_CELL) -> Expr:
        chance = random.Random(f"{self._number} {x} {sorted(place)}")
        if x.is_integer:
            return S(2 * chance.randint(1, 2 + self._number % 10))
        tensor = x.name.partition("_")[0]
        scale = random.Random(f"{self._number} {tensor}").choice(_SCALES) if self._is_scaled else 1
        return Rational(chance.randrange(40, 1024), 1024) * (1 if x.is_nonnegative else scale)

    def _exactly(self, x: Basic) -> Basic:
        return x.xreplace({each: self.value(each) for each in x.free_symbols})

    def _meets(self, hypothesis: Basic) -> bool:
        return bool(self._exactly(S(hypothesis)))

    def shown(self, *expressions: Expr) -> str:
        symbols = sorted(Tuple(*expressions).free_symbols, key=str)
        return ", ".join(f"{x}={self.value(x)}" for x in symbols)

    def enclosure(self, x: Expr, place: Place = _FIRST_CELL) -> Interval:
        """Raises `ArithmeticError` for an expression that is not defined here."""
        return self._enclosed(x, place and place & axes_of(x))

    def _enclose(self, x: Expr, place: Place) -> Interval:
        if x.is_Rational:
            return iv.mpf(x.p) / x.q
        if x.is_Symbol:
            return self.enclosure(self.value(x, place))
        if x.is_Pow:
            return _power(self.enclosure(x.base, place), self._exactly(x.exp))
        if x in (S.ComplexInfinity, S.NaN, S.ImaginaryUnit):
            raise ArithmeticError(x)
        if x.is_Piecewise:
            chosen = next(value for value, condition in x.args if self._is_true(condition, place))
            return self.enclosure(chosen, place)
        if isinstance(x, Mean):
            parities = product(*([(), (int(axis),)] for axis in x.args[1:]))
            cells = [self.enclosure(x.args[0], place.union(*each)) for each in parities]
            return sum(cells) / len(cells)
        parts = [self.enclosure(each, place) for each in x.args]
        if x.is_Add:
            return sum(parts)
        if x.is_Mul:
            return math.prod(parts)
        if isinstance(x, Abs):
            return abs(parts[0])
        if isinstance(x, Max | Min):
            pick = max if isinstance(x, Max) else min
            return iv.mpf([pick(each.a for each in parts), pick(each.b for each in parts)])
        if isinstance(x, AnyMap):
            return 2 * parts[0] + 1 + sum(parts[1:])
        raise TypeError(f"{x} has no interval")

    def _is_true(self, condition: Basic, place: Place) -> bool:
        if condition == S.true or isinstance(condition, And):
            return all(self._is_true(each, place) for each in condition.args)
        margin = self.enclosure(condition.gts, place) - self.enclosure(condition.lts, place)
        if margin.a <= 0 < margin.b:
            raise FloatingPointError(f"{condition} is too close to call")
        return bool(margin.a > 0)


def _power(base: Interval, exponent: Expr) -> Interval:
    if (exponent < 0 and 0 in base) or (exponent.q > 1 and base.a <= 0):
        raise ArithmeticError(f"{base} to the power {exponent}")
    return base ** (int(exponent) if exponent.q == 1 else iv.mpf(exponent.p) / exponent.q)


PLAIN_SAMPLES = [Sample(number, is_scaled=False) for number in range(200)]
SCALED_SAMPLES = [Sample(number, is_scaled=True) for number in range(200)]
