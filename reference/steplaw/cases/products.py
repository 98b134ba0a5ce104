"""For a rule that multiplies matrices: inputs on which its products can be bounded closely.

After a few products in a row, the bound on a dense matrix says little. So these matrices are made
of small blocks that share no row and no column, and a product treats each block alone. A few large
cells set the norm, and the others stay small for long enough to be judged (spec/conformance.md).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from steplaw.cases.builder import Builder, Shape, labelled
from steplaw.cases.case import Case, Gradient, Values
from steplaw.cases.check import ACCURACY, Check
from steplaw.cases.ranks import reshaped_for
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule

LEAST_SIDE = 4
MOST_SINGULAR_VALUES = 6
LARGE = 16.0  # far above any eps, and its square fits float16
SMALL = 2.0**-9  # beside a large cell, in a thinned case
FAINT = 2.0**-12  # likewise, in a scattered block
BELOW_EPS = 2.0**-40
# A cell that is zero here is filled in by one product of a Gram matrix, and the corner by two.
BLOCK = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]])

FEW_CELLS: list[Shape] = [(14, 23), (23, 14), (14, 14)]
TENSORS: list[Shape] = [(100, 5, 1, 1), (5, 2, 12, 5), (6, 5, 20), (5, 30, 5), (5, 1, 2, 45, 5)]
MANY_TILES: dict[str, list[Shape]] = {
    "tiles": [(137, 170), (170, 137)],
    "long-side": [(26, 2100), (2100, 26)],
}
MOST_TILES: dict[str, list[Shape]] = {"wide": [(266, 4000)], "tall": [(2310, 137)]}


def by_matrix(rule: Rule, change: Callable[[Array], Array], values: Array) -> Array:
    """Changes each of the matrices that the rule takes a tensor for."""
    if not values.size:
        return values
    is_stack = rule.uses.stacks and values.ndim > 2
    sides = values.shape[-2:] if is_stack else (len(np.atleast_1d(values)), -1)
    matrices = values.reshape(-1, *sides) if is_stack else [values.reshape(sides)]
    return np.reshape([change(each) for each in matrices], values.shape)


def thinned(check: Check) -> Check:
    """The same check, on matrices with at most one cell in each row and column."""
    return replace(check, cases=partial(_thinned_cases, check))


def _thinned_cases(check: Check, b: Builder) -> Iterator[Case]:
    """Every second case keeps its dense parameters, on which only a decoupled decay is judged."""

    def thin(values: Array) -> Array:
        return b.cast(by_matrix(b.rule, _thin, values))

    def gradient(grad: Gradient) -> Gradient:
        layout = "contiguous" if grad.layout == "broadcast" else grad.layout
        previous = None if grad.previous is None else thin(grad.previous)
        return replace(grad, values=thin(grad.values), layout=layout, previous=previous)

    for number, dense in enumerate(check.cases(b)):
        case = reshaped_for(b.rule, dense, True).with_tensors(lambda _, values: _widened(values))
        case = case.with_gradients(lambda step: (grad and gradient(grad) for grad in step.grads))
        if number % 2 == 0:
            case = replace(
                case, params=tuple(replace(p, values=thin(p.values)) for p in case.params)
            )
        yield case


def _widened(values: Array) -> Array:
    """A single row has room for only one singular value."""
    if values.ndim != 2 or not values.size or min(values.shape) >= LEAST_SIDE:
        return values
    shape = LEAST_SIDE, max(LEAST_SIDE, -(-values.size // LEAST_SIDE) + values.size % 2)
    return np.resize(values, shape if values.size % 3 else shape[::-1])


@np.errstate(all="ignore")
def _thin(matrix: Array) -> Array:
    """Keeps the first and the last cell, some between them, and any that is not finite."""
    count = min(*matrix.shape, MOST_SINGULAR_VALUES)
    rows, columns = (np.arange(count) * (side - 1) // max(count - 1, 1) for side in matrix.shape)
    columns[1:-1] = columns[1:-1][::-1].copy()
    dense, thin = matrix.astype(float), np.zeros(matrix.shape)
    kept = dense[rows, columns]
    thin[rows, columns] = kept * SMALL * np.resize([1, 1, 1 / 8], count)
    large = min(1, count - 1)
    thin[rows[large], columns[large]] = np.max(abs(kept), where=np.isfinite(kept), initial=0)
    return np.where(np.isfinite(dense), thin, dense)


def scattered(b: Builder, shape: Shape) -> Array:
    """Blocks whose rows and columns lie all over, so that every tile of a product counts.

    The first and the last cell are large, so that a norm needs both ends.
    """

    def matrix(zeros: Array) -> Array:
        count, values = max(min(zeros.shape) - 2, 0) // len(BLOCK), zeros.copy()
        rows, columns = (_spread_lines(b, side, count * len(BLOCK)) for side in zeros.shape)
        sizes = LARGE * FAINT * b.signs((count,)) * b.rng.choice([0.5, 0.75, 1], count)
        values[np.ix_(rows, columns)] = np.kron(np.diag(sizes), BLOCK)
        values[0, 0] = values[-1, -1] = LARGE
        return values

    return b.cast(by_matrix(b.rule, matrix, np.zeros(shape)))


def _spread_lines(b: Builder, side: int, count: int) -> Array:
    """Evenly between the first and the last, in a random order."""
    return b.rng.permutation(np.linspace(1, side - 2, count).round().astype(int))


def _with_counts(rule: Rule, options: Values) -> dict[str, Values]:
    """As they are, and with the fewest iterations, after which the bound is much closer."""
    counts = [o for o in rule.options if o.is_count and o.name not in rule.unused_options]
    variants = ({**options, **{o.name: o.dyadic[0] for o in counts}}, options)
    return {".".join(f"{each[o.name]:g}" for o in counts): each for each in variants}


def dense(b: Builder) -> Iterator[Case]:
    """These can be judged after one or two iterations, or in a wide format."""
    shapes: list[Shape] = [(2, 3), (5, 3), (4, 4), (1, 5), (5, 1), (9, 17)]
    for variant, on in enumerate(b.extremes):
        for label, options in _with_counts(b.rule, b.realistic_options(on, variant)).items():
            gradients = b.steps(shapes, 2, b.normal)
            yield b.case(labelled(on, label), options, map(b.zeros, shapes), gradients)


def of_blocks(b: Builder, label: str, shapes: Sequence[Shape], scale: float = 1.0) -> Case:
    """One step from zero, so that the parameter is the move."""
    step = b.step(b.cast(scattered(b, shape).astype(float) * scale) for shape in shapes)
    return b.case(label, b.realistic_options(()), map(b.zeros, shapes), [step])


def blocks(b: Builder) -> Iterator[Case]:
    tensors = [each for each in TENSORS if len(each) in (b.rule.ranks or ())]
    for label, shapes in {"small": [*FEW_CELLS, *tensors], **MANY_TILES}.items():
        case = of_blocks(b, label, shapes)
        for count, options in _with_counts(b.rule, case.options).items():
            about = tuple(name for name in options if options[name] != case.options[name])
            yield replace(case, id=labelled((), label, count), options=options, about=about)
    if b.fmt.smallest_normal < BELOW_EPS * FAINT:  # then not even the large cells are raised to 1
        yield of_blocks(b, labelled((), "below-eps"), [*FEW_CELLS, *tensors], BELOW_EPS)


def largest_blocks(b: Builder) -> Iterator[Case]:
    return (of_blocks(b, label, shapes) for label, shapes in MOST_TILES.items())


_CLAUSE = "conformance#matrix-products"
CHECKS = (
    Check(ACCURACY, "dense", dense, _CLAUSE, tells_rules_apart=True, keeps_shapes=True),
    Check(ACCURACY, "scattered-blocks", blocks, _CLAUSE, keeps_shapes=True, may_take_long=True),
    Check(ACCURACY, "many-tiles", largest_blocks, _CLAUSE, heavy=True, may_take_long=True),
)
