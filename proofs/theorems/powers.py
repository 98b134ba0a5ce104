"""The allowances for powers, and those for a GPU, beside the ways in which kernels take them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from proofs.provers.witnesses import SMALL, every, is_so, numbers, over, pinned, rounder
from proofs.theorem import Claims, by_enumeration
from steplaw.bound.enclosure import Enclosure, EnclosureArithmetic, Range
from steplaw.bound.gpu_enclosure import gpu_bound_for
from steplaw.bound.half_enclosure import bound_for
from steplaw.numbers import grid
from steplaw.numbers.arrays import Cells
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format

_FLOAT32 = rounder(FLOAT32)
_RATES = [1 - (n / 23) ** 2 for n in range(3, 23, 2)]
_COUNTS = (1, 2, 7, 40)


def _off(exact: Cells, units: float, fmt: Format = FLOAT32) -> list[Cells]:
    """The furthest values on each side that are within so many units in the last place."""
    reach = units * grid.gap_at(exact, fmt)
    return [grid.rounded(exact - reach, fmt, np.ceil), grid.rounded(exact + reach, fmt, np.floor)]


def _running(r: Callable[[Cells], Cells], base: float, count: int) -> Cells:
    power = 1.0
    for _ in range(count):
        power = r(power * base)
    return power


def _by_logarithm(r: Callable[[Cells], Cells], base: float, exponent: Cells) -> Cells:
    return r(np.exp(r(r(exponent) * r(math.log(r(base))))))


def _input(x: Enclosure) -> Range:
    """Without the rounding that it may meet when it is used."""
    return Range(x.value, x.inherited, x.may_overflow)


@by_enumeration("oracle", control="`pow` may be 8 units off", units=8)
def powers_are_sound_and_pinned(units: int = 4) -> Claims:
    """In float32, for ten rates and four counts: a power that is four units off, a running product
    and a power through a logarithm lie within the bound. So do a count's power to an option and an
    inverse cube root, by `pow` or through a logarithm. One of each comes within a factor of 4,
    or of 5 in a format with 5 bits. No rate's power has an error above 1."""
    ar, r = bound_for(FLOAT32), _FLOAT32

    def power(count: int, base: float) -> tuple[Range, list[Cells]]:
        ways = [_running(r, r(base), count), _by_logarithm(r, base, count)]
        return _input(ar.power(ar.scalar(base), count)), [*_off(r(base) ** count, units), *ways]

    def real_power(base: float, exponent: float) -> tuple[Range, list[Cells]]:
        ways = [*_off(r(base) ** r(exponent), units), _by_logarithm(r, base, exponent)]
        return _input(ar.real_power(base, ar.scalar(exponent))), ways

    for count, closest in zip(_COUNTS, (0.639, 0.487, 0.415, 0.444), strict=True):
        yield pinned(f"rate^{count}", *over(_RATES, partial(power, count)), closest)
    for base, closest in ((0.96, 0.914), (3, 0.578), (100_001, 0.388)):
        yield pinned(f"{base}^c", *over(np.negative(_RATES), partial(real_power, base)), closest)
    for exponent, closest in ((0, 0.96), (60, 0.325)):
        x = numbers(9, [exponent])
        roots = [*_off(x ** (-1 / 3), units), r(x ** r(-1 / 3)), r(np.exp(r(r(np.log(x)) / -3)))]
        yield pinned("x^(-1/3)", _input(ar.inverse_cbrt(ar.cells(x))), roots, closest)
    small, r = EnclosureArithmetic(SMALL), rounder(SMALL)
    ways = [*_off(r(3.1) ** r(-0.7), units, SMALL), _by_logarithm(r, 3.1, -0.7)]
    yield pinned("3.1^c with 5 bits", _input(small.real_power(3.1, small.scalar(-0.7))), ways, 0.21)
    yield is_so("0^-c is inf", ar.real_power(0, ar.scalar(-0.5)).value == np.inf)
    yield pinned("a tiny power", _input(ar.real_power(2, ar.scalar(-127))), [0.0], 0.5)
    for each in (ar, gpu_bound_for(FLOAT32), bound_for(BFLOAT16)):
        for zero in (each.power(each.scalar(0), 3), ar.real_power(0, ar.scalar(0.5))):
            yield is_so("a power of 0 is 0", zero.magnitude == 0)
        late = each.power(each.scalar(1 - 2**-40), 2**30)
        yield is_so("no power leaves [0, 1]", late.inherited <= (2 if each is not ar else 1))
    for each in (ar, bound_for(BFLOAT16)):
        gone = each.power(each.decay_rate(each.scalar(0.5)), 2**40)
        yield is_so("not even one that underflows", gone.inherited == 1)
    wide = bound_for(FLOAT64, False)
    tiny = _input(wide.power(wide.scalar(0.5), 1075))
    yield pinned("a power below all numbers", tiny, [FLOAT64.smallest_subnormal], 1)


@by_enumeration("oracle", control="a running product may be truncated", direction=np.trunc)
def half_powers_are_sound_and_pinned(direction: grid.Direction = np.rint) -> Claims:
    """In both half formats, for ten rates and four counts: the power of a rate that is narrowed,
    or whose complement is, lies within the bound. It may be a running product, or be taken through
    a logarithm, or in float32. For a rate that would round to 1, so does 1 less its power, taken in
    float32. So do 0.9^-1 and 1.1^1. One of each comes within a factor of 6."""

    def power(ar: EnclosureArithmetic, count: int, rate: float) -> tuple[Range, list[Cells]]:
        r, known = rounder(ar.fmt), ar.power(ar.decay_rate(ar.scalar(rate)), count)
        ways = [
            _running(rounder(ar.fmt, direction), held, count) for held in (r(rate), 1 - r(1 - rate))
        ]
        ways += [_by_logarithm(r, rate, count), r(_FLOAT32(rate) ** count)]
        return known.range(), ways

    def of_option(ar: EnclosureArithmetic, base: float) -> tuple[Range, list[Cells]]:
        r = rounder(ar.fmt)
        return ar.power(ar.scalar(base), 7).range(), [_running(r, r(base), 7)]

    def correction(ar: EnclosureArithmetic, count: int) -> tuple[Range, list[Cells]]:
        rate = 1 - ar.fmt.unit_roundoff / 7
        known = ar.one - ar.power(ar.decay_rate(ar.scalar(rate)), count)
        return known.range(), [rounder(ar.fmt)(1 - _FLOAT32(_FLOAT32(rate) ** count))]

    for fmt, *closest in (
        (BFLOAT16, 0.84, 0.431, 0.29, 0.289),
        (FLOAT16, 0.695, 0.354, 0.309, 0.995),
    ):
        ar = bound_for(fmt, False)
        for count, share in zip(_COUNTS, closest, strict=True):
            yield pinned(f"rate^{count}", *over(_RATES, partial(power, ar, count)), share)
    yield is_so("a count of 0 rounds nothing", power(ar, 0, 0.9)[0].error < ar.roundoff / 2)
    r = rounder(ar.fmt)
    for base, count, share in ((0.9, -1, 0.621), (1.1, 1, 0.655)):
        yield pinned(f"{base}^{count}", power(ar, count, base)[0], [r(r(base) ** count)], share)
    yield pinned("an option's power", *over(_RATES, partial(of_option, ar)), 0.171)
    yield pinned("1 - rate^t", *over(_COUNTS, partial(correction, ar)), 0.243)
    rate = ar.decay_rate(ar.scalar(0.9999))
    yield pinned("2 - rate", (ar.scalar(2) - rate).range(), [1.0], 0.0341)
    nearly_one = ar.within(Range(np.float64(1), np.float64(0.5), np.False_))
    yield pinned("about 1 - rate", (nearly_one - rate).range(), [0.5], 0.996)


@by_enumeration("oracle", control="a rate is said to be narrowed to half a unit less", spare=0.5)
def decay_rates_are_pinned(spare: float = 0) -> Claims:
    """In bfloat16, for ten rates: a kernel that narrows a rate, or 1 less it, comes within a
    thousandth of the inherited error. A rate that both hold exactly has none. Its stored product
    with a cell comes within a factor of 2 of the bound."""
    ar, r, x = bound_for(BFLOAT16), rounder(BFLOAT16), numbers(8, [0])

    def held(rate: float) -> tuple[Range, list[Cells]]:
        ways = [r(rate) - spare * BFLOAT16.unit_roundoff, 1 - r(1 - rate)]
        return _input(ar.decay_rate(ar.scalar(rate))), ways

    def scaled(rate: float) -> tuple[Range, list[Cells]]:
        known = ar.decay_rate(ar.scalar(rate)) * ar.cells(x)
        return known.stored(), [r(r(rate) * x), r(x - r(1 - rate) * x)]

    for rate in _RATES:
        yield pinned("a rate", *held(rate), 1)
    yield pinned("rate * x", *over(_RATES, scaled), 0.513)
    for rate in (0, 0.75, 1):
        yield is_so("an exact rate has no error", held(rate)[0].error == 0)
    yield pinned("a rate just off the grid", *over([0.75 + 2**-26], held), 0.111)


def _fast_powers(base: Cells, exponent: Cells) -> list[Cells]:
    """exp2(y * log2(x)), with the worst errors that NVIDIA lists."""
    exact = np.log2(_FLOAT32(base))
    near_one = [exact - 2.0**-22, exact + 2.0**-22]
    logarithms = np.where(abs(exact) <= 1, near_one, _off(_FLOAT32(exact), 2))
    powers = (np.exp2(_FLOAT32(_FLOAT32(exponent) * each)) for each in logarithms)
    return [each for power in powers for each in _off(_FLOAT32(power), 2)]


@by_enumeration("oracle", control="they are held to the bound for a CPU", bound=bound_for)
def gpu_bound_is_sound_and_pinned(
    bound: Callable[[Format], EnclosureArithmetic] = gpu_bound_for,
) -> Claims:
    """In float32, with the worst errors that NVIDIA lists: the quotients of all numbers in [1, 2)
    with 7 bits, the powers of ten rates and of counts, and inverse cube roots lie within the bound
    for a GPU. So does a half format's correction, whose power is taken in float32. One of each
    comes within a factor of 4. Float64 has the bound that it has on a CPU."""
    ar = bound(FLOAT32)

    def power(count: int, rate: float) -> tuple[Range, list[Cells]]:
        return ar.power(ar.scalar(rate), count).range(), _fast_powers(rate, count)

    def real_power(base: float, exponent: float) -> tuple[Range, list[Cells]]:
        known = bound(BFLOAT16).of_schedules.real_power(base, ar.scalar(exponent))
        return known.range(), _fast_powers(base, exponent)

    for count, closest in ((40, 0.622), (1, 0.402)):
        yield pinned(f"rate^{count}", *over(_RATES, partial(power, count)), closest)
    for base, closest in ((0.96, 0.585), (100_001, 0.473)):
        yield pinned(f"{base}^c", *over(np.negative(_RATES), partial(real_power, base)), closest)
    x, y = every(*[numbers(7, [0])] * 2)
    yield pinned("x / y", (ar.cells(x) / ar.cells(y)).range(), _off(_FLOAT32(x / y), 2), 0.707)
    x = numbers(7, [-3, 0, 40])
    yield pinned("x^(-1/3)", ar.inverse_cbrt(ar.cells(x)).range(), _fast_powers(x, -1 / 3), 0.549)
    half, rate = bound(FLOAT16), 1 - 2.0**-16
    correction = half.one - half.power(half.decay_rate(half.scalar(rate)), 2**12)
    powers = _fast_powers(rate, 2**12)
    yield pinned("1 - rate^t", correction.range(), [rounder(FLOAT16)(1 - x) for x in powers], 0.576)
    wide = [each.cells(1) / each.cells(3) for each in (bound(FLOAT64), bound_for(FLOAT64))]
    yield is_so("float64 has no more", wide[0].range() == wide[1].range())
