"""Claims about the order of real numbers. Z3 decides them, and SymPy replays counterexamples."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import sympy
import z3
from sympy import Basic, Expr

from proofs.outcome import Outcome, refuted, undecided
from proofs.provers.solver import REALS, Term, Valuation, decide, is_valid


def _folded(operation: Callable[[Term, Term], Term]) -> Callable[..., Term]:
    return lambda *terms: reduce(operation, terms)


_MEANINGS: Mapping[type[Any], Callable[..., Term]] = {
    sympy.Add: z3.Sum,
    sympy.Mul: z3.Product,
    sympy.Abs: z3.Abs,
    sympy.Max: _folded(lambda x, y: z3.If(x > y, x, y)),
    sympy.Min: _folded(lambda x, y: z3.If(x < y, x, y)),
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.And: z3.And,
    sympy.Or: z3.Or,
    sympy.Not: z3.Not,
    sympy.Implies: z3.Implies,
    sympy.ITE: z3.If,
    sympy.Equivalent: lambda first, *rest: z3.And(*(first == each for each in rest)),
}
_SIGNS = {
    "is_positive": operator.gt,
    "is_nonnegative": operator.ge,
    "is_nonpositive": operator.le,
}


class _Translation:
    def __init__(self) -> None:
        self.unknowns: dict[Expr, Term] = {}
        self.definitions: list[Term] = []  # of symbols' signs, and of roots
        self.defined: list[Term] = []  # no divisor is zero, and no radicand negative
        self._roots: dict[tuple[Expr, int], Term] = {}

    def term(self, x: Basic) -> Term:
        if x in (sympy.true, sympy.false):
            return z3.BoolVal(bool(x))
        if x.is_Rational:
            return z3.Q(x.p, x.q)
        if x.is_Symbol:
            return self._unknown(x)
        if x.is_Pow:
            return self._power(*x.args)
        if x.is_Piecewise:
            *cases, (otherwise, _) = ((self.term(v), self.term(c)) for v, c in x.args)
            return reduce(lambda rest, case: z3.If(case[1], case[0], rest), cases[::-1], otherwise)
        return _MEANINGS[type(x)](*map(self.term, x.args))

    def _unknown(self, x: Expr) -> Term:
        if x not in self.unknowns:
            unknown = self.unknowns[x] = z3.Real(f"x{len(self.unknowns)}")
            self.definitions += [
                has(unknown, 0) for sign, has in _SIGNS.items() if getattr(x, sign)
            ]
        return self.unknowns[x]

    def _power(self, base: Expr, exponent: Expr) -> Term:
        known, symbolic = exponent.as_coeff_Add()
        root = self._root(base, known.q)
        power = z3.Product(z3.RealVal(1), *[root] * abs(known.p))
        if known < 0:
            self.defined.append(root != 0)
            power = 1 / power
        return power * self._unknown(base**symbolic) if symbolic else power

    def _root(self, base: Expr, degree: int) -> Term:
        radicand = self.term(base)
        if degree == 1:
            return radicand
        if (base, degree) not in self._roots:
            root = self._roots[base, degree] = z3.Real(f"root{len(self._roots)}")
            is_root = z3.And(root >= 0, z3.Product(*[root] * degree) == radicand)
            self.definitions.append(z3.Or(radicand < 0, is_root))
            self.defined.append(radicand >= 0)
        return self._roots[base, degree]


def holds(goal: Basic, given: Sequence[Basic] = ()) -> Outcome:
    """That the goal is defined and true for all reals that meet the hypotheses."""
    return _holds(goal, tuple(given))


def _holds(goal: Basic, given: tuple[Basic, ...]) -> Outcome:
    translation = _Translation()
    hypotheses = [translation.term(sympy.S(each)) for each in given]
    conclusion = translation.term(sympy.S(goal))
    hypotheses += translation.definitions
    if is_valid(REALS, z3.Not(z3.And(*hypotheses))):
        return undecided("no numbers meet the hypotheses")
    replay = partial(_replay, goal, given, translation.unknowns)
    return decide(REALS, hypotheses, z3.And(*translation.defined, conclusion), replay)


def _replay(
    goal: Basic, given: Sequence[Basic], unknowns: Mapping[Expr, Term], value_of: Valuation
) -> Outcome:
    witness = {x: _as_number(value_of(unknown)) for x, unknown in unknowns.items()}
    shown = ", ".join(f"{x}={witness[x]}" for x in sorted(witness, key=str))
    claim = sympy.Implies(sympy.And(*given), goal)
    if sympy.simplify(claim.xreplace(witness)) == sympy.false:
        return refuted(f"at {shown}")
    return undecided(f"SymPy does not reproduce Z3's counterexample {shown}")


def _as_number(value: Term) -> Expr:
    if not z3.is_algebraic_value(value):
        return sympy.Rational(value.numerator_as_long(), value.denominator_as_long())
    coefficients = [_as_number(each) for each in reversed(list(value.poly()))]
    roots = sympy.Poly(coefficients, sympy.Dummy()).real_roots()
    nearby = _as_number(value.approx(20))
    return min(roots, key=lambda root: abs(root.n(30) - nearby))
