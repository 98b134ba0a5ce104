"""What the half formats' bound adds to the induction of error_bound.py, and the resolution."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sympy import Abs, And, Basic, Eq, Expr, Implies, Max, Or, Rational, S, Symbol, symbols

from proofs.provers import grids
from proofs.provers.arrays import Symbolic, expression
from proofs.provers.inequalities import holds
from proofs.theorem import Claims, by_z3
from proofs.theorems.error_bound import AnyGrowth, growth, unknown
from spec.principles import exact
from steplaw.bound.allowed import resolutions
from steplaw.bound.enclosure import EnclosureArithmetic, Range
from steplaw.bound.half_enclosure import HalfArithmetic
from steplaw.bound.tally import POWER_OF_TWO, Tally
from steplaw.numbers import grid
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Format

s, t, e1, e2, slip, value = symbols("s t e1 e2 slip value", real=True)


def _tally(name: str) -> tuple[Tally, Basic]:
    """Any that is not of zero, with what is known of it."""
    depth, terms, least = (
        Symbol(f"{each}_{name}", real=True) for each in ("depth", "terms", "least")
    )
    given = And(Or(Eq(depth, POWER_OF_TWO), depth >= 0), Or(Eq(terms, 1), terms >= 2), least >= 0)
    return Tally(Symbolic(depth), Symbolic(terms), Symbolic(least)), given


def _is_power_of_two(x: Tally) -> Basic:
    return And(Eq(expression(x.depth), POWER_OF_TWO), Eq(expression(x.terms), 1))


@by_z3("oracle", control="a product with a power of two is said to round", spares_powers=False)
def tallies_count_every_rounding(spares_powers: bool = True) -> Claims:
    """Cell by cell, a sum is allowed one rounding more than either operand, and a product one more
    than both together, unless a factor is a power of two. Adding zero changes no count."""
    (x, of_x), (y, of_y) = _tally("x"), _tally("y")
    j, k, added, multiplied = (expression(z.roundings) for z in (x, y, x + y, x * y))
    is_exact = And(Or(_is_power_of_two(x), _is_power_of_two(y)), spares_powers)
    yield holds(added >= Max(j, k) + 1, [of_x, of_y])
    yield holds(And(multiplied >= j + k, Or(is_exact, multiplied >= j + k + 1)), [of_x, of_y])
    zero = Tally(POWER_OF_TWO, 0, x.least)
    yield holds(Eq(expression((x + zero).roundings), j), [of_x])


class _TwoGrowths(AnyGrowth):
    """The first that is asked for is that of the whole, and the second that of one product."""

    def __init__(self) -> None:
        super().__init__(BFLOAT16)
        self.whole, self.inner = symbols("whole inner", nonnegative=True)
        self._answers = [self.inner, self.whole]

    def growths(self, roundings: Any) -> Any:
        return Symbolic(self._answers.pop())


@by_z3("oracle", control="the products may be off by twice their growth", off=2)
def bound_holds_where_products_cancel(off: int = 1) -> Claims:
    """Let two products each be off by the growth of their own roundings, and their sum by that of
    all roundings. Then the result is within the half formats' bound, provided that it is within the
    general one."""
    ar = _TwoGrowths()
    x = unknown("x", ar)
    bound = expression(x._tallied_error(Tally(0, Symbolic(2), 0), more_roundings=0))
    magnitude, centre, inherited = map(expression, (x.magnitude, x.value, x.inherited))
    # First for the sum of the two errors, which keeps the second query small.
    errors = [Abs(e1) <= off * ar.inner * Abs(s), Abs(e2) <= off * ar.inner * Abs(t)]
    yield holds(Abs(e1 + e2) <= ar.inner * magnitude, [*errors, Abs(s) + Abs(t) <= magnitude])
    miss = Abs(e1 + slip * (s + e1))
    given = [Abs(e1) <= ar.inner * magnitude, Abs(s - centre) <= inherited, Abs(slip) <= ar.whole]
    yield holds(miss <= bound, [*given, magnitude >= 0, miss <= ar.whole * magnitude])


@by_z3("oracle", control="partial results are said to be twice the least normal number", margin=2)
def nothing_underflows_where_that_is_left_out(margin: int = 1) -> Claims:
    """No product of a sum or of a product is below its `least`. Where the bound leaves underflow
    out, there are at most two products, and whatever gives one of them, or their sum, on being
    multiplied by at most the reach is a normal number, even after all its roundings."""
    (x, of_x), (y, of_y) = _tally("x"), _tally("y")
    given = [of_x, of_y, Abs(s) >= expression(x.least), Abs(t) >= expression(y.least)]
    least = expression((x + y).least)
    yield holds(And(Abs(s) >= least, Abs(t) >= least), given)
    x.terms = y.terms = Symbolic(1)
    yield holds(Abs(s * t) >= expression((x * y).least), given)
    (x, of_x), (part, rest) = _tally("x"), symbols("part rest", positive=True)
    z, rounding = unknown("z", AnyGrowth(FLOAT16)), Symbol("rounding", nonnegative=True)
    is_left_out = expression(z._stays_normal(x, Symbolic(rounding)))
    whole = Abs(expression(z.value)) - expression(z.inherited) - rounding
    given = [of_x, is_left_out, rest <= expression(z.reach), growth < 1]
    given.append(Or(part * rest >= expression(x.least), part * rest >= whole))
    is_normal = part * (1 - growth) >= margin * exact(FLOAT16.smallest_normal)
    yield holds(And(expression(x.terms) <= 2, is_normal), given)


class _OnTheGrid(HalfArithmetic):
    """The soft-float's cast takes no symbols. A test shows that the two round alike."""

    def _narrowed(self, value: float) -> Any:
        return grid.rounded(value, self.fmt)


@by_z3("oracle", control="a rate may be truncated", is_long=True, direction=np.trunc)
def bound_holds_for_decay_rates(direction: grid.Direction = np.rint) -> Claims:
    """In both half formats, for every rate in [0, 1] that does not round to 1: a kernel that
    narrows the rate, or 1 - rate, holds a rate within the inherited error, even if the number
    passes through float32 first. For one that does round to 1, the inherited errors cover the rate
    in float32, and 1 - rate taken from that in float32."""

    def claim(fmt: Format, of_complement: bool, x: grids.Inputs) -> grids.Claim:
        ar, rate = _OnTheGrid(fmt), x.size("rate")
        known = ar.decay_rate(EnclosureArithmetic(fmt).cells(rate))
        if known.complement is not None:
            held = grid.rounded(rate, FLOAT32)
            if of_complement:
                known, held = known.complement, grid.rounded(1 - held, FLOAT32)
            return grids.Claim(abs(held - known.value) <= known.inherited, [rate <= 1])
        number = 1 - rate if of_complement else rate
        # Float32 holds what a half format holds, and moves another number by one rounding of 1.
        slip = FLOAT32.unit_roundoff * x.real("slip")
        on_its_way = number + np.where(grid.rounded(number, fmt) == number, 0, slip)
        off = grid.rounded(on_its_way, fmt, direction) - number
        given = [rate <= 1, abs(slip) <= FLOAT32.unit_roundoff]
        return grids.Claim((known.value == rate) & (abs(off) <= known.inherited), given)

    for fmt, of_complement in product((BFLOAT16, FLOAT16), (False, True)):
        yield grids.for_all(partial(claim, fmt, of_complement))


@by_z3("oracle", control="half the resolution is said to be enough", share=Rational(1, 2))
def moves_off_by_the_resolution_leave_the_bound(share: Expr = S.One) -> Claims:
    """In every format: if a move is off by a cell's resolution or more, in either direction, it
    ends a unit in the last place outside the bound, or further. If the resolution is below 1, so
    does every move that is none, or that goes backwards."""
    start, error, off = Symbol("start", real=True), Symbol("error", nonnegative=True), s
    for fmt in FORMATS.values():
        known = Range(Symbolic(value), Symbolic(error), np.False_)
        resolution = expression(resolutions(known, Symbolic(start), fmt))
        ulp = Max(2 * exact(fmt.unit_roundoff) * (Abs(value) + error), exact(fmt.smallest_normal))
        is_outside = Abs(off * (value - start)) >= error + ulp
        moves = Abs(value - start) > 0
        yield holds(is_outside, [moves, Abs(off) >= share * resolution])
        yield holds(Implies(resolution < 1, is_outside), [moves, off <= -1])
