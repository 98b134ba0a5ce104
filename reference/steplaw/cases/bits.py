"""The bits level: inputs on which the profiles differ."""

from collections.abc import Iterator
from math import copysign

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case
from steplaw.cases.check import BITS, Check


def profiles(b: Builder) -> Iterator[Case]:
    shapes: list[Shape] = [(67,)]
    for variant, on in enumerate(b.extremes):
        options, steps = b.realistic_options(on, variant), b.steps(shapes, 3, b.normal)
        yield b.case(labelled(on), options, [b.normal(shapes[0], -4)], steps)
    # The exact result misses a tie by so little that a multiply-add through float64 lands on it.
    u, rate = b.fmt.unit_roundoff, b.rule.rate
    p, g = 1 + 2 * u, (1 - 2 * u) * u
    options = {**b.dyadic_options(()), rate.name: copysign(p, rate.dyadic[0])}
    tie = [b.step([b.cast([g, -g, g, -g])])]
    yield b.case("ties", options, [b.cast([p, p, -p, -p])], tie, about=(rate.name,))
    tiny = b.scaled(b.fmt.min_exponent)
    yield b.case("subnormals", b.realistic_options(()), [tiny((8,))], b.steps([(8,)], 1, tiny))


CHECK = Check(BITS, "profiles", profiles, "rounding-profiles", tells_rules_apart=True)
