"""What the plain step p - lr*g does on IEEE floats, for every input in float32 and float64."""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import product

import z3

from proofs.drivers import CELLWISE, Step
from proofs.outcome import false
from proofs.provers.counts import ANY_STEP
from proofs.provers.floats import FORMATS, Claim, Inputs, for_all
from proofs.provers.laws import finite, same_number
from proofs.provers.solver import Term
from proofs.theorem import Claims, by_z3
from steplaw.numbers.profiles import PLAIN, TORCH_FMA, Profile
from steplaw.numbers.rounded import Float
from steplaw.rules import sgd

_RULES = ("sgd", "sgd.tape", "sgd.executorch")
_STEPS = list(dict.fromkeys(CELLWISE[name].step for name in _RULES))


def _plain_step(x: Inputs, profile: Profile, lr: float, step: Step) -> list[Term]:
    """p, g, and p after a step with no option but the rate."""
    ar = x.arithmetic(profile)
    p, g = ar.cell(x.cell("p")), ar.cell(x.cell("g"))
    after = step(ar, sgd.SGD.options_type(ar.scalar(lr)), p, g, {}, x.count(ANY_STEP)).param
    return [x.term(p), x.term(g), x.term(after)]


def _at_rate(lr: float, goal: Callable[[Term, Term, Term], Term]) -> Claims:
    def claim(profile: Profile, step: Step, x: Inputs) -> Claim:
        return Claim(goal(*_plain_step(x, profile, lr, step)))

    for fmt, profile, step in product(FORMATS, (PLAIN, TORCH_FMA), _STEPS):
        yield for_all(fmt, partial(claim, profile, step), circuits=True)


def _zero_rate(flips_zero: Callable[[Term], Term], p: Term, g: Term, after: Term) -> Term:
    flipped = z3.If(z3.And(z3.fpIsZero(p), z3.fpIsNegative(p), flips_zero(g)), -p, p)
    return z3.If(finite(g), after == flipped, z3.fpIsNaN(after))


@by_z3(*_RULES, control="lr = +0.0 is said to do the same", lr=0.0)
def rate_negative_zero(lr: float = -0.0) -> Claims:
    """With lr = -0.0 and no other option, an infinite or NaN g makes p NaN. A finite g leaves p as
    it is, except that p = -0 becomes +0 when the sign bit of g is clear. In float32 and float64,
    fused or not."""
    return _at_rate(lr, partial(_zero_rate, z3.fpIsPositive))


@by_z3(*_RULES, control="lr = -0.0 is said to do the same", lr=-0.0)
def rate_positive_zero(lr: float = 0.0) -> Claims:
    """With lr = +0.0 and no other option, an infinite or NaN g makes p NaN. A finite g leaves p as
    it is, except that p = -0 becomes +0 when the sign bit of g is set. In float32 and float64,
    fused or not."""
    return _at_rate(lr, partial(_zero_rate, z3.fpIsNegative))


@by_z3(*_RULES, control="lr = +inf is said to do the same", lr=math.inf)
def rate_nan(lr: float = math.nan) -> Claims:
    """With lr = NaN and no other option, p becomes NaN whatever p and g are. In float32 and
    float64, fused or not."""
    return _at_rate(lr, lambda p, g, after: z3.fpIsNaN(after))


@by_z3(*_RULES, control="lr = -inf is said to do the same", lr=-math.inf)
def rate_infinite(lr: float = math.inf) -> Claims:
    """With lr = +inf and no other option, p becomes NaN if g is zero or NaN, if p is NaN, or if p
    is the infinity of g's sign. Otherwise it becomes the infinity of the opposite sign to g. In
    float32 and float64, fused or not."""

    def goal(p: Term, g: Term, after: Term) -> Term:
        signed = z3.If(g > 0, z3.fpPlusInfinity(g.sort()), z3.fpMinusInfinity(g.sort()))
        invalid = z3.Or(z3.fpIsZero(g), z3.fpIsNaN(g), z3.fpIsNaN(p), p == signed)
        return z3.If(invalid, z3.fpIsNaN(after), after == -signed)

    return _at_rate(lr, goal)


@by_z3(
    *_RULES,
    control="it is said to equal -(lr*g - p), which differs in the sign of a zero",
    subtract=lambda p, move: -(move - p),
)
def subtracting_equals_adding_the_negative(
    subtract: Callable[[Float, Float], Float] = operator.sub,
) -> Claims:
    """The unfused step, which computes p + (-lr)*g, equals p - lr*g in every bit but those of a
    NaN: for all p, g and float64 lr, special values included, in float32 and float64."""

    def claim(step: Step, x: Inputs) -> Claim:
        ar = x.arithmetic(PLAIN)
        lr, p, g = ar.scalar(x.option("lr")), ar.cell(x.cell("p")), ar.cell(x.cell("g"))
        after = step(ar, sgd.SGD.options_type(lr), p, g, {}, x.count(ANY_STEP)).param
        rate = ar.narrow(lr)
        negation_is_exact = x.term(-lr) == x.term(-rate)
        signs_multiply = x.term(-rate * g) == -x.term(rate * g)
        goal = x.term(after) == x.term(subtract(p, lr * g))
        return Claim(goal, rewrites=[negation_is_exact, signs_multiply])

    return (for_all(fmt, partial(claim, step)) for fmt, step in product(FORMATS, _STEPS))


@by_z3(*_RULES, "sgd.keras", control="auto-diff's step, which adds", names=["sgd.autodiff"])
def step_never_goes_uphill(names: tuple[str, ...] = (*_RULES, "sgd.keras")) -> Claims:
    """If p, g and the rounded lr are finite, lr >= 0 and g >= 0, then the unfused step with no
    other option gives p' <= p, through underflow and overflow too. In float32 and float64."""

    def claim(name: str, x: Inputs) -> Claim:
        ar, rule = x.arithmetic(PLAIN), CELLWISE[name]
        lr, p, g = ar.scalar(x.option("lr")), ar.cell(x.cell("p")), ar.cell(x.cell("g"))
        after = rule.step(ar, rule.options_type(lr), p, g, {}, x.count(ANY_STEP)).param
        given = [finite(*map(x.term, (p, g, lr))), x.term(lr) >= 0, x.term(g) >= 0]
        return Claim(x.term(after) <= x.term(p), given)

    return (for_all(fmt, partial(claim, name)) for fmt, name in product(FORMATS, names))


@by_z3("sgd", control="`plain` is said to differ from itself", other=PLAIN)
def fusing_changes_bits(other: Profile = TORCH_FMA) -> Claims:
    """In float32 and in float64 there is a g in [8, 16] on which a step from p = 1 with lr = 0.1
    gives different numbers under `plain` and `torch-fma`."""

    def agree(x: Inputs) -> Claim:
        p, g, unfused = _plain_step(x, PLAIN, 0.1, sgd.step)
        *_, fused = _plain_step(x, other, 0.1, sgd.step)
        return Claim(same_number(unfused, fused), given=[p == 1, g >= 8, g <= 16])

    return (false(for_all(fmt, agree, circuits=True)) for fmt in FORMATS)
