"""Laws of the IEEE operations, which spare Z3 a look inside every multiplier and divider.

Z3 proves each law once for each format, on the real circuit. A claim is then tried with every
operation replaced by an unknown that only obeys the laws.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import count

import z3
from z3 import And, Implies, Not, Or, fpIsInf, fpIsNaN, fpIsNegative, fpIsZero

from proofs.provers.solver import FLOATS, Term, is_valid


def finite(*terms: Term) -> Term:
    return And(*(Not(Or(fpIsInf(x), fpIsNaN(x))) for x in terms))


def same_number(z: Term, x: Term) -> Term:
    return Or(z == x, And(fpIsZero(z), fpIsZero(x)))


def _signs_multiply(z: Term, x: Term, y: Term) -> Term:
    return Or(fpIsNaN(z), fpIsNegative(z) == z3.Xor(fpIsNegative(x), fpIsNegative(y)))


def _sum(z: Term, x: Term, y: Term) -> list[Term]:
    return [
        fpIsNaN(z) == Or(fpIsNaN(x), fpIsNaN(y), And(fpIsInf(x), x == -y)),
        Or(finite(x, y), Not(finite(z))),
        Implies(fpIsZero(x), same_number(z, y)),
        Implies(fpIsZero(y), same_number(z, x)),
        Implies(x >= -y, Not(z < 0)),
        Not(Or(And(x >= 0, z < y), And(y >= 0, z < x))),
        Not(Or(And(x <= 0, z > y), And(y <= 0, z > x))),
    ]


def _product(z: Term, x: Term, y: Term) -> list[Term]:
    has_zero, has_infinity = Or(fpIsZero(x), fpIsZero(y)), Or(fpIsInf(x), fpIsInf(y))
    return [
        fpIsNaN(z) == Or(fpIsNaN(x), fpIsNaN(y), And(has_zero, has_infinity)),
        _signs_multiply(z, x, y),
        Implies(has_zero, Or(fpIsZero(z), fpIsNaN(z))),
        Implies(has_infinity, Not(finite(z))),
        Implies(y == 1, z == x),
    ]


def _quotient(z: Term, x: Term, y: Term) -> list[Term]:
    return [
        Implies(fpIsNaN(x), fpIsNaN(z)),
        Implies(fpIsZero(x), Or(fpIsZero(z), fpIsNaN(z))),
        Implies(fpIsInf(x), Not(finite(z))),
    ]


LAWS: Mapping[int, tuple[Callable[..., Term], Callable[[Term, Term, Term], list[Term]]]] = {
    z3.Z3_OP_FPA_ADD: (z3.fpAdd, _sum),
    z3.Z3_OP_FPA_MUL: (z3.fpMul, _product),
    z3.Z3_OP_FPA_DIV: (z3.fpDiv, _quotient),
}
_OPAQUE = (*LAWS, z3.Z3_OP_FPA_SQRT)


@cache
def _proved_laws(kind: int, sort: Term) -> Term:
    """Over Z3's variables 0, 1 and 2: the result and the operands. No law, if one is false."""
    operation, laws = LAWS[kind]
    x, y = z3.FPs("x y", sort)
    if not is_valid(FLOATS, And(*laws(operation(z3.RNE(), x, y), x, y))):
        return z3.BoolVal(True)
    return And(*laws(*(z3.FPRef(z3.Var(i, sort).ast) for i in range(3))))


def by_laws_alone(formula: Term, focus: Term | None = None) -> Term:
    """A formula without arithmetic that is valid only if this one is.

    With a `focus`, whatever does not depend on that input is an unknown that obeys no law.
    """
    known: list[Term] = []
    numbers = count()  # not Z3's fresh names, so that like formulas come out the same

    @cache
    def matters(term: Term) -> bool:
        return focus is None or term.eq(focus) or any(map(matters, term.children()))

    @cache
    def abstract(term: Term) -> Term:
        kind = term.decl().kind()
        if not z3.is_fp(term) or z3.is_fp_value(term) or (matters(term) and kind not in _OPAQUE):
            return term.update(*map(abstract, term.children())) if term.num_args() else term
        result = z3.FP(f"unknown {next(numbers)}", term.sort())
        if kind in LAWS and matters(term):
            _, x, y = map(abstract, term.children())
            known.append(z3.substitute_vars(_proved_laws(kind, term.sort()), result, x, y))
        return result

    conclusion = abstract(z3.simplify(formula))  # which writes x - y as x + (-y)
    return Implies(And(*known), conclusion)
