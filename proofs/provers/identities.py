"""Equations over the reals. A normal form proves them, and interval arithmetic refutes them."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

from mpmath import iv
from sympy import Abs, And, Basic, Expr, Max, Min, Rational, S, Tuple

from proofs.outcome import PROVED, Outcome, refuted, undecided
from proofs.provers.normal_form import NormalForm

Interval: TypeAlias = Any
Point: TypeAlias = Mapping[Expr, Expr]

_SCALES = (S.One, S.One, S.NegativeOne, S.Zero, S(256), Rational(1, 256))


def equal(
    found: Sequence[Any],
    expected: Sequence[Any],
    given: Sequence[Basic] = (),
    is_long: bool = False,
) -> Outcome:
    """That the two lists are equal for all reals that meet the hypotheses, wherever defined.

    Both must be defined at a sample point, so that the claim cannot be empty.
    """
    pairs = tuple((S(left), S(right)) for left, right in zip(found, expected, strict=True))
    return _equal(pairs, tuple(given), is_long)


@cache  # a choice or a changed operator leaves most claims as they were
def _equal(pairs: Sequence[tuple[Expr, Expr]], given: Sequence[Basic], is_long: bool) -> Outcome:
    symbols = Tuple(*pairs, *given).free_symbols
    point = next(_points(symbols, given), None)
    if point is None:
        return undecided("no sample point meets the hypotheses")
    if witness := _difference(pairs, point):
        return refuted(witness)
    is_defined = not any(left.has(S.ComplexInfinity) for left, _ in pairs)
    for hides_roots in (True, False) if is_defined else ():
        normal = NormalForm(given, is_long, hides_roots)
        if all(normal.same(left, right) for left, right in pairs):
            return PROVED
    # They may part only beyond a switch or a limit.
    for point in _points(symbols, given, scales=_SCALES):
        with suppress(ArithmeticError):
            if witness := _difference(pairs, point):
                return refuted(witness)
    return undecided("the sides agree at the sample points, but their normal forms differ")


def _difference(pairs: Sequence[tuple[Expr, Expr]], point: Point) -> str | None:
    """Raises `ArithmeticError` if an expected value is not defined at the point."""
    enclose = _encloser(point)
    for left, right in pairs:
        wanted = enclose(right)
        try:
            seen = enclose(left)
        except FloatingPointError:
            return None
        except ArithmeticError:
            return f"undefined at {_shown(point)}"
        if 0 not in seen - wanted:
            return f"{float(seen.mid):.6g} != {float(wanted.mid):.6g} at {_shown(point)}"
    return None


def _points(
    symbols: set[Expr], given: Sequence[Basic], scales: Sequence[Expr] = (S.One,)
) -> Iterator[Point]:
    chance, scaling = random.Random(0), random.Random(0)
    ordered = sorted(symbols, key=str)
    for _ in range(200):
        sixty_fourths = chance.sample(range(3, 64), len(ordered))
        scale = {_tensor_of(x): scaling.choice(scales) for x in ordered}
        point = {
            x: S(2 + n % 4) if x.is_integer else Rational(n, 64) * scale[_tensor_of(x)]
            for x, n in zip(ordered, sixty_fourths, strict=True)
        }
        if all(S(each).xreplace(point) for each in given):
            yield point


def _tensor_of(cell: Expr) -> str:
    return str(cell).partition("_")[0]


def _shown(point: Point) -> str:
    return ", ".join(f"{x}={value}" for x, value in point.items())


def _encloser(point: Point) -> Callable[[Expr], Interval]:
    """The result raises `ArithmeticError` for an expression that is not defined at the point."""

    @cache
    def enclose(x: Expr) -> Interval:
        if x.is_Rational:
            return iv.mpf(x.p) / x.q
        if x.is_Symbol:
            return enclose(point[x])
        if x.is_Pow:
            return _power(enclose(x.base), x.exp.xreplace(point))
        if x in (S.ComplexInfinity, S.NaN, S.ImaginaryUnit):
            raise ArithmeticError(x)
        if x.is_Piecewise:
            return enclose(next(value for value, condition in x.args if is_true(condition)))
        parts = [enclose(each) for each in x.args]
        if x.is_Add:
            return sum(parts)
        if x.is_Mul:
            return math.prod(parts)
        if isinstance(x, Abs):
            return abs(parts[0])
        if isinstance(x, Max | Min):
            pick = max if isinstance(x, Max) else min
            return iv.mpf([pick(each.a for each in parts), pick(each.b for each in parts)])
        raise TypeError(f"{x} has no interval")

    def is_true(condition: Basic) -> bool:
        if condition == S.true or isinstance(condition, And):
            return all(map(is_true, condition.args))
        margin = enclose(condition.gts) - enclose(condition.lts)
        if margin.a <= 0 < margin.b:
            raise FloatingPointError(f"{condition} is too close to call")
        return bool(margin.a > 0)

    return enclose


def _power(base: Interval, exponent: Expr) -> Interval:
    if (exponent < 0 and 0 in base) or (exponent.q > 1 and base.a <= 0):
        raise ArithmeticError(f"{base} to the power {exponent}")
    return base ** (int(exponent) if exponent.q == 1 else iv.mpf(exponent.p) / exponent.q)
