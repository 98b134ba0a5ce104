"""Expressions as ratios of polynomials, in which roots, maxima and means are further variables.

So is each comparison, as 1 where it holds and 0 where not, which covers both sides of a switch.

Two roots share a variable only when their radicands are equal as ratios. So a difference that
comes out as zero is zero wherever it is defined; one that does not may still be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, TypeAlias

from sympy import ZZ, Abs, And, Basic, Expr, Function, Gt, Lt, Max, Min, Mul, Pow, Rational, S, ring

Polynomial: TypeAlias = Any


@cache
def _ring(size: int) -> Any:
    return ring(f"x:{size}", ZZ)[0]


@dataclass(frozen=True, eq=False)
class _Ratio:
    top: Polynomial
    bottom: Polynomial

    def __add__(self, other: "_Ratio") -> "_Ratio":
        if self.bottom == other.bottom:
            return _Ratio(self.top + other.top, self.bottom)
        return _Ratio(self.top * other.bottom + other.top * self.bottom, self.bottom * other.bottom)

    def __mul__(self, other: "_Ratio") -> "_Ratio":
        return _Ratio(self.top * other.top, self.bottom * other.bottom)

    def __pow__(self, exponent: int) -> "_Ratio":
        top, bottom = (self.bottom, self.top) if exponent < 0 else (self.top, self.bottom)
        return _Ratio(top ** abs(exponent), bottom ** abs(exponent))

    def __neg__(self) -> "_Ratio":
        return _Ratio(-self.top, self.bottom)

    def gap(self, other: "_Ratio") -> Polynomial:
        return (self + -other).top


def _has_root(x: Expr) -> bool:
    return x.has(Abs) or not all(power.exp.is_integer for power in x.atoms(Pow))


class NormalForm:
    """In a long expression, divisors of more than two symbols are variables too.

    With `hides_roots`, a root's power is not known to be its radicand, and its reciprocal is
    another variable. That proves less, but far sooner where roots stand within roots.
    """

    def __init__(
        self,
        follows: Callable[[Basic], bool] | None = None,
        is_long: bool = False,
        hides_roots: bool = False,
    ) -> None:
        """`follows` says whether a claim follows from the hypotheses, if there are any."""
        self._proves, self._is_long, self._hides_roots = follows, is_long, hides_roots
        self._ring = _ring(96 if is_long else 48)
        self._atoms: list[tuple[Any, list[_Ratio]]] = []  # each variable's kind and arguments
        self._ratio = cache(self._convert)

    def same(self, left: Expr, right: Expr) -> bool:
        return self._same(self._ratio(left), self._ratio(right))

    @property
    def is_complete(self) -> bool:
        """Whether sides that were not the same are different: every variable is a free symbol."""
        return not self._proves and all(getattr(x, "is_Symbol", False) for x, _ in self._atoms)

    def _same(self, left: _Ratio, right: _Ratio) -> bool:
        gap = left.gap(right)
        for index, (kind, arguments) in reversed(list(enumerate(self._atoms))):
            if type(kind) is int and gap.degree(index) >= kind:
                gap = gap.prem((self._variable(index) ** kind).gap(arguments[0]), index)
        return not gap

    def _convert(self, x: Expr) -> _Ratio:
        if x.is_Rational:
            return _Ratio(self._ring(x.p), self._ring(x.q))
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
        if isinstance(x, Min):
            return -self._atom("maximum", *(-self._ratio(each) for each in x.args))
        if x.is_Piecewise and x.args[-1].cond == S.true:
            result = self._ratio(x.args[-1].expr)
            for value, condition in reversed(x.args[:-1]):
                result += self._indicator(condition) * (self._ratio(value) + -result)
            return result
        if isinstance(x, Function):  # such as a mean, of which nothing is assumed
            return self._atom((x.func, x.args[1:]), self._ratio(x.args[0]))
        raise TypeError(f"{x} has no normal form")

    def _indicator(self, condition: Basic) -> _Ratio:
        if isinstance(condition, And):
            return reduce(_Ratio.__mul__, map(self._indicator, condition.args))
        if not isinstance(condition, Gt | Lt):
            raise TypeError(f"{condition} has no normal form")
        margin = self._ratio(condition.gts - condition.lts)
        leading = Rational(margin.top.LC, margin.bottom.LC)
        if not margin.gap(self._ratio(leading)):  # it is a constant
            return self._ratio(S.One if leading > 0 else S.Zero)
        return self._atom("is positive", margin * self._ratio(1 / abs(leading)))

    def _product(self, factors: Sequence[Expr]) -> _Ratio:
        roots = [each for each in factors if each.is_Pow and abs(each.exp) == S.Half]
        if len(roots) < 2:
            return reduce(_Ratio.__mul__, map(self._ratio, factors))
        # Where the roots are defined, their product is the root of the product.
        radicand = self._ratio(Mul(*(each.base ** (2 * each.exp) for each in roots)))
        others = Mul(*(each for each in factors if each not in roots))
        return self._atom("root" if self._hides_roots else 2, radicand) * self._ratio(others)

    def _power(self, base: Expr, exponent: Expr) -> _Ratio:
        known, symbolic = exponent.as_coeff_Add()
        if symbolic:
            return self._atom(Pow(base, symbolic)) * self._ratio(base**known)
        if known.q > 1 and self._hides_roots:
            root = self._atom(("root", known.q, known < 0, base.free_symbols), self._ratio(base))
            return root ** int(abs(known.p))
        if known.q > 1:
            return self._atom(int(known.q), self._ratio(base)) ** int(known.p)
        if known < 0 and (_has_root(base) or (self._is_long and len(base.free_symbols) > 2)):
            # Clearing such divisors would make later steps' polynomials far too long.
            return self._atom("reciprocal", self._ratio(base)) ** int(-known)
        return self._ratio(base) ** int(known)

    def _candidates(self, x: Expr) -> list[Expr]:
        """The arguments of nested maxima, less those that the hypotheses rule out."""
        if x.is_Mul and x.has(Max):
            factor, rest = x.as_independent(Max)
            if isinstance(rest, Max) and self._follows(factor >= 0):
                return [factor * each for each in self._candidates(rest)]
        if not isinstance(x, Max):
            return [x]
        found = [each for argument in x.args for each in self._candidates(argument)]
        if len(found) == 2 and not _has_root(x):
            for larger, smaller in (found, found[::-1]):
                if self._follows(larger >= smaller):
                    return [larger]
        return found

    def _follows(self, claim: Basic) -> bool:
        return self._proves is not None and self._proves(claim)

    def _variable(self, index: int) -> _Ratio:
        return _Ratio(self._ring.gens[index], self._ring.one)

    def _atom(self, kind: Any, *arguments: _Ratio) -> _Ratio:
        """A whole number as `kind` is the degree of a root."""
        for index, (known_kind, known) in enumerate(self._atoms):
            if (
                known_kind == kind
                and self._among(known, arguments)
                and self._among(arguments, known)
            ):
                return self._variable(index)
        self._atoms.append((kind, list(arguments)))
        return self._variable(len(self._atoms) - 1)

    def _among(self, some: Sequence[_Ratio], others: Sequence[_Ratio]) -> bool:
        return all(any(self._same(each, other) for other in others) for each in some)
