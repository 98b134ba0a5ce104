"""That the error bound is no wider than it has to be.

The theorems of error_bound.py would also hold of a bound that allows everything, and so misses
every fault. These pin it from above.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from sympy import (
    ITE,
    Abs,
    And,
    Basic,
    Eq,
    Equivalent,
    Expr,
    Max,
    Min,
    Or,
    Piecewise,
    S,
    Symbol,
    exp,
    subsets,
    symbols,
)

from proofs.outcome import PROVED, Outcome, refuted
from proofs.provers.arrays import Symbolic, expression
from proofs.provers.inequalities import holds
from proofs.theorem import Claims, by_enumeration, by_z3
from proofs.theorems.error_bound import unknown
from spec.principles import exact
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.tally import Tally
from steplaw.numbers.formats import FLOAT32

a, b, c, least = symbols("a b c least", real=True)
e, e1, e2 = symbols("e e1 e2", nonnegative=True)
NO_MARK = np.False_


def _growth(roundings: Any) -> Expr:
    return Symbol(f"growth_{int(roundings)}", positive=True)


class _Counting(EnclosureArithmetic):
    """The growth of each number of roundings is a symbol of its own."""

    def __init__(self, tracks_grain: bool = False) -> None:
        super().__init__(FLOAT32, tracks_grain=tracks_grain)
        self.underflow = Symbolic(Symbol("eta", positive=True))  # type: ignore[assignment]

    def growth(self, roundings: Any) -> Any:
        return Symbolic(_growth(roundings))

    growths = growth


def _mark(name: str) -> Any:
    return Symbolic(Symbol(f"mark_{name}", real=True) > 0)


def _operand(name: str, depth: int, terms: int, tracks_grain: bool = False) -> Enclosure:
    names = ("magnitude", "reach", "inherited", "grain")
    sizes = {each: Symbolic(Symbol(f"{each}_{name}", nonnegative=True)) for each in names}
    ar = _Counting(tracks_grain)
    return unknown(name, ar, depth=depth, terms=terms, may_overflow=_mark(name), **sizes)


def _ranging(value: Expr, error: Expr, mark: Any = NO_MARK) -> Any:
    known = Range(Symbolic(value), Symbolic(error), mark)
    return SimpleNamespace(range=lambda: known, stored=lambda: known, ar=None)


def _has(found: Any, given: Sequence[Basic] = (), **fields: Any) -> Outcome:
    def agrees(name: str, expected: Any) -> Basic:
        seen, wanted = expression(getattr(found, name)), expression(expected)
        if name == "may_overflow":
            return Equivalent(seen.rewrite(ITE) if seen.is_Piecewise else seen, wanted)
        return Eq(seen, wanted, evaluate=False)

    return holds(And(*(agrees(*each) for each in fields.items())), given)


def _is_marked(x: Enclosure) -> Basic:
    grown = expression(x.reach) * (1 + _growth(x.depth + x.terms - 1))
    return Or(expression(x.may_overflow), grown > exact(FLOAT32.largest))


@by_z3("oracle", control="the errors of a product are said to add", cross_term=0)
def sums_and_products_are_tight(cross_term: int = 1) -> Claims:
    """A sum and a product have exactly the magnitude and the reach of their multiplied-out terms,
    and the error that they inherit is attained at the ends of their operands' ranges. They are
    marked only if an operand may overflow. The counts are checked on one pair of operands."""
    x, y = _operand("x", 2, 3), _operand("y", 5, 7)
    for z, value in ((x + y, x.value + y.value), (x - y, x.value - y.value)):
        added = {f: getattr(x, f) + getattr(y, f) for f in ("magnitude", "reach", "inherited")}
        grain, marked = np.minimum(x.grain, y.grain), x.may_overflow | y.may_overflow
        yield _has(z, value=value, **added, grain=grain, may_overflow=marked, depth=5, terms=10)
    multiplied = {
        f: getattr(x, f) * getattr(y, f) for f in ("value", "magnitude", "reach", "grain")
    }
    reached = (abs(x.value) + x.inherited) * (abs(y.value) + y.inherited) - abs(x.value * y.value)
    reached = reached - (1 - cross_term) * x.inherited * y.inherited
    marked = Or(_is_marked(x), _is_marked(y))
    yield _has(x * y, **multiplied, inherited=reached, may_overflow=marked, depth=8, terms=21)


@by_z3("oracle", control="an input is said to count no rounding", roundings=0)
def inputs_are_tight(roundings: int = 1) -> Claims:
    """A new input has exactly the error that it was given, the magnitude of the far end of its
    range, and one rounding. So has a number that is converted or kept, unless a promise caps it.
    Only a decay rate is widened, and only to 1."""
    ar, mark = _Counting(), _mark("x")
    reach = Piecewise((Max(Abs(a) + e, 1), Abs(a) + e > 0), (0, True))
    sizes = {"value": a, "magnitude": Abs(a) + e, "reach": reach, "inherited": e, "grain": 0}
    x = _ranging(a, e, mark)
    for z in (ar.inexact(*x.range()), ar.kept(x), ar.converted(x)):
        yield _has(z, **sizes, may_overflow=mark, roundings=roundings)
    capped = Piecewise((Min(e, Abs(a) + 2), Abs(a) <= 2), (e, True))
    yield _has(ar.kept(x, at_most=2), value=a, inherited=capped)
    yield _has(ar.scalar(0.75), value=0.75, inherited=0, may_overflow=False)
    y = _operand("y", 2, 3)
    widened = {name: np.maximum(getattr(y, name), 1) for name in ("magnitude", "reach")}
    yield _has(y.ar.decay_rate(y), **widened, grain=np.minimum(y.grain, 1))
    yield _has(y.ar.converted(y), magnitude=y.magnitude, roundings=4)


@by_z3("oracle", control="a root is said to be allowed 4 roundings", allowance=4)
def roots_and_reciprocals_are_tight(allowance: int = 8) -> Claims:
    """The error of a reciprocal, and of a square root before its allowance of 8 roundings, is
    attained at the end of the operand's range that is nearer to zero. A root is marked only if its
    operand is, or may be negative. Zero over a finite number that is not zero is exactly zero."""
    ar, mark = _Counting(), _mark("y")
    _, reciprocal = ar.as_divisor(_ranging(a, e))
    yield _has(reciprocal, [e < Abs(a)], value=1 / a, inherited=1 / (Abs(a) - e) - 1 / Abs(a))
    root, low = symbols("root low", positive=True)
    moved = (root - low) + _growth(allowance) * (2 * root - low)
    z = ar.sqrt(_ranging(root**2, root**2 - low**2))
    yield _has(z, [low <= root], value=root, inherited=moved)
    yield _has(ar.sqrt(_ranging(S.Zero, root**2)), inherited=root * (1 + _growth(allowance)))
    yield _has(ar.sqrt(_ranging(a, e, mark)), may_overflow=Or(expression(mark), a < e))
    x, divisor = _operand("x", 2, 3), _ranging(a, e, mark)
    z, whole = x / divisor, x * x.ar.as_divisor(divisor)[1]
    vanishes = And(Eq(expression(x.reach), 0), ~expression(x.may_overflow | mark))
    names = ("magnitude", "reach", "inherited")
    yield _has(z, [e < Abs(a), vanishes], **dict.fromkeys(names, 0), may_overflow=False)
    same = {name: getattr(whole, name) for name in (*names, "may_overflow")}
    yield _has(z, [e < Abs(a), ~vanishes], **same, value=x.value / Symbolic(a))


@by_z3("oracle", control="a test of exactly 0 is said to be open", is_shut=lambda: c < -e)
def selections_are_tight(is_shut: Any = lambda: c <= -e) -> Claims:
    """If the test is unmarked and its range lies on one side, a selection has exactly the range and
    the mark of the operand on that side. Otherwise it has the smallest range that holds both, and
    any of the three marks. A maximum reaches as high as its operands, and is marked if one is."""
    low, high = Min(a - e1, b - e2), Max(a + e1, b + e2)
    for test, first, second in np.eye(4, 3, dtype=bool):
        z = _Counting().select(
            _ranging(c, e, test), _ranging(a, e1, first), _ranging(b, e2, second)
        )
        either = (low + high) / 2, (high - low) / 2, bool(test | first | second)
        sides = [(a, e1, bool(first)), (b, e2, bool(second))]
        conditions = [And(c > e, not test), And(is_shut(), not test)]
        for (value, error, mark), given in zip(
            (*sides, either), (*conditions, ~Or(*conditions)), strict=True
        ):
            if given != S.false:
                yield _has(z, [given], value=value, inherited=error, may_overflow=mark)
    marks = _mark("x"), _mark("y")
    z = _Counting().maximum(_ranging(a, e1, marks[0]), _ranging(b, e2, marks[1]))
    yield _has(
        z,
        value=Max(a, b),
        inherited=Max(a + e1, b + e2) - Max(a, b),
        may_overflow=marks[0] | marks[1],
    )


@by_z3("oracle", control="the operand's range is said to count twice", times=2)
def cube_roots_and_overflows_are_tight(times: int = 1) -> Claims:
    """The error of an inverse cube root, before its allowance, is attained at the low end of its
    operand's range. If its operand or a divisor may overflow, the error reaches to 0 and no
    further, unless it is larger anyway."""
    ar, (root, share, allowance) = _Counting(), symbols("root share allowance", positive=True)
    for is_marked in (np.False_, np.True_):
        z = ar.inverse_cbrt(_ranging(root**-3, (1 - share**3) / root**3, is_marked))
        z.inherited = expression(z.inherited).replace(exp, lambda _: 1 + allowance)
        moved = times * (root / share - root)
        error = Max(moved + allowance * (root + moved), root if is_marked else 0, evaluate=False)
        yield _has(z, [share <= 1], value=root, inherited=error)
    _, reciprocal = ar.as_divisor(_ranging(root, root * (1 - share), np.True_))
    yield _has(reciprocal, [share <= 1], inherited=Max(1 / share - 1, 1) / root)


@by_enumeration("oracle", control="grains are said to be capped at 2", cap=2)
def grains_are_lowest_bits(cap: int = 1) -> Claims:
    """For every finite float16 number as an exact input, the grain is its lowest set bit, capped at
    1, and infinite for zero. An input with an error has no grain."""
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)].astype(np.float64)
    expected = np.full(values.shape, np.inf)
    for bit in (2.0**n for n in range(-24, cap)):
        expected[(values % bit == 0) & (values != 0)] = bit
    ar = EnclosureArithmetic(FLOAT32, tracks_grain=True)
    for among in (slice(None), values % 1 == 0):  # whole numbers alone take a shorter way
        wrong = values[among][ar.cells(values[among]).grain != expected[among]]
        yield refuted(f"at {wrong[0]}") if wrong.size else PROVED
    inexact = ar.within(Range(values, np.float64(0.5), NO_MARK))
    yield refuted("an inexact input has a grain") if inexact.grain.any() else PROVED


@by_enumeration("oracle", control="a sum is said to drop its axes", keepdims=False)
def sums_count_their_terms(keepdims: bool = True) -> Claims:
    """Along any axes of a tensor whose one to three sides are 1, 2 or 3, a sum has NumPy's shape,
    and counts one term for each cell that it adds, and so does its tally. An error that the cells
    share is added once for each. A sum of nothing is 0."""
    ar = EnclosureArithmetic(FLOAT32)
    for shape in (each for rank in (1, 2, 3) for each in product((1, 2, 3), repeat=rank)):
        x = replace(ar.inexact(np.ones(shape), 1.0, NO_MARK), tally=Tally(0.0, 1.0, 1.0))
        for axes in (each for each in subsets(range(len(shape))) if each):
            z, cells = ar.sum_along(x, *axes), np.ones(shape).sum(axes, keepdims=keepdims)
            counts = z.inherited, getattr(z.tally, "terms", 0), np.full(np.shape(z.value), z.terms)
            is_right = all(np.array_equal(each, cells) for each in counts)
            yield PROVED if is_right else refuted(f"{shape}, along {axes}")
    yield PROVED if ar.sum([]).value == 0 else refuted("a sum of nothing")
