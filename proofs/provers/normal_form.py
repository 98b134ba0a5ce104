"""Expressions as ratios of polynomials, in which roots and maxima are further variables.

Two roots share a variable only when their radicands are equal as ratios. So a difference that
comes out as zero is zero wherever it is defined; one that does not may still be.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, TypeAlias

from sympy import ZZ, Abs, Basic, Expr, Max, Mul, Pow, S, ring

from proofs.outcome import PROVED
from proofs.provers.inequalities import holds

Polynomial: TypeAlias = Any

_RING, *_VARIABLES = ring("x:48", ZZ)


@dataclass(frozen=True, eq=False)
class _Ratio:
    top: Polynomial
    bottom: Polynomial = _RING.one

    def __add__(self, other: "_Ratio") -> "_Ratio":
        if self.bottom == other.bottom:
            return _Ratio(self.top + other.top, self.bottom)
        return _Ratio(self.top * other.bottom + other.top * self.bottom, self.bottom * other.bottom)

    def __mul__(self, other: "_Ratio") -> "_Ratio":
        return _Ratio(self.top * other.top, self.bottom * other.bottom)

    def __pow__(self, exponent: int) -> "_Ratio":
        top, bottom = (self.bottom, self.top) if exponent < 0 else (self.top, self.bottom)
        return _Ratio(top ** abs(exponent), bottom ** abs(exponent))

    def gap(self, other: "_Ratio") -> Polynomial:
        return (self + _Ratio(-other.top, other.bottom)).top


def _has_root(x: Expr) -> bool:
    return x.has(Abs) or not all(power.exp.is_integer for power in x.atoms(Pow))


class NormalForm:
    def __init__(self, given: Sequence[Basic]) -> None:
        self._given = given
        self._atoms: list[tuple[Any, list[_Ratio]]] = []  # each variable's kind and arguments
        self._ratio = cache(self._convert)

    def same(self, left: Expr, right: Expr) -> bool:
        return self._same(self._ratio(left), self._ratio(right))

    def _same(self, left: _Ratio, right: _Ratio) -> bool:
        gap = left.gap(right)
        for index, (kind, arguments) in reversed(list(enumerate(self._atoms))):
            if type(kind) is int and gap.degree(index) >= kind:
                gap = gap.prem(_Ratio(_VARIABLES[index] ** kind).gap(arguments[0]), index)
        return not gap

    def _convert(self, x: Expr) -> _Ratio:
        if x.is_Rational:
            return _Ratio(_RING(x.p), _RING(x.q))
        if x.is_Symbol:
            return self._atom(x)
        if x.is_Add:
            return reduce(_Ratio.__add__, map(self._ratio, x.args))
        if x.is_Mul:
            return self._product(x.args)
        if x.is_Pow:
            return self._power(*x.args)
        if isinstance(x, Abs):
            return self._atom(2, self._ratio(x.args[0]) ** 2)
        if isinstance(x, Max):
            first, *others = map(self._ratio, self._candidates(x))
            return self._atom("maximum", first, *others) if others else first
        raise TypeError(f"{x} has no normal form")

    def _product(self, factors: Sequence[Expr]) -> _Ratio:
        roots = [each for each in factors if each.is_Pow and abs(each.exp) == S.Half]
        if len(roots) < 2:
            return reduce(_Ratio.__mul__, map(self._ratio, factors))
        # Where the roots are defined, their product is the root of the product.
        radicand = self._ratio(Mul(*(each.base ** (2 * each.exp) for each in roots)))
        others = Mul(*(each for each in factors if each not in roots))
        return self._atom(2, radicand) * self._ratio(others)

    def _power(self, base: Expr, exponent: Expr) -> _Ratio:
        known, symbolic = exponent.as_coeff_Add()
        if symbolic:
            return self._atom(Pow(base, symbolic)) * self._ratio(base**known)
        if known.q > 1:
            return self._atom(int(known.q), self._ratio(base)) ** int(known.p)
        if known < 0 and _has_root(base):
            # Clearing such divisors would make later steps' polynomials far too long.
            return self._atom("reciprocal", self._ratio(base)) ** int(-known)
        return self._ratio(base) ** int(known)

    def _candidates(self, x: Expr) -> list[Expr]:
        """The arguments of nested maxima, less those that the hypotheses rule out."""
        if not isinstance(x, Max):
            return [x]
        found = [each for argument in x.args for each in self._candidates(argument)]
        if len(found) == 2 and not _has_root(x):
            for larger, smaller in (found, found[::-1]):
                if holds(larger >= smaller, self._given) == PROVED:
                    return [larger]
        return found

    def _atom(self, kind: Any, *arguments: _Ratio) -> _Ratio:
        """A whole number as `kind` is the degree of a root."""
        for index, (known_kind, known) in enumerate(self._atoms):
            if (
                known_kind == kind
                and self._among(known, arguments)
                and self._among(arguments, known)
            ):
                return _Ratio(_VARIABLES[index])
        self._atoms.append((kind, list(arguments)))
        return _Ratio(_VARIABLES[len(self._atoms) - 1])

    def _among(self, some: Sequence[_Ratio], others: Sequence[_Ratio]) -> bool:
        return all(any(self._same(each, other) for other in others) for each in some)
