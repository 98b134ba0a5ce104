"""Matrices on which the bits of Muon's iteration can be reproduced (spec/muon.md)."""

from collections.abc import Iterator, Sequence

import numpy as np

from steplaw.bound.enclosure import Range
from steplaw.bound.half_enclosure import bound_for
from steplaw.bound.step import bounded_options
from steplaw.cases.builder import Builder, Shape
from steplaw.cases.case import Case, Values
from steplaw.cases.check import ACCURACY, Check
from steplaw.cases.products import LARGE
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import BFLOAT16, FLOAT64, FORMATS, Format
from steplaw.rules import muon
from steplaw.rules.rule import Rule

# On these, every dialect's scale is a power of two.
SHAPES: list[Shape] = [(25, 100), (100, 25), (25, 25)]
# By the side of a block, and for each shape: singular values in sixteenths, whose norm is 1.
LARGE_VALUES = {
    1: [(13, 7, 5, 3, 2), (11, 9, 6, 4, 1, 1), (14, 6, 4, 2, 2)],
    2: [(8, 8, 8, 8), (16,), (12, 10, 2, 2, 2)],
}


def iteration_format(rule: Rule, own: Format) -> Format:
    return FORMATS.get(rule.chosen["iteration"], own)


@np.errstate(all="ignore")
def first_direction(rule: Rule, options: Values, g: Array, fmt: Format = FLOAT64) -> Range:
    if options["momentum"] == 0:  # then it is only multiplied by 0 and 1
        return Range(g, 0 * g, False)
    ar = bound_for(fmt)
    o = bounded_options(rule, ar, options)
    return muon.direction(ar, o, ar.cells(g), ar.zero, 1)[1].range()


def singular_values(b: Builder) -> Iterator[Case]:
    """One step from zero, so that the parameter is the iteration's own result."""
    usual = {**b.rule.assumed, "lr": 1.0}
    for label, options in {"alone": {**usual, "momentum": 0.0}, "usual": usual}.items():
        grads = [
            _of_singular_values(b, options, shape, side, large)
            for side, sets in LARGE_VALUES.items()
            for shape, large in zip(SHAPES, sets, strict=True)
        ]
        params = [b.zeros(grad.shape) for grad in grads]
        yield b.case(label, options, params, [b.step(grads)], about=("momentum",))


def _of_singular_values(
    b: Builder, options: Values, shape: Shape, side: int, large: Sequence[int]
) -> Array:
    """Each is a block of side x side equal cells. The small ones vanish in the norm's rounding."""
    fmt = iteration_format(b.rule, b.fmt)
    count = min(shape) // side
    small = np.exp2(b.rng.uniform(-2, 0, count - len(large)))
    small *= np.sqrt(0.4 * (fmt if fmt.is_half else BFLOAT16).unit_roundoff / np.sum(small**2))
    values = np.concatenate([np.divide(large, 16), grid.rounded(small, BFLOAT16)])
    blocks = np.zeros((shape[0] // side, shape[1] // side))
    rows, columns = (b.rng.permutation(length)[:count] for length in blocks.shape)
    blocks[rows, columns] = values * b.signs((count,))
    matrix = np.zeros(shape)
    matrix[: len(blocks) * side, : blocks.shape[1] * side] = np.kron(blocks, np.ones((side, side)))
    share = first_direction(b.rule, options, np.ones((1, 1))).value
    return b.cast(matrix * LARGE / side / share)


CHECK = Check(
    ACCURACY,
    "singular-values",
    singular_values,
    "the-iteration",
    tells_rules_apart=True,
    is_ordinary=True,
    whole_run_tests=("iteration",),
)
