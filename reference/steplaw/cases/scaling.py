"""Loss scaling: gradients that must be divided, and steps that must be skipped."""

import math
from collections.abc import Iterator
from dataclasses import replace

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case, Operation, Resume, Step
from steplaw.cases.check import BEHAVIOUR, Check

SHAPES: list[Shape] = [(19,), (2, 2)]


def _scaled(b: Builder, scale: float) -> Step:
    step = b.step(b.cast(b.integers(shape).astype(float) * scale) for shape in SHAPES)
    return replace(step, grad_scale=scale)


def scaled_gradients(b: Builder) -> Iterator[Case]:
    for on in b.paths:  # the scale changes, so state that keeps it goes wrong
        yield b.dyadic_case("", on, SHAPES, [_scaled(b, each) for each in (4.0, 1024.0, 0.25)])
    for on in b.extremes:
        steps = [_scaled(b, 3.0), *b.steps(SHAPES, 1), _scaled(b, 1000.0)]
        yield b.case(labelled(on, "odd"), b.realistic_options(on), map(b.zeros, SHAPES), steps)
    # This is what a scale is for: unscaled, these gradients are too small for float16.
    steps = [replace(each, grad_scale=2.0**16) for each in b.steps(SHAPES, 2, b.scaled(-6))]
    options = {**b.realistic_options(()), b.rule.rate.name: b.rule.rate.dyadic[0]}
    yield b.case(labelled((), "small"), options, map(b.zeros, SHAPES), steps)


def skipped_steps(b: Builder) -> Iterator[Case]:
    # The overflow may have been in another optimizer's gradients.
    finite = replace(b.step(map(b.integers, SHAPES)), found_inf=True)
    grads = list(map(b.integers, SHAPES))
    grads[0][5:7] = math.inf, math.nan
    overflowed = replace(b.step(grads), found_inf=True)
    for on in b.extremes:
        first, second, third = b.steps(SHAPES, 3)
        runs: dict[str, list[Operation]] = {
            "later": [first, finite, second, third],
            "first": [finite, first, second],
            "overflowed": [first, overflowed, overflowed, second],
            "scaled": [_scaled(b, 8.0), replace(overflowed, grad_scale=8.0), _scaled(b, 4.0)],
            "resumed": [first, overflowed, Resume(), second],
        }
        for label, operations in runs.items():
            yield b.dyadic_case(label, on, SHAPES, operations)


_CLAUSE = "precision#loss-scaling"
CHECKS = (
    Check(BEHAVIOUR, "scaled-gradients", scaled_gradients, _CLAUSE, needs="grad_scale"),
    Check(BEHAVIOUR, "skipped-steps", skipped_steps, _CLAUSE, needs="found_inf"),
)
