"""The precision level under a quantizing code: its blocks, its scales and its threshold."""

from collections.abc import Iterator

import numpy as np

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case, Operation, Resume
from steplaw.cases.check import PRECISION, Check
from steplaw.numbers.arrays import Array

DISTINCT = 97  # values in a gradient, before they are scaled
DECADES = 7  # within one block


def quantized_state(b: Builder) -> Iterator[Case]:
    code = b.precision.code
    assert code
    block, fewest = code.block, code.fewest_cells

    def gradient(shape: Shape) -> Array:
        """Neighbouring blocks differ in size, and each is largest at an edge. One is all zeros."""
        cells = np.arange(np.prod(shape))
        spread = b.signs((DISTINCT,)) * 2.0 ** b.rng.uniform(-8, 0, DISTINCT)
        values, number = spread[cells % DISTINCT], cells // block
        is_edge = cells % block == np.where(number % 2, 0, block - 1)
        values = np.where(is_edge, np.where(number % 4 < 2, 1.5, -1.5), values)
        return b.cast((values * 4.0 ** (number % 2) * (number != 5)).reshape(shape))

    sizes: dict[str, Shape] = {
        "at-threshold": (fewest,),
        "below-threshold": (fewest - block,),
        "short-block": (fewest + 37,),
        "half-block": (fewest + block // 2,),
        "matrix": (64, (fewest + block) // 64),
    }
    trials = [((), label) for label in sizes]
    for on, label in [*trials, *((on, "at-threshold") for on in b.extremes[1:])]:
        shapes, options = [sizes[label]], b.dyadic_options(on)
        steps = b.steps(shapes, 3, gradient)
        yield b.case(labelled(on, label), options, map(b.zeros, shapes), steps)
    first, second = b.steps([(fewest,)], 2, gradient)
    resumed: list[Operation] = [first, Resume(), second]
    yield b.case(labelled((), "resumed"), b.realistic_options(()), [b.zeros((fewest,))], resumed)


def many_decades(b: Builder) -> Iterator[Case]:
    """A second moment spans twice the decades of the first, so a code loses it sooner."""
    assert b.precision.code
    shape = (b.precision.code.fewest_cells,)
    exponents = np.resize(np.linspace(0, -DECADES, b.precision.code.block), shape)
    steps = [b.step([b.cast(b.signs(shape) * 10.0**exponents)]), *b.steps([shape], 1, b.zeros)]
    yield b.case(labelled(()), b.realistic_options(()), [b.zeros(shape)], steps)


CHECK = Check(
    PRECISION,
    "quantized-state",
    quantized_state,
    "precision#quantized-state",
    tells_contracts_apart=True,
    backs_contract=True,
    applies=lambda precision, fmt: precision.code is not None,
)
OF_DECADES = Check(
    PRECISION,
    "many-decades",
    many_decades,
    CHECK.clause,
    applies=CHECK.applies,
    whole_run_tests=("blow-up",),
)
