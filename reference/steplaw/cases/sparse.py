"""Gradients that list some rows of a parameter, for the rules that take them."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from steplaw.cases.builder import Builder, Shape
from steplaw.cases.case import Case, Gradient, Operation, Resume, Step
from steplaw.cases.check import BEHAVIOUR, Check

ROWS: dict[str, list[object]] = {
    "distinct": [[0, 2], [1, 2], [4, 0]],
    "unsorted": [[4, 1, 3], [3, 0, 1], [2, 4, 0]],
    "all": [[0, 1, 2, 3, 4]] * 2,
    "repeated": [[1, 1], [1, 1, 1], [0, 1]],
    "repeated-apart": [[3, 0, 3], [0, 3, 2, 0], [3]],
    "none": [[], [1, 2], [], [2, 1]],
    "nested": [[[0, 1], [3, 4]], [[2], [0]]],
}


def _sparse(b: Builder, shape: Shape, listed: Any, index_type: Any = np.int64) -> Gradient:
    rows = np.array(listed, index_type)
    return Gradient(b.cast(b.integers(rows.shape + shape[1:]) / 2), rows=rows)


def sparse_rows(b: Builder) -> Iterator[Case]:
    shapes: list[Shape] = [(5,), (5, 2), (5, 19), (5, 2, 3)]
    for (label, listed), (variant, shape) in product(ROWS.items(), enumerate(shapes)):
        index_type = (np.int64, np.int32)[variant % 2]
        steps = [Step((_sparse(b, shape, rows, index_type),)) for rows in listed]
        yield b.dyadic_case(f"{label}.{variant}", (), [shape], steps, variant // 2)
    pair = shapes[:2]
    both = Step(tuple(_sparse(b, shape, [3, 1]) for shape in pair))
    one = Step((None, _sparse(b, pair[1], [1, 4])))
    zeros = Step(tuple(Gradient(b.zeros((2, *shape[1:])), rows=np.array([1, 3])) for shape in pair))
    mixed: dict[str, list[Operation]] = {
        "zero-rows": [both, zeros, both],
        "between-dense": [*b.steps(pair, 1), both, *b.steps(pair, 1), both],
        "missing": [one, both, one, both],
        "resumed": [both, Resume(), both],
    }
    for label, operations in mixed.items():
        yield b.dyadic_case(label, (), pair, operations)
    # Merged, these leave nothing to square, which shows in any format.
    both_ways = Step((Gradient(b.cast([2, -2]), rows=np.array([3, 3])),))
    yield b.case("cancelling", b.dyadic_options((), 1), [b.zeros((5,))], [both_ways], dyadic=True)
    table = (70000, 1)  # past a 16-bit index
    steps = [Step((_sparse(b, table, rows),)) for rows in ([69999, 300], [40000, 69999])]
    yield b.dyadic_case("long-table", (), [table], steps)
    many = [Step((_sparse(b, (50, 2), b.rng.integers(0, 50, 140)),))]
    yield b.dyadic_case("many-rows", (), [(50, 2)], many)


CHECK = Check(BEHAVIOUR, "sparse-rows", sparse_rows, "sparse-rows", needs="step_sparse")
