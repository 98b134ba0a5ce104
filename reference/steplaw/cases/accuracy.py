"""The accuracy level: numbers as training has them, and numbers of very unlike sizes."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from steplaw.cases.builder import WIDE, Builder, Shape, labelled
from steplaw.cases.case import Case, Idle, Operation
from steplaw.cases.check import ACCURACY, Check
from steplaw.numbers.arrays import Array
from steplaw.rules.options import AUTOMATIC

SHAPES: list[Shape] = [(WIDE,)]
TINY: list[Shape] = [(1,), (2,)]


def realistic(b: Builder) -> Iterator[Case]:
    for variant, on in enumerate(b.combinations * (4 if len(b.combinations) < 4 else 1)):
        steps = b.steps(SHAPES, 4, b.scaled(-2))
        options = b.realistic_options(on, variant)
        yield b.case(labelled(on, variant), options, map(b.normal, SHAPES), steps, about=on)


def from_zero(b: Builder) -> Iterator[Case]:
    """A parameter's own rounding hides the error of a small update, unless it is zero."""
    for on in b.paths:
        for variant, shapes in enumerate([SHAPES, TINY]):
            options, steps = b.realistic_options(on, variant), b.steps(shapes, 4, b.normal)
            yield b.case(labelled(on, variant), options, map(b.zeros, shapes), steps)
            # Without new gradients, the update is made of the state alone.
            coasting = [steps[0], *b.steps(shapes, 3, b.zeros)]
            yield b.case(labelled(on, variant, "coasting"), options, map(b.zeros, shapes), coasting)


def badly_scaled(b: Builder) -> Iterator[Case]:
    """These find clipping, thresholds, stray epsilons and terms that are usually too small."""
    spread = b.fmt.max_exponent // 2 - 4  # a square still fits

    def scattered(shape: Shape) -> Array:
        return b.normal(shape, b.rng.integers(-2 * spread, spread + 1, shape))

    for variant, on in enumerate(b.paths):
        steps = b.steps(SHAPES, 3, scattered)
        options = b.realistic_options(on, variant)
        yield b.case(labelled(on, "scattered"), options, map(scattered, SHAPES), steps)
    middle = min(12, spread // 2)
    for variant, on in enumerate(b.extremes):
        for exponent in sorted({-spread, -min(27, spread), -middle, middle, spread}):
            options, data = b.realistic_options(on, variant), b.scaled(exponent)
            for start, params in {"alike": data, "zero": b.zeros}.items():
                label = labelled(on, f"2^{exponent}", start)
                yield b.case(label, options, map(params, SHAPES), b.steps(SHAPES, 2, data))


def small_options(b: Builder) -> Iterator[Case]:
    """An option that is small is not off. The data grow to make up for it."""
    exponent = min(30, b.fmt.max_exponent // 2 - 2)
    for option in b.rule.options:
        if option.is_flag or option.is_count:
            continue
        on = next(each for each in b.richest if option.off is None or option.name in each)
        options = {**b.realistic_options(on), option.name: option.realistic[0] * 2.0**-exponent}
        if b.rule.refusal(options):
            continue
        shapes: list[Shape] = [(7,)] * 3
        sizes = (exponent, -exponent, -exponent - np.arange(7) * (exponent // 7))
        steps = [b.step(map(b.normal, shapes, sizes)), *b.steps(shapes, 2, b.scaled(-exponent))]
        params = [b.zeros((7,)), b.normal((7,), exponent), b.zeros((7,))]
        yield b.case(option.name, options, params, steps, about=(option.name,))


def large_rates(b: Builder) -> Iterator[Case]:
    """They make a tiny decay count, and a step size that huge gradients have worn down."""
    rate, exponent = b.rule.rate.name, min(20, b.fmt.max_exponent // 4)
    for on in b.extremes:
        options = dict(b.dyadic_options(on))
        options[rate] *= 2.0**exponent
        steps = b.steps(TINY, 2, b.scaled(3 * exponent // 2))
        yield b.case(labelled(on), options, map(b.zeros, TINY), steps, about=(rate,))
    for on in (each for each in b.paths if len(each) == 1 and not b.rule.option(*each).is_flag):
        options = dict(b.dyadic_options(on))
        options[rate] *= 2.0**exponent
        options[on[0]] /= 2.0 ** (exponent + 4)
        steps = b.steps(TINY, 2, b.scaled(-exponent - 4))
        yield b.case(labelled(on, "small"), options, map(b.normal, TINY), steps, about=(rate, *on))


def sharp(b: Builder) -> Iterator[Case]:
    """Moves from zero by powers of two, where even a half format has little to round.

    After a wait on zeros, a bias correction is near 1, and its own rounding hardly counts. After a
    short wait, a move depends on the count and on nothing that was rounded before.
    """
    shape, rate = (24,), b.rule.rate
    powers = b.step([b.cast(np.outer(2.0 ** np.arange(-4, 8), [1, -1]).reshape(shape))])
    # Far below eps, a second correction has no say, and so cannot make up for the first.
    exponents = np.linspace(max(-40, b.fmt.min_exponent // 2), 4, 12).round()
    beside_eps = b.step([b.cast(np.outer(2.0**exponents, [1, -1]).reshape(shape))])
    [zeros] = b.steps([shape], 1, b.zeros)
    trials = [(on, "", b.realistic_options(on)) for on in b.paths]
    trials += [((), f"other{n}", b.realistic_options((), n)) for n in (1, 2)]
    trials += [((), f"dyadic{n}", b.dyadic_options((), n)) for n in (0, 1)]
    for on, label, values in trials:
        options, start = {**values, rate.name: rate.dyadic[0]}, [b.zeros(shape)]
        yield b.case(labelled(on, label), options, start, [powers, zeros, powers])
        if not on:
            late: list[Operation] = [Idle(zeros.grads, 48), powers, zeros]
            yield b.case(labelled(on, label, "late"), options, start, late)
        if not on and b.rule.uses.count:
            for wait in (1,) if label else (1, 2, 4):
                early = [*[zeros] * wait, beside_eps]
                yield b.case(labelled(on, label, f"step-{wait + 1}"), options, start, early)


def automatic(b: Builder) -> Iterator[Case]:
    """An option that is left to the format, beside gradients of the sizes that it may have."""
    shapes: list[Shape] = [(3,), (2, 3)]
    sizes = range(-4, max(-60, b.fmt.min_exponent // 2), -6)
    for option, exponent in product((o for o in b.rule.options if o.automatic), sizes):
        options = {**b.realistic_options(()), option.name: AUTOMATIC}
        for order in (1, -1):  # under --mix, each format comes first in one of them
            params, steps = (
                map(b.zeros, shapes[::order]),
                b.steps(shapes[::order], 2, b.scaled(exponent)),
            )
            yield b.case(
                f"{option.name}.2^{exponent}.{order}", options, params, steps, about=(option.name,)
            )


_BOUND = "conformance#the-error-bound"
CHECKS = (
    Check(ACCURACY, "realistic", realistic, _BOUND, tells_rules_apart=True, is_ordinary=True),
    Check(ACCURACY, "from-zero", from_zero, _BOUND, is_ordinary=True),
    Check(ACCURACY, "badly-scaled", badly_scaled, _BOUND),
    Check(ACCURACY, "small-options", small_options, _BOUND),
    Check(ACCURACY, "large-rates", large_rates, _BOUND),
    Check(ACCURACY, "sharp", sharp, _BOUND, tells_rules_apart=True, is_ordinary=True),
)
AUTOMATIC_CHECK = Check(ACCURACY, "automatic-options", automatic, "the-update")
