"""The edges level: the special values of IEEE 754, and options at their limits."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case
from steplaw.cases.check import EDGES, Check

SHAPES: list[Shape] = [(19,), (2,)]
SPECIAL_CELLS = [0, 5, 18]  # in a vector block and in a tail; the other cells must not be spoiled
NON_FINITE = (math.nan, math.inf, -math.inf)


def zeros(b: Builder) -> Iterator[Case]:
    yield from _all_triples(b, "", [0.0, -0.0, 1.0, -1.0])
    yield from _all_triples(b, "only", [0.0, -0.0])
    yield from one_realistic_option(b)


def one_realistic_option(b: Builder) -> Iterator[Case]:
    """In a half format, realistic options all together can leave the result unbounded."""
    for option in b.rule.options:
        if option.off is None:
            options = {**b.dyadic_options(()), option.name: option.realistic[0]}
            steps = b.steps([(2,)], 2, b.zeros)
            yield b.case(option.name, options, [b.cast([1, 0])], steps, about=(option.name,))


def subnormals(b: Builder) -> Iterator[Case]:
    least, normal = b.fmt.smallest_subnormal, b.fmt.smallest_normal
    return _all_triples(b, "", [0.0, least, -0.75 * normal, 0.5 * normal, -normal, 1.5 * normal])


def largest(b: Builder) -> Iterator[Case]:
    top = b.fmt.largest
    yield from _all_triples(b, "", [top, -top, 1.0, 0.0])
    yield from _all_triples(b, "near", [top / 1024, -top / 1024, 1.0])


def _all_triples(b: Builder, label: str, values: Sequence[float]) -> Iterator[Case]:
    """Every parameter with every two gradients."""
    p, *grads = map(b.cast, zip(*product(values, repeat=3), strict=True))
    for on in b.extremes:
        steps = [b.step([grad]) for grad in grads]
        yield b.case(labelled(on, label, "dyadic"), b.dyadic_options(on), [p], steps)
        yield b.case(labelled(on, label, "realistic"), b.realistic_options(on), [p], steps)


def non_finite_data(b: Builder) -> Iterator[Case]:
    for on, value, where in product(b.extremes, NON_FINITE, ("p", "g1", "g2")):
        data = {name: list(map(b.integers, SHAPES)) for name in ("p", "g1", "g2", "g3")}
        data[where][0][SPECIAL_CELLS] = value
        params = data.pop("p")
        steps = map(b.step, data.values())
        yield b.case(labelled(on, f"{where}={value}"), b.dyadic_options(on, 1), params, steps)


def learning_rates(b: Builder) -> Iterator[Case]:
    name = b.rule.rate.name
    values = [0.0, -0.0, 1.0, -2.0]
    p, g = map(b.cast, zip(*product(values, repeat=2), strict=True))
    for on, rate in product(b.extremes, (0.0, -0.0, math.nan, math.inf)):
        options = {**b.dyadic_options(on), name: rate}
        steps = [b.step([g]), b.step([g[::-1].copy()])]
        yield b.case(labelled(on, rate), options, [p], steps, about=(name,))
        if rate == 0:  # a rate of zero times inf is NaN, so the step cannot be skipped
            steps = [b.step([b.cast([1, *NON_FINITE])])]
            label = labelled(on, rate, "non-finite")
            yield b.case(label, options, [b.integers((4,))], steps, about=(name,))


def unusual_options(b: Builder) -> Iterator[Case]:
    for option in b.rule.options:
        for value, on in product(option.unusual, b.extremes):
            options = {**b.dyadic_options(on), option.name: value}
            if b.rule.refusal(options) is None:
                label = labelled(on, f"{option.name}={value}")
                params, steps = map(b.normal, SHAPES), b.steps(SHAPES, 3, b.normal)
                yield b.case(label, options, params, steps, about=(option.name,))


def refusals(b: Builder) -> Iterator[Case]:
    refused = {
        f"{option.name}={value}": {**b.dyadic_options(()), option.name: value}
        for option in b.rule.options
        for value in option.unusual
    }
    refused = {label: options for label, options in refused.items() if b.rule.refusal(options)}
    switches = [option.name for option in b.rule.options if option.off is not None]
    for on in (each for count in (1, 2, 3) for each in combinations(switches, count)):
        if on not in b.combinations:
            refused[labelled(on)] = dict(b.dyadic_options(on))
    for label, options in refused.items():
        yield b.case(label, options, [b.integers((1,))], b.steps([(1,)], 1))


_IEEE = "ieee-edge-cases"
CHECKS = (
    Check(EDGES, "zeros", zeros, _IEEE),
    Check(EDGES, "subnormals", subnormals, _IEEE),
    Check(EDGES, "largest", largest, _IEEE),
    Check(EDGES, "non-finite-data", non_finite_data, _IEEE, is_ordinary=True),
    Check(EDGES, "learning-rates", learning_rates, _IEEE),
    Check(EDGES, "unusual-options", unusual_options, "the-update"),
    Check(EDGES, "refusals", refusals, "refusals"),
)
