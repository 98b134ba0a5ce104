"""The precision level under a quantizing code: its blocks, its scales and its threshold."""

from collections.abc import Iterator

import numpy as np

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case, Operation, Resume
from steplaw.cases.check import PRECISION, Check
from steplaw.numbers.arrays import Array

DISTINCT = 97  # values in a gradient, before they are scaled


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


CHECK = Check(
    PRECISION,
    "quantized-state",
    quantized_state,
    "precision#quantized-state",
    tells_contracts_apart=True,
    backs_contract=True,
    applies=lambda precision, fmt: precision.code is not None,
)
