"""Matrices whose singular values are their own cells (spec/muon.md).

With at most one cell in each row and column, the iteration treats every cell alone. A few large
cells set the norm, and the others stay small for long enough to be bounded closely.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from steplaw.bound.enclosure import Range
from steplaw.bound.half_enclosure import bound_for
from steplaw.bound.step import bounded_options
from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case, Gradient, Step, Values
from steplaw.cases.check import ACCURACY, Check
from steplaw.cases.ranks import reshaped_for
from steplaw.numbers import grid
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import BFLOAT16, FLOAT64, FORMATS, Format
from steplaw.rules import muon
from steplaw.rules.rule import Rule

LEAST_SIDE = 4
MOST_SINGULAR_VALUES = 6
MOST_CELLS = 1 << 17
SMALL = 2.0**-9  # beside the large cell
# On these, every dialect's scale is a power of two.
SHAPES: list[Shape] = [(25, 100), (100, 25), (25, 25)]
NORM = 16.0  # far above eps, and its square fits float16


def iteration_format(rule: Rule, own: Format) -> Format:
    return FORMATS.get(rule.chosen["iteration"], own)


@np.errstate(all="ignore")
def first_direction(rule: Rule, options: Values, g: Array, fmt: Format = FLOAT64) -> Range:
    if options["momentum"] == 0:  # then it is only multiplied by 0 and 1
        return Range(g, 0 * g, False)
    ar = bound_for(fmt)
    o = bounded_options(rule, ar, options)
    return muon.direction(ar, o, ar.cells(g), ar.zero, 1)[1].range()


def checks_from(general: tuple[Check, ...]) -> tuple[Check, ...]:
    """The general checks on such matrices, with Muon's own after the others of their level."""
    checks = [
        each if each.level.depends_on_format else replace(each, cases=partial(thinned, each))
        for each in general
    ]
    at = 1 + max(index for index, each in enumerate(checks) if each.level is ACCURACY)
    return (*checks[:at], *_OWN, *checks[at:])


def thinned(check: Check, b: Builder) -> Iterator[Case]:
    """Every second case keeps its dense parameters, on which only a decoupled decay is judged."""
    for number, case in enumerate(check.cases(b)):
        if all(param.values.size <= MOST_CELLS for param in case.params):
            yield _thinned_case(b, reshaped_for(b.rule, case, True), number % 2 == 0)


def _thinned_case(b: Builder, case: Case, thins_params: bool) -> Case:
    def gradient(grad: Gradient | None) -> Gradient | None:
        if grad is None:
            return None
        layout = "contiguous" if grad.layout == "broadcast" else grad.layout
        return Gradient(_thin(b, _widened(grad.values)), layout)

    params = [replace(each, values=_widened(each.values)) for each in case.params]
    if thins_params:
        params = [replace(each, values=_thin(b, each.values)) for each in params]
    operations = (
        replace(each, grads=tuple(map(gradient, each.grads))) if isinstance(each, Step) else each
        for each in case.operations
    )
    return replace(case, params=tuple(params), operations=tuple(operations))


def _widened(values: Array) -> Array:
    """A single row has room for only one singular value."""
    if not values.size or min(values.shape) >= LEAST_SIDE:
        return values
    shape = LEAST_SIDE, max(LEAST_SIDE, -(-values.size // LEAST_SIDE) + values.size % 2)
    return np.resize(values, shape if values.size % 3 else shape[::-1])


@np.errstate(all="ignore")
def _thin(b: Builder, values: Array) -> Array:
    """Keeps the first and the last cell, some between them, and any that is not finite."""
    if not values.size:
        return values
    count = min(*values.shape, MOST_SINGULAR_VALUES)
    rows, columns = (np.linspace(0, side - 1, count).astype(int) for side in values.shape)
    columns[1:-1] = columns[1:-1][::-1].copy()
    dense, thin = values.astype(float), np.zeros(values.shape)
    thin[rows, columns] = dense[rows, columns] * SMALL
    largest = np.max(abs(dense[rows, columns]), where=np.isfinite(dense[rows, columns]), initial=0)
    thin[rows[1], columns[1]] = largest
    return b.cast(np.where(np.isfinite(dense), thin, dense))


def singular_values(b: Builder) -> Iterator[Case]:
    """One step from zero, so that the parameter is the iteration's own result."""
    usual = {**b.rule.assumed, "lr": 1.0}
    for label, options in {"alone": {**usual, "momentum": 0.0}, "usual": usual}.items():
        grads = [
            _of_singular_values(b, options, shape, side, large)
            for side, counts in {1: (1, 4, 1), 2: (4, 1, 1)}.items()
            for shape, large in zip(SHAPES, counts, strict=True)
        ]
        params = [b.zeros(grad.shape) for grad in grads]
        yield b.case(label, options, params, [b.step(grads)], about=("momentum",))


def _of_singular_values(b: Builder, options: Values, shape: Shape, side: int, large: int) -> Array:
    """Each is a block of side x side equal cells. The small ones vanish in the norm's rounding."""
    fmt = iteration_format(b.rule, b.fmt)
    count = min(shape) // side
    small = np.exp2(b.rng.uniform(-2, 0, count - large))
    small *= np.sqrt(0.4 * (fmt if fmt.is_half else BFLOAT16).unit_roundoff / np.sum(small**2))
    values = np.concatenate([np.full(large, large**-0.5), grid.rounded(small, BFLOAT16)])
    blocks = np.zeros((shape[0] // side, shape[1] // side))
    rows, columns = (b.rng.permutation(length)[:count] for length in blocks.shape)
    blocks[rows, columns] = values * b.signs((count,))
    matrix = np.zeros(shape)
    matrix[: len(blocks) * side, : blocks.shape[1] * side] = np.kron(blocks, np.ones((side, side)))
    share = first_direction(b.rule, options, np.ones((1, 1))).value
    return b.cast(matrix * NORM / side / share)


def dense(b: Builder) -> Iterator[Case]:
    """These can be judged after one or two iterations, or in a wide format."""
    shapes: list[Shape] = [(2, 3), (5, 3), (4, 4), (1, 5), (9, 17)]
    for variant, on in enumerate(b.extremes):
        for steps in (1, 5):
            options = {**b.realistic_options(on, variant), "ns_steps": steps}
            gradients = b.steps(shapes, 2, b.normal)
            yield b.case(labelled(on, steps), options, map(b.zeros, shapes), gradients)


_OWN = (
    Check(
        ACCURACY,
        "singular-values",
        singular_values,
        "the-iteration",
        tells_rules_apart=True,
        is_ordinary=True,
        whole_run_tests=("iteration",),
    ),
    Check(ACCURACY, "dense", dense, "the-iteration", tells_rules_apart=True),
)
