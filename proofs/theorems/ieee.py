"""What steps do on IEEE floats, for every input in float32 and float64."""

import math
import operator
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from itertools import product
from types import ModuleType
from typing import Any

import z3

from proofs.outcome import false
from proofs.provers.floats import Claim, Inputs, finite, for_all
from proofs.provers.solver import Term
from proofs.theorem import Claims, theorem
from steplaw.numbers.formats import FLOAT32, FLOAT64
from steplaw.numbers.profiles import CAFFE2, PLAIN, TORCH_FMA, Profile
from steplaw.numbers.rounded import Float
from steplaw.rules import adagrad, sgd, sgd_dialects, storm, storm_caffe2
from steplaw.rules.common import lift

FORMATS = (FLOAT32, FLOAT64)

Step = Callable[..., Any]
Relation = Callable[[Term, Term], Term]


def _plain_step(x: Inputs, profile: Profile, lr: float, step: Step = sgd.step) -> list[Term]:
    """p, g, and p after a step with no option but the rate."""
    ar = x.arithmetic(profile)
    p, g = ar.cell(x.cell("p")), ar.cell(x.cell("g"))
    after = step(ar, sgd.Options(ar.scalar(lr)), p, g, {}, 1).param
    return [x.term(p), x.term(g), x.term(after)]


def _at_rate(lr: float, goal: Callable[[Term, Term, Term], Term]) -> Claims:
    def claim(profile: Profile, x: Inputs) -> Claim:
        return Claim(goal(*_plain_step(x, profile, lr)))

    for fmt, profile in product(FORMATS, (PLAIN, TORCH_FMA)):
        yield for_all(fmt, partial(claim, profile))


def _is_negative_zero(x: Term) -> Term:
    return z3.And(z3.fpIsZero(x), z3.fpIsNegative(x))


def _zero_rate(flips_zero: Callable[[Term], Term], p: Term, g: Term, after: Term) -> Term:
    flipped = z3.If(z3.And(_is_negative_zero(p), flips_zero(g)), -p, p)
    return z3.If(finite(g), after == flipped, z3.fpIsNaN(after))


@theorem("sgd", "sgd.tape", control="lr = +0.0 is said to do the same", lr=0.0)
def rate_negative_zero(lr: float = -0.0) -> Claims:
    """With lr = -0.0 and no other option, an infinite or NaN g makes p NaN. A finite g leaves p as
    it is, except that p = -0 becomes +0 when the sign bit of g is clear. In float32 and float64,
    fused or not."""
    return _at_rate(lr, partial(_zero_rate, z3.fpIsPositive))


@theorem("sgd", "sgd.tape", control="lr = -0.0 is said to do the same", lr=-0.0)
def rate_positive_zero(lr: float = 0.0) -> Claims:
    """With lr = +0.0 and no other option, an infinite or NaN g makes p NaN. A finite g leaves p as
    it is, except that p = -0 becomes +0 when the sign bit of g is set. In float32 and float64,
    fused or not."""
    return _at_rate(lr, partial(_zero_rate, z3.fpIsNegative))


@theorem("sgd", "sgd.tape", control="lr = +inf is said to do the same", lr=math.inf)
def rate_nan(lr: float = math.nan) -> Claims:
    """With lr = NaN and no other option, p becomes NaN whatever p and g are. In float32 and
    float64, fused or not."""
    return _at_rate(lr, lambda p, g, after: z3.fpIsNaN(after))


@theorem("sgd", "sgd.tape", control="lr = -inf is said to do the same", lr=-math.inf)
def rate_infinite(lr: float = math.inf) -> Claims:
    """With lr = +inf and no other option, p becomes NaN if g is zero or NaN, if p is NaN, or if p
    is the infinity of g's sign. Otherwise it becomes the infinity of the opposite sign to g. In
    float32 and float64, fused or not."""

    def goal(p: Term, g: Term, after: Term) -> Term:
        signed = z3.If(g > 0, z3.fpPlusInfinity(g.sort()), z3.fpMinusInfinity(g.sort()))
        invalid = z3.Or(z3.fpIsZero(g), z3.fpIsNaN(g), z3.fpIsNaN(p), p == signed)
        return z3.If(invalid, z3.fpIsNaN(after), after == -signed)

    return _at_rate(lr, goal)


@theorem(
    "sgd",
    "sgd.tape",
    control="it is said to equal -(lr*g - p), which differs in the sign of a zero",
    subtract=lambda p, move: -(move - p),
)
def subtracting_equals_adding_the_negative(
    subtract: Callable[[Float, Float], Float] = operator.sub,
) -> Claims:
    """The unfused step, which computes p + (-lr)*g, equals p - lr*g in every bit but those of a
    NaN: for all p, g and float64 lr, special values included, in float32 and float64."""

    def claim(x: Inputs) -> Claim:
        ar = x.arithmetic(PLAIN)
        lr, p, g = ar.scalar(x.option("lr")), ar.cell(x.cell("p")), ar.cell(x.cell("g"))
        after = sgd.step(ar, sgd.Options(lr), p, g, {}, 1).param
        rate, negated = ar.narrow(lr), -ar.narrow(lr)
        negation_is_exact = Claim(x.term(-lr) == x.term(negated))
        signs_multiply = Claim(x.term(negated * g) == -x.term(rate * g), opaque=[x.term(rate)])
        goal = x.term(after) == x.term(subtract(p, lr * g))
        return Claim(goal, lemmas=[negation_is_exact, signs_multiply], opaque=[x.term(lr * g)])

    return (for_all(fmt, claim) for fmt in FORMATS)


@theorem("sgd", "sgd.tape", control="auto-diff's step, which adds", step=sgd_dialects.autodiff_step)
def step_never_goes_uphill(step: Step = sgd.step) -> Claims:
    """If p, g and the rounded lr are finite, lr >= 0 and g >= 0, then the unfused step with no
    other option gives p' <= p, through underflow and overflow too. In float32 and float64."""

    def claim(x: Inputs) -> Claim:
        p, g, after = _plain_step(x, PLAIN, lr := x.option("lr"), step)
        ar = x.arithmetic(PLAIN)
        negated = x.term(-ar.scalar(lr))
        move = x.term(-ar.scalar(lr) * ar.cell(x.cell("g")))
        given = [finite(p, g, negated), negated <= 0, g >= 0]
        downwards = Claim(move <= 0, given, opaque=[negated])
        return Claim(after <= p, given, lemmas=[downwards], opaque=[move, negated])

    return (for_all(fmt, claim) for fmt in FORMATS)


@theorem("sgd", control="`plain` is said to differ from itself", other=PLAIN)
def fusing_changes_bits(other: Profile = TORCH_FMA) -> Claims:
    """In float32 and in float64 there are p and g in [1, 16] on which a step with lr = 0.1 gives
    different numbers under `plain` and `torch-fma`."""

    def agree(x: Inputs) -> Claim:
        p, g, unfused = _plain_step(x, PLAIN, 0.1)
        *_, fused = _plain_step(x, other, 0.1)
        same = z3.Or(unfused == fused, z3.fpEQ(unfused, fused))
        return Claim(same, given=[p >= 1, p <= 16, g >= 1, g <= 16])

    return (false(for_all(fmt, agree)) for fmt in FORMATS)


def _after_adding_a_square(
    x: Inputs, relation: Relation, before: Float, g: Float, after: Float
) -> Claim:
    square, is_number = x.term(g * g), z3.Not(z3.fpIsNaN(x.term(g)))
    return Claim(
        relation(x.term(after), x.term(before)),
        given=[x.term(before) >= 0, is_number],
        lemmas=[Claim(square >= 0, [is_number])],
        opaque=[square],
    )


def _sum_of_squares(rule: ModuleType, profile: Profile, relation: Relation, x: Inputs) -> Claim:
    ar = x.arithmetic(profile)
    o = rule.Options(*(ar.scalar(x.option(field.name)) for field in fields(rule.Options)))
    before, g = ar.cell(x.cell("S")), ar.cell(x.cell("g"))
    after = rule.schedule(ar, o, before, [g]).grad_sq_sum
    return _after_adding_a_square(x, relation, before, g, after)


@theorem("storm", "storm.caffe2", control="it is said to rise at every step", relation=operator.gt)
def sum_of_squares_never_falls(relation: Relation = operator.ge) -> Claims:
    """In both STORMs, a sum of squares S >= 0 and a gradient g that is not NaN give S' >= S, in
    float32 and float64, overflow included. This is proved for a gradient of one cell, together
    with the step that extends it to any number: the rounded sum of two terms >= 0 is >= 0."""

    def longer_sum(x: Inputs) -> Claim:
        ar = x.arithmetic(PLAIN)
        terms = [ar.cell(x.cell("earlier")), ar.cell(x.cell("square"))]
        return Claim(x.term(ar.sum(terms)) >= 0, given=[x.term(term) >= 0 for term in terms])

    for fmt in FORMATS:
        yield for_all(fmt, partial(_sum_of_squares, storm, PLAIN, relation))
        yield for_all(fmt, partial(_sum_of_squares, storm_caffe2, CAFFE2, relation))
        yield for_all(fmt, longer_sum)


@theorem("adagrad", control="it is said to rise at every step", relation=operator.gt)
def adagrad_rounded_sum_never_falls(relation: Relation = operator.ge) -> Claims:
    """Without weight decay, a sum s >= 0 and a gradient that is not NaN give s' >= s, in float32
    and float64 under `plain`, overflow included."""

    def claim(x: Inputs) -> Claim:
        ar = x.arithmetic(PLAIN)
        names = ("lr", "lr_decay", "initial_accumulator_value", "eps")
        o = lift(adagrad.Options, {name: x.option(name) for name in names}, ar.scalar)
        p, g, before = (ar.cell(x.cell(name)) for name in "pgs")
        after = adagrad.step(ar, o, p, g, {"sum": before}, 2).state["sum"]
        return _after_adding_a_square(x, relation, before, g, after)

    return (for_all(fmt, claim) for fmt in FORMATS)
