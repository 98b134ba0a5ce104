"""That nothing rounds where the oracle demands equality."""

from sympy import And, Basic, Expr, S, Symbol, cancel, subsets

from proofs.outcome import PROVED, refuted, undecided
from proofs.provers.arrays import Symbolic, expression
from proofs.provers.inequalities import holds
from proofs.theorem import Claims, by_sympy, by_z3
from proofs.theorems.error_bound import AnyGrowth, unknown
from spec.principles import exact
from steplaw.bound.enclosure import Enclosure
from steplaw.numbers.formats import FORMATS


def _multiple(name: str, grain: Expr) -> Enclosure:
    whole = Symbol(f"n_{name}", integer=True)
    return unknown(name, value=Symbolic(whole * grain), grain=Symbolic(grain.expand()))


@by_sympy("oracle", control="a sum is said to have twice its grain", coarser=2)
def grain_divides_every_result(coarser: int = 1) -> Claims:
    """If two operands are whole multiples of their grains, which are powers of two, then their sum,
    difference and product are whole multiples of theirs."""
    fine, more = Symbol("grain", positive=True), Symbol("j", integer=True, nonnegative=True)
    # Of two powers of two, the larger is a whole multiple of the smaller.
    x, y = _multiple("x", fine), _multiple("y", fine * (1 + more))
    for z in (x + y, y + x, x - y, y - x, x * y):
        units = cancel(expression(z.value / (coarser * z.grain)))
        even = dict.fromkeys(units.free_symbols, S.Zero)
        fractions = [units.xreplace(even | dict.fromkeys(ones, S.One)) for ones in subsets(even)]
        if not all(each.is_integer for each in fractions):
            yield refuted(f"{units} is not always whole")
        yield PROVED if units.is_integer else undecided(f"SymPy cannot tell if {units} is whole")


def _sizes(x: Enclosure) -> tuple[Expr, Expr]:
    return expression(x.magnitude), expression(x.grain)


def _is_sound(x: Enclosure, cap: int) -> Basic:
    """What holds of every input but zero, and is kept."""
    magnitude, grain = _sizes(x)
    return And(grain > 0, grain <= cap, grain <= magnitude)


@by_z3("oracle", control="grains are not capped at 1", cap=2)
def no_part_needs_more_bits(cap: int = 1) -> Claims:
    """Of a sum or a product of nonzero inputs, neither operand has a finer grain than the whole,
    nor a magnitude of more grains. So if the whole can be stored, so can every partial result, in
    any grouping."""
    x, y = unknown("x"), unknown("y")
    given = [_is_sound(x, cap), _is_sound(y, cap)]
    part_magnitude, part_grain = _sizes(x)
    for whole in (x + y, y + x, x - y, x * y, y * x, x.ar.decay_rate(x)):
        magnitude, grain = _sizes(whole)
        fewer_grains = part_magnitude / part_grain <= magnitude / grain
        yield holds(And(part_grain >= grain, fewer_grains, _is_sound(whole, cap**2)), given)


@by_z3("oracle", control="one bit is said to be spare", spare_bits=1)
def exact_results_can_be_stored(spare_bits: int = 0) -> Claims:
    """Where the oracle sets the error of a result with a nonzero factor to 0, its magnitude is at
    most 2^precision grains and at most the largest finite number, and its grain is a normal number.
    So it can be stored without rounding or flushing. In every format."""
    for fmt in FORMATS.values():
        x = unknown("x", AnyGrowth(fmt, tracks_grain=True))
        (magnitude, grain), reach = _sizes(x), expression(x.reach)
        given = [magnitude >= 0, magnitude <= reach, reach > 0, expression(x.inherited) >= 0]
        fits = magnitude <= 2 ** (fmt.precision - spare_bits) * grain
        in_range = And(magnitude <= exact(fmt.largest), grain >= exact(fmt.smallest_normal))
        yield holds(And(fits, in_range), [*given, expression(x.range().error) <= 0])
