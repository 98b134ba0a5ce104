"""For a rule with norms or means: tensors on which a sum over the wrong cells is far off."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case
from steplaw.cases.check import ACCURACY, Check
from steplaw.cases.ranks import shape_for
from steplaw.numbers.arrays import Array

# One to four dimensions, and both sides of the sizes from which libraries factor a tensor.
SHAPES: dict[str, list[Shape]] = {
    "few": [(3,), (2, 3), (3, 2), (2, 3, 2), (2, 2, 3, 2)],
    "some": [(1100,), (17, 18), (16, 18), (18, 17, 2), (2, 3, 17, 19)],
    "many": [(128, 131), (127, 129), (129, 2, 128)],
}
LONG_SUMS, LONGEST_SUM = (2**7 + 37, 2**10 + 37, 2**13 + 37, 2**17 + 37), 2**20 + 37
HEAVY = {"first": slice(1), "last": slice(-1, None), "every-7th": slice(3, None, 7)}


def uneven(b: Builder) -> Iterator[Case]:
    """Tensors differ in scale, and gradients grow, so that a clip on the update comes to act."""
    for size, shapes in SHAPES.items():
        places = list(HEAVY) if size != "many" else ["last"]
        for variant, place in enumerate(places):
            on = b.extremes[variant % len(b.extremes)]
            params = [_weighted(b, shape, place, -n) for n, shape in enumerate(shapes)]
            steps = [
                b.step(_weighted(b, shape, at, exponent - n) for n, shape in enumerate(shapes))
                for at, exponent in ((place, -3), ("every-7th", -3), (place, 1))
            ]
            options = b.dyadic_options(on, variant) if variant else b.realistic_options(on)
            yield b.case(labelled(on, size, place), options, params, steps)


def _weighted(b: Builder, shape: Shape, place: str, exponent: int) -> Array:
    """Half of the light cells are zero, since an adaptive update forgets how light they were."""
    count = math.prod(shape)
    values = b.rng.standard_normal(count) * (np.arange(count) < count / 2) / 16
    values[HEAVY[place]] = 2 + b.rng.random(values[HEAVY[place]].size)
    return b.cast(np.ldexp(values, exponent).reshape(shape))


def sparse_weight(b: Builder, shape: Shape, is_rising: bool) -> Array:
    """Few cells are not zero, so the bound on their sum is close enough for each to count.

    The weight grows towards one end, so that no two sums lose the same share with a chunk.
    """
    values, cells = np.zeros(shape), b.spread_cells(math.prod(shape))
    sizes = np.linspace(1 / 8, 1, len(cells)) * b.rng.uniform(0.75, 1, len(cells))
    sizes[-1] = math.sqrt(len(cells) / 8)  # a tail shows even in a half format
    values.flat[cells] = b.signs(cells.shape) * (sizes if is_rising else sizes[::-1])
    return b.cast(values / 2)


def of_sparse_weight(b: Builder, shape: Shape) -> Case:
    on, label = b.richest[0], "x".join(map(str, shape))
    grad, param = (sparse_weight(b, shape, is_rising) for is_rising in (False, True))
    # A clip on the update cancels some sums, so it acts in the first step and not in the second.
    scales = (8, 1 / 8) if grad.size < LONGEST_SUM else (8,)
    steps = [b.step([b.cast(grad * each)]) for each in scales]
    return b.case(labelled(on, label), b.realistic_options(on), [param], steps)


def _long_sums(vectors: Sequence[int], matrices: list[Shape], b: Builder) -> Iterator[Case]:
    shapes: list[Shape] = [(n,) for n in vectors]
    if b.rule.uses.shapes:
        shapes = [*matrices, *(each for each in shapes if math.prod(each) < LONGEST_SUM)]
    return (of_sparse_weight(b, shape_for(b.rule, each, False)) for each in shapes)


_CLAUSE = "conformance#sums"
CHECK = Check(ACCURACY, "uneven-weight", uneven, _CLAUSE, tells_rules_apart=True)
OF_LONG_SUMS = (
    Check(
        ACCURACY,
        "long-sums",
        partial(_long_sums, LONG_SUMS, [(181, 183), (3, 9001), (9001, 3)]),
        _CLAUSE,
        keeps_shapes=True,
    ),
    Check(
        ACCURACY,
        "longest-sums",
        partial(_long_sums, [LONGEST_SUM], [(1021, 1031), (2, 70001), (70001, 2)]),
        _CLAUSE,
        heavy=True,
        keeps_shapes=True,
    ),
)
