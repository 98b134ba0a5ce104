"""Claims about IEEE floats. Z3 decides them, and the soft-float replays each counterexample."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import z3

from proofs.outcome import PROVED, Outcome, Verdict, refuted, undecided
from proofs.provers.counts import Count
from proofs.provers.laws import by_laws_alone
from proofs.provers.solver import FLOATS, Term, Valuation, decide, is_valid
from steplaw.numbers import softfloat
from steplaw.numbers.formats import FLOAT32, FLOAT64, Format
from steplaw.numbers.profiles import Profile
from steplaw.numbers.rounded import Float, Role, RoundedArithmetic

FORMATS = (FLOAT32, FLOAT64)
# Tried first for a counterexample, which is then quick to find and easy to read.
_SIMPLE = (0.0, -0.0, 1.0, -1.0, 2.0, math.inf)

_OPERATIONS: Mapping[Callable[..., float], Callable[..., Term]] = {
    softfloat.add: z3.fpAdd,
    softfloat.subtract: z3.fpSub,
    softfloat.multiply: z3.fpMul,
    softfloat.divide: z3.fpDiv,
    softfloat.fma: z3.fpFMA,
    softfloat.sqrt: z3.fpSqrt,
    # A claim has to hold whatever the cube root returns.
    softfloat.inverse_cbrt: lambda _, x: z3.FreshConst(x.sort()),
}


def sort_of(fmt: Format) -> Term:
    return z3.FPSort(fmt.exponent_bits, fmt.precision)


def converted(fmt: Format, value: Term) -> Term:
    """A Python float or a Z3 float, rounded to `fmt`."""
    if not z3.is_expr(value):
        bits = z3.BitVecVal(int.from_bytes(struct.pack(">d", value)), 64)
        return z3.simplify(converted(fmt, z3.fpBVToFP(bits, sort_of(FLOAT64))))
    return value if value.sort() == sort_of(fmt) else z3.fpFPToFP(z3.RNE(), value, sort_of(fmt))


def as_float(constant: Term) -> float:
    if constant.isNaN():
        return math.nan
    bits = z3.simplify(z3.fpToIEEEBV(converted(FLOAT64, constant))).as_long()
    return float(struct.unpack(">d", bits.to_bytes(8))[0])


class Z3Arithmetic(RoundedArithmetic):
    """The shipped profile logic, with Z3's IEEE operations in place of the soft-float's."""

    def __init__(self, fmt: Format, profile: Profile) -> None:
        if profile.flushes_subnormals or profile.multiply_add == "float64":
            raise NotImplementedError(f"the profile {profile.name} has no model in Z3")
        super().__init__(fmt, profile)

    def apply(self, operation: Callable[..., float], *operands: Float) -> Float:
        role = max(x.role for x in operands)
        values = (self._cast(role, x.value).value for x in operands)
        return Float(self, role, _OPERATIONS[operation](z3.RNE(), *values))

    def scalar(self, value: float | Count) -> Float:
        return self._unknown(Role.SCALAR) if isinstance(value, Count) else super().scalar(value)

    def absolute(self, x: Float) -> Float:
        return Float(self, x.role, z3.fpAbs(x.value))

    def select(self, test: Float, if_positive: Float, otherwise: Float) -> Float:
        role = max(test.role, if_positive.role, otherwise.role)
        first, second = (self._cast(role, x.value).value for x in (if_positive, otherwise))
        nan = z3.fpNaN(sort_of(self._formats[role]))
        chosen = z3.If(z3.fpIsNaN(test.value), nan, z3.If(test.value > 0, first, second))
        return Float(self, role, chosen)

    def in_format(self, fmt: Format | None) -> "Z3Arithmetic":
        other = copy(self)
        other._formats = super().in_format(fmt)._formats
        return other

    # The shipped versions of these four look at values, so they are unknowns like the cube root.
    def lerp(self, start: Float, end: Float, weight: Float) -> Float:
        return self._unknown(Role.CELL)

    def power(self, base: Float, exponent: int) -> Float:
        return self._unknown(base.role)

    def real_power(self, base: float, exponent: Float) -> Float:
        return self._unknown(exponent.role)

    def maximum(self, x: Float, y: Float) -> Float:
        return self._unknown(Role.CELL)

    def _unknown(self, role: Role) -> Float:
        return Float(self, role, z3.FreshConst(sort_of(self._formats[role])))

    def _cast(self, role: Role, value: float) -> Float:
        return Float(self, role, converted(self._formats[role], value))


class Inputs:
    """Named inputs: unknowns for Z3, or the values of a counterexample for the soft-float."""

    def __init__(self, fmt: Format, witness: Mapping[str, float] | None = None) -> None:
        self.fmt = fmt
        self.unknowns: dict[str, Term] = {}
        self._witness = witness

    def arithmetic(self, profile: Profile) -> RoundedArithmetic:
        return (Z3Arithmetic if self._witness is None else RoundedArithmetic)(self.fmt, profile)

    def cell(self, name: str) -> Any:
        """Any value of the format."""
        return self._input(name, self.fmt)

    def option(self, name: str) -> Any:
        """Any Python float."""
        return self._input(name, FLOAT64)

    def count(self, unknown: Count) -> Any:
        """A counterexample is replayed at step 2."""
        return unknown if self._witness is None else 2

    def term(self, x: Float) -> Term:
        """x as a cell, for use in a claim. On terms, `==` is identity: NaN == NaN, -0 != +0."""
        return converted(self.fmt, x.value)

    def option_term(self, value: Any) -> Term:
        """An option's value as a float64, for use in a claim."""
        return converted(FLOAT64, value)

    def _input(self, name: str, fmt: Format) -> Any:
        self.unknowns[name] = z3.FP(name, sort_of(fmt))
        return self.unknowns[name] if self._witness is None else self._witness[name]


@dataclass(frozen=True)
class Claim:
    goal: Term
    given: Sequence[Term] = ()
    # Equations `long == short`. They are proved first, and then `short` stands in for `long`.
    rewrites: Sequence[Term] = ()
    focus: Term | None = None  # a hint that only what depends on this input matters


def for_all(fmt: Format, state: Callable[[Inputs], Claim], circuits: bool = False) -> Outcome:
    """That the claim holds for every value of the inputs that `state` asks for.

    The operations' laws are tried first, unless the claim is known to need their `circuits`.
    """
    inputs = Inputs(fmt)
    claim = state(inputs)
    if claim.given and is_valid(FLOATS, z3.Not(z3.And(*claim.given))):
        return undecided("no input meets the hypotheses")
    replay = partial(_replay, inputs, state)
    formula = z3.Implies(z3.And(*claim.given), claim.goal)
    for equation in claim.rewrites:
        if is_valid(FLOATS, equation):
            formula = z3.substitute(formula, tuple(equation.children()))
    if not circuits:
        if is_valid(FLOATS, by_laws_alone(formula, claim.focus)):
            return PROVED
        simple = [z3.Or(*(x == value for value in _SIMPLE)) for x in inputs.unknowns.values()]
        if (outcome := decide(FLOATS, simple, formula, replay)).verdict is Verdict.REFUTED:
            return outcome
    return decide(FLOATS, [], formula, replay)


def _replay(inputs: Inputs, state: Callable[[Inputs], Claim], value_of: Valuation) -> Outcome:
    witness = {name: as_float(value_of(x)) for name, x in inputs.unknowns.items()}
    claim = state(Inputs(inputs.fmt, witness))
    shown = ", ".join(f"{name}={value!r}" for name, value in witness.items())
    if z3.is_true(z3.simplify(z3.And(*claim.given, z3.Not(claim.goal)))):
        return refuted(f"in {inputs.fmt.name}, at {shown}")
    return undecided(f"the soft-float does not reproduce Z3's counterexample {shown}")
