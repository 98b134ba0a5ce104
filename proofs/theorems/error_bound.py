"""The oracle's error bound, by induction over the operations of `bound/enclosure.py`.

In the standard model with underflow, a rounding moves x by at most u*|x| + eta, and leaves 0 alone.
Take any evaluation, with exact result t and computed result c, in which no product meets more than
k roundings. With A = (1 + u)^k and B = (1 + u + eta)^k, the invariant is

    |t| <= magnitude <= reach,    reach = 0 or reach >= 1,
    |c - t| <= (A - 1) * magnitude + (B - A) * reach.

An operation is taken as exact, and its rounding as a step of its own, so fused and widened
evaluations are covered. The bookkeeping itself is taken over the reals.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from sympy import (
    Abs,
    And,
    Basic,
    Eq,
    Expr,
    Implies,
    Max,
    Or,
    Rational,
    S,
    Symbol,
    cbrt,
    exp,
    sqrt,
    symbols,
)

from proofs.provers.arrays import MATH, Symbolic, expression
from proofs.provers.branches import Path, every_path
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.theorem import Claims, by_both, by_z3
from spec.principles import exact
from steplaw.bound import enclosure
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.moves import move_of
from steplaw.numbers.formats import FLOAT32, FLOAT64, FORMATS, Format

u, eta = symbols("u eta", positive=True)
growth = Symbol("growth", nonnegative=True)

Operation = Callable[[Any, Any], Any]


class AnyGrowth(EnclosureArithmetic):
    """B - 1 is a symbol, whatever the number of roundings."""

    def __init__(self, fmt: Format = FLOAT32, tracks_grain: bool = False) -> None:
        super().__init__(fmt, tracks_grain=tracks_grain)

    def growth(self, roundings: float) -> Any:
        return Symbolic(growth)


def unknown(name: str, ar: EnclosureArithmetic | None = None, **known: Any) -> Enclosure:
    """Any enclosure, apart from the fields given."""
    sizes = ("magnitude", "reach", "inherited", "grain")
    fields: dict[str, Any] = {each: Symbolic(Symbol(f"{each}_{name}")) for each in sizes}
    fields |= {"value": Symbolic(Symbol(f"value_{name}", real=True))}
    fields |= {"may_overflow": np.False_, "depth": 1, "terms": 1}
    return Enclosure(ar or AnyGrowth(), **fields | known)


def _covers(x: Enclosure, t: Expr) -> Basic:
    magnitude, reach = expression(x.magnitude), expression(x.reach)
    return And(Abs(t) <= magnitude, magnitude <= reach, Or(Eq(reach, 0), reach >= 1))


def _bound(x: Enclosure, a: Expr, b: Expr) -> Expr:
    return (a - 1) * expression(x.magnitude) + (b - a) * expression(x.reach)


def _near(x: Enclosure, t: Expr) -> Basic:
    return Abs(t - expression(x.value)) <= expression(x.inherited)


s, t, c, a, b, a1, a2, b1, b2, e1, e2, value = symbols(
    "s t c A B A1 A2 B1 B2 e1 e2 value", real=True
)
error = Symbol("error", nonnegative=True)


@by_z3("oracle", control="an input may be off by twice its error", off=2)
def bound_holds_for_inputs(off: int = 1) -> Claims:
    """A new input starts the induction: every number within its error of its value is covered by
    its magnitude, its reach and its inherited error. It is allowed one rounding. Marking it as a
    decay rate only widens it."""
    ar = AnyGrowth()
    x = ar.inexact(Symbolic(value), Symbolic(error), np.False_)
    for each in (x, ar.decay_rate(x)):
        goal = And(_covers(each, t), _near(each, t), S(each.roundings) >= 1)
        yield holds(goal, [Abs(t - value) <= off * error])


@by_z3("oracle", control="underflow is left out of B", underflow=0)
def bound_holds_through_a_rounding(underflow: Expr = eta) -> Claims:
    """If a result is within the bound for k roundings, then once rounded it is within the bound for
    k + 1. Neither A nor B - A falls as k grows, so fewer roundings are covered too."""
    x, moved = unknown("x"), Symbol("moved", real=True)
    next_a, next_b = a * (1 + u), b * (1 + u + underflow)
    size = expression(x.magnitude) + _bound(x, a, b)
    given = [_covers(x, t), a >= 1, b >= a]
    yield holds(Abs(c) <= size, [*given, Abs(c - t) <= _bound(x, a, b)])
    rounding = [Abs(moved) <= u * size + eta, Implies(Eq(size, 0), Eq(moved, 0))]
    yield holds(_bound(x, a, b) + Abs(moved) <= _bound(x, next_a, next_b), [*given, *rounding])
    yield holds(And(next_a >= a, next_b - next_a >= b - a), given)


@by_z3("oracle", control="the bound of a product is used for a sum", shipped=[operator.mul])
def bound_holds_for_sums(shipped: Any = (operator.add, operator.sub)) -> Claims:
    """If two results are within their bounds for k roundings, so are their exact sum and
    difference. The inherited errors of the operands cover those of the result."""
    x, y = unknown("x"), unknown("y")
    for operation, meant in zip(shipped, (operator.add, operator.sub), strict=False):
        z = operation(x, y)
        yield holds(_covers(z, meant(s, t)), [_covers(x, s), _covers(y, t)])
        yield holds(_near(z, meant(s, t)), [_near(x, s), _near(y, t)])
        given = [Abs(e1) <= _bound(x, a, b), Abs(e2) <= _bound(y, a, b)]
        yield holds(Abs(meant(e1, e2)) <= _bound(z, a, b), given)


def _without_cross_term(x: Enclosure, y: Enclosure) -> Enclosure:
    z = x * y
    return replace(z, inherited=z.inherited - x.inherited * y.inherited)


@by_z3("oracle", control="the product of the two errors is left out", multiply=_without_cross_term)
def bound_holds_for_products(multiply: Operation = operator.mul) -> Claims:
    """If two results are within their bounds for j and k roundings, their exact product is within
    its bound for j + k. The inherited errors of the operands cover that of the result."""
    x, y = unknown("x"), unknown("y")
    z, (mx, my, rx, ry) = (
        multiply(x, y),
        map(expression, (x.magnitude, y.magnitude, x.reach, y.reach)),
    )
    covered = [_covers(x, s), _covers(y, t)]
    yield holds(_covers(z, s * t), covered)
    shifted = expression(x.value) + e1, expression(y.value) + e2
    yield holds(_near(z, shifted[0] * shifted[1]), [_near(x, shifted[0]), _near(y, shifted[1])])
    # First for any two bounds, then for ours.
    bx, by = symbols("bound_x bound_y")
    spread = (mx + bx) * (my + by) - mx * my
    given = [Abs(s) <= mx, Abs(t) <= my, Abs(e1) <= bx, Abs(e2) <= by]
    yield holds(Abs((s + e1) * (t + e2) - s * t) <= spread, given)
    ours = spread.xreplace({bx: _bound(x, a1, b1), by: _bound(y, a2, b2)})
    given = [mx >= 0, my >= 0, mx <= rx, my <= ry, a1 >= 1, b1 >= a1, a2 >= 1, b2 >= a2]
    yield holds(ours <= _bound(z, a1 * a2, b1 * b2), given)


def _counted(name: str, path: Path) -> Enclosure:
    depth, more = symbols(f"depth_{name} more_terms_{name}", nonnegative=True)
    counts = {"depth": depth, "terms": 1 + more, "grain": Symbol(f"grain_{name}", nonnegative=True)}
    return unknown(name, None, **{field: Symbolic(each, path) for field, each in counts.items()})


def _on_every_path(goal: Callable[[Path], Basic]) -> Claims:
    for conditions, conclusion in every_path(goal):
        yield holds(Implies(And(*conditions), conclusion))


@by_z3("oracle", control="each operation rounds twice", own=2)
def roundings_are_counted(own: int = 1) -> Claims:
    """depth + terms - 1 is enough: a sum is allowed one rounding more than either operand, and a
    product one more than both together."""

    def goal(path: Path) -> Basic:
        x, y = _counted("x", path), _counted("y", path)
        j, k, added, multiplied = (expression(z.roundings) for z in (x, y, x + y, x * y))
        return And(added >= Max(j, k) + own, multiplied >= j + k + own)

    return _on_every_path(goal)


def _summed(x: Enclosure, y: Enclosure, z: Enclosure) -> tuple[Enclosure, Enclosure]:
    """`sum` over a tensor of the cells x and y and a tensor of z alone, and the same by `+`."""

    def tensor(*cells: Enclosure) -> Enclosure:
        arrays: Any = {
            name: np.array([getattr(cell, name) for cell in cells]) for name in _PER_CELL
        }
        return replace(cells[0], **arrays)

    y = replace(y, depth=x.depth, terms=x.terms)
    return x.ar.sum([tensor(x, y), tensor(z)]), x + y + z


_PER_CELL = ("value", "magnitude", "reach", "inherited", "grain")
_REGROUPINGS: list[Callable[..., tuple[Enclosure, Enclosure]]] = [
    lambda x, y, z: (x + y, y + x),
    lambda x, y, z: (x * y, y * x),
    lambda x, y, z: ((x + y) + z, x + (y + z)),
    lambda x, y, z: ((x * y) * z, x * (y * z)),
    lambda x, y, z: (x * (y + z), x * y + x * z),
    lambda x, y, z: (x * (y - z), -x * z + x * y),
    _summed,
]


@by_z3("oracle", control="terms that cancel are added", laws=[lambda x, y, z: (x, x + y - y)])
def regrouping_changes_no_bound(laws: Any = tuple(_REGROUPINGS)) -> Claims:
    """Commuting, associating, distributing, moving signs and summing by tensors change neither
    value, magnitude, reach, grain, depth nor the number of terms. So the bound of a rule covers
    every evaluation that multiplies out to the same products."""
    names = ("value", "magnitude", "reach", "grain", "depth", "terms")
    for law in laws:

        def goal(path: Path, law: Any = law) -> Basic:
            left, right = law(*(_counted(name, path) for name in "xyz"))
            return And(*(expression(getattr(left, f) == getattr(right, f)) for f in names))

        yield from _on_every_path(goal)


@by_both("oracle", control="the error is said to cover twice the underflow", underflows=2)
def range_covers_the_bound(underflows: int = 1) -> Claims:
    """The error that the oracle applies is at least the inherited error, plus the bound of the
    subject's evaluation, plus the bound of the oracle's own evaluation in float64. In every format,
    with and without flushed subnormals."""
    k = Symbol("k", integer=True, positive=True)
    # By induction on k: B - A <= k * eta * B, and the two formats' A - 1 add up to at most ours.
    next_a, next_b = a * (1 + u), b * (1 + u + eta)
    given = [a >= 1, b >= a, b - a <= k * eta * b]
    yield holds(next_b - next_a <= (k + 1) * eta * next_b, given)
    own = Symbol("u64", positive=True)
    given = [a1 >= 1, a2 >= 1, a1 + a2 - 1 <= a]
    yield holds(a1 * (1 + u) + a2 * (1 + own) - 1 <= a * (1 + u + own), given)
    for fmt, flushes in product(FORMATS.values(), (False, True)):
        ar = EnclosureArithmetic(fmt, flushes=flushes)
        lost = exact(fmt.smallest_normal) if flushes else exact(fmt.smallest_subnormal) / 2
        yield holds(exact(ar.underflow) >= lost + exact(FLOAT64.smallest_subnormal) / 2)
        yield holds(exact(ar.roundoff) >= exact(fmt.unit_roundoff) + exact(FLOAT64.unit_roundoff))

    def shipped_growth(path: Path) -> Basic:
        ar: Any = EnclosureArithmetic(FLOAT32)
        ar.roundoff, ar.underflow = Symbolic(u), Symbolic(eta)
        with mock.patch.object(enclosure, "math", MATH):
            return expression(ar.growth(Symbolic(k, path)))

    (finite,) = (found for _, found in every_path(shipped_growth) if found != S.Infinity)
    yield equal([finite], [(1 + u + eta) ** k - 1])
    ar = AnyGrowth()
    ar.underflow = Symbolic(eta)  # type: ignore[assignment]
    x = unknown("x", ar, depth=Symbolic(k))
    sizes = [expression(each) for each in (x.magnitude, x.reach, x.inherited)]
    needed = (a - 1) * sizes[0] + underflows * k * eta * (1 + growth) * sizes[1] + sizes[2]
    yield holds(expression(x.range().error) >= needed, [a <= 1 + growth, *(z >= 0 for z in sizes)])


@by_z3("oracle", control="half the largest number is said to be the limit", share=Rational(1, 2))
def overflow_is_foreseen(share: Expr = S.One) -> Claims:
    """A result that is not marked `may_overflow` is at most the largest finite number in size. A
    sum or a product is marked whenever one of its operands is."""
    x, y = unknown("x"), unknown("y")
    marked = [expression(z.range().may_overflow) for z in (x, y)]
    given = [_covers(x, t), a >= 1, a <= 1 + growth, Abs(c - t) <= _bound(x, a, 1 + growth)]
    yield holds(Or(marked[0], Abs(c) <= share * exact(FLOAT32.largest)), given)
    for z in (x + y, x * y):
        goal = Implies(Or(*marked), expression(z.range().may_overflow))
        yield holds(goal, [_covers(x, s), _covers(y, t)])


def _known_within(centre: Expr, radius: Expr = error, may_overflow: bool = False) -> Any:
    """An operand of which only the range matters."""
    known = Range(Symbolic(centre), Symbolic(radius), np.bool_(may_overflow))
    return SimpleNamespace(range=lambda: known, stored=lambda: known)


@by_z3("oracle", control="the divisor may be off by twice its error", off=2)
def bound_holds_for_quotients(off: int = 1) -> Claims:
    """If a divisor's range excludes zero, a new input covers the reciprocal of every divisor in it,
    and zero too if the divisor may overflow. The quotient has the bound of the product of the
    dividend and that input, or else the dividend has no reach, and the quotient's bound is zero."""
    x, divisor = unknown("x"), value + e2
    given = [error < Abs(value), Abs(e2) <= off * error, Abs(divisor) > 0]
    for overflows in (False, True):
        known = _known_within(value, may_overflow=overflows)
        _, reciprocal = x.ar.as_divisor(known)
        for each in (1 / divisor, *[S.Zero] * overflows):
            yield holds(_near(reciprocal, each), given)
            yield holds(_covers(reciprocal, each), given)
        # From here on, any new input will do.
        new = x.ar.inexact(Symbolic(1 / value), Symbolic(error), np.bool_(overflows))
        with mock.patch.object(x.ar, "as_divisor", return_value=(known.range(), new)):
            z, times = x / known, x * new
        sizes = [
            (expression(getattr(z, name)), expression(getattr(times, name)))
            for name in ("magnitude", "reach", "inherited")
        ]
        is_product = And(*(Eq(ours, theirs) for ours, theirs in sizes))
        is_zero = And(Eq(expression(x.reach), 0), *(Eq(ours, 0) for ours, _ in sizes))
        yield holds(Or(is_product, is_zero), [Abs(value) > 0])
        is_alike = Eq(expression(z.value), expression(times.value))
        yield holds(And(is_alike, z.roundings >= x.roundings + 2), [Abs(value) > 0])


@by_z3("oracle", control="the operand may be off by twice its error", off=2)
def bound_holds_for_roots_and_maxima(off: int = 1) -> Claims:
    """For every operand in its range, a square root, an inverse cube root (of a range above zero)
    and a maximum lie within the inherited error of the new input that they become, even when a root
    is off by its whole allowance. A square root is marked if its operand may be negative."""
    ar, slip = AnyGrowth(), Symbol("slip", real=True)
    positive, other = Symbol("value", positive=True), Symbol("value", nonpositive=True)
    for centre in (positive, other):
        z, near = ar.sqrt(_known_within(centre)), Abs(t - centre) <= off * error
        yield holds(_near(z, sqrt(t) * (1 + slip)), [near, t >= 0, Abs(slip) <= growth])
        yield holds(expression(z.may_overflow), [near, t < 0])
    z = ar.maximum(_known_within(a, e1), _known_within(b, e2))
    yield holds(_near(z, Max(s, t)), [Abs(s - a) <= e1, Abs(t - b) <= e2])
    z = ar.inverse_cbrt(_known_within(positive, error * positive))
    # Whatever the allowance is, it is the exponential of something, less one.
    moved = expression(z.inherited).replace(exp, lambda _: 1 + growth)
    near = [error < 1, Abs(t - positive) <= error * positive, Abs(slip) <= growth]
    yield holds(Abs((1 + slip) / cbrt(t) - expression(z.value)) <= moved, near)


@by_z3("oracle", control="the smaller operand's error is left out", counts_smaller=False)
def bound_of_a_maximum_is_tight(counts_smaller: bool = True) -> Claims:
    """The error of a maximum is that of the larger operand, or else how far the range of the
    smaller one reaches above the larger value. So it is never negative, and a maximum is exact if
    the larger operand is, and the other's range lies below it."""
    z = AnyGrowth().maximum(_known_within(a, e1), _known_within(b, e2))
    reached = Max(a + e1, b + e2) if counts_smaller else a + e1
    yield holds(Eq(expression(z.value + z.inherited), reached), [a >= b])
    yield holds(expression(z.inherited) >= 0, [e1 >= 0, e2 >= 0])


@by_z3("oracle", control="the test may be off by twice its error", off=2)
def bound_holds_for_selections(off: int = 1) -> Claims:
    """For every test and every two operands in their ranges, the one that the test selects lies
    within the inherited error of the new input that it becomes."""
    z = AnyGrowth().select(_known_within(value), _known_within(a, e1), _known_within(b, e2))
    given = [Abs(c - value) <= off * error, Abs(s - a) <= e1, Abs(t - b) <= e2]
    yield holds(_near(z, s), [*given, c > 0])
    yield holds(_near(z, t), [*given, c <= 0])


@by_z3("oracle", control="the promise may be broken by a factor of 2", off=2)
def bound_holds_for_what_is_kept(off: int = 1) -> Claims:
    """Every number in the range of an intermediate that is kept lies within the inherited error of
    the new input that it becomes. If the rule promises a largest size, which is assumed and not
    proved, that holds of every such number that keeps the promise."""
    ar, near = AnyGrowth(), Abs(t - value) <= error
    yield holds(_near(ar.kept(_known_within(value)), t), [near])
    yield holds(_near(ar.kept(_known_within(value), at_most=2), t), [near, Abs(t) <= off * 2])


@by_z3("oracle", control="the decay is said to be three times as large", decays=3)
def moves_are_bounded(decays: int = 1) -> Claims:
    """Let a new parameter be p + m, p - a*p + m or p*(1 - a) + m, for an exact a in (0, 1), where
    neither p nor m is zero. The error that the oracle takes for the move is at least the bound of
    m, or of m - a*p, with as many roundings as the whole and no underflow. The size that it takes
    is at least that error more than their magnitude."""
    ar = AnyGrowth()
    ar.underflow = 0
    share = Symbol("a", positive=True)
    decay, p, m = _exactly(ar, share), unknown("p", ar), unknown("m", ar)
    given = [share < 1, expression(p.magnitude) > 0, expression(m.magnitude) > 0]
    given += [expression(each.inherited) >= 0 for each in (p, m)]
    decayed = m - _exactly(ar, decays * share) * p
    updates = [(p + m, m), (p - decay * p + m, decayed), (p * (ar.one - decay) + m, decayed)]
    for new, own in updates:
        # Any new value will do, which keeps the queries small.
        move = move_of(p, replace(new, value=Symbolic(value)))
        needed = growth * expression(own.magnitude) + expression(own.inherited)
        yield holds(expression(move.error) >= needed, given)
        yield holds(expression(move.size - move.error) >= expression(own.magnitude), given)


def _exactly(ar: EnclosureArithmetic, number: Expr) -> Enclosure:
    return ar.inexact(Symbolic(number), np.float64(0), np.False_)
