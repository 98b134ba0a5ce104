"""Learns what a step uses by running it. A rule's cases, and how it is judged, follow from that."""

from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import Format
from steplaw.numbers.plain import PLAIN_ARITHMETIC
from steplaw.numbers.tensors import TensorArithmetic, WholeTensor
from steplaw.rules.options import Options, Values, lift
from steplaw.rules.step import State, Step

LATE_STEPS = range(3, 65)  # among which a change of formula is looked for
MOST_DENSE_PRODUCTS = 3  # in a row, after which the bound on a dense matrix says little


@dataclass(frozen=True)
class Uses:
    totals: bool
    joint_totals: bool  # they are over all parameters
    count: bool
    shapes: bool  # it must be given whole tensors
    products: int  # of matrices, in one step
    stacks: bool  # it multiplies stacks of matrices
    # What a quantizing code may store without a sign: never negative, and not the first state.
    unsigned_state: frozenset[str]
    warm_up: int  # the steps that it takes to reach the formula of a long run
    rest: int  # the first steps, in which it does not move the parameter

    @property
    def couples_cells(self) -> bool:
        return self.totals or self.shapes

    @property
    def iterates(self) -> bool:
        return self.products > MOST_DENSE_PRODUCTS


class Path(NamedTuple):
    """One way through a step."""

    options: Values
    chosen: dict[str, str]
    shape: tuple[int, ...]


class _Watching(TensorArithmetic):
    def __init__(self) -> None:
        super().__init__(PLAIN_ARITHMETIC)
        self.asked_for: set[str] = set()
        self.operations: list[object] = []
        self.products = 0

    def each(self, operation: Callable[..., object], *operands: WholeTensor) -> WholeTensor:
        self.operations.append(getattr(operation, "__name__", None))
        return WholeTensor(self, operation(*(x.cells.astype(float) for x in operands)))

    def select(self, test: WholeTensor, *results: WholeTensor) -> WholeTensor:
        if not test.cells.ndim:
            self.operations.append(bool(test.cells > 0))
        return self.each(PLAIN_ARITHMETIC.select, test, *results)

    def in_format(self, fmt: Format | None) -> TensorArithmetic:
        return self

    def total(self, x: WholeTensor) -> WholeTensor:
        self.asked_for.add("totals")
        return super().total(x)

    def total_of_all(self, x: WholeTensor) -> WholeTensor:
        self.asked_for.add("joint totals")
        return self.total(x)

    def shape(self, x: WholeTensor) -> tuple[int, ...]:
        self.asked_for.add("shapes")
        return super().shape(x)

    def rearranged(self, x: WholeTensor, change: Callable[[Array], Array]) -> WholeTensor:
        self.asked_for.add("shapes")
        return super().rearranged(x, change)

    def sum_along(self, x: WholeTensor, *axes: int) -> WholeTensor:
        self.asked_for.add("shapes")
        return super().sum_along(x, *axes)

    def matrix_product(self, a: WholeTensor, b: WholeTensor) -> WholeTensor:
        self.asked_for.update(["shapes", "stacks"] if a.cells.ndim > 2 else ["shapes"])
        self.products += 1
        return self.each(np.matmul, a, b)


@np.errstate(all="ignore")
def uses_of(
    step: Step,
    options_type: type[Options],
    paths: Iterable[Path],
    gradients: int,
    cell_state: Sequence[str],
) -> Uses:
    ar, signed = _Watching(), set[str]()
    warm_up, rest, products, uses_count = 0, 0, 0, False
    for path in paths:
        o = lift(options_type, path.options, ar.scalar, path.chosen)
        cells = WholeTensor(ar, np.resize([1.0, -1.0], path.shape))
        second, state = [cells] * (gradients - 1), dict[str, WholeTensor]()
        for t in (1, 2):
            ar.products = 0
            state = dict(step(ar, o, cells, cells, state, t, *second).state)
            products = max(products, ar.products)
            signed.update(name for name, each in state.items() if np.any(each.cells < 0))
        warm_up = max(warm_up, _warm_up(ar, step, (o, cells, cells, state), second))
        rest = max(rest, _rest(ar, step, o, cells, second))
        moved = {
            str(step(ar, o, cells, cells, state, t, *second).param.cells.tolist()) for t in (1, 2)
        }
        uses_count |= len(moved) > 1
    return Uses(
        totals="totals" in ar.asked_for,
        joint_totals="joint totals" in ar.asked_for,
        count=uses_count or warm_up > 0,
        shapes="shapes" in ar.asked_for,
        products=products,
        stacks="stacks" in ar.asked_for,
        unsigned_state=frozenset(cell_state[1:]) - signed,
        warm_up=warm_up,
        rest=rest,
    )


def _rest(ar: _Watching, step: Step, o: Options, p: WholeTensor, second: list[WholeTensor]) -> int:
    """0 if it does not end."""
    state: State[WholeTensor] = {}
    for t in range(1, LATE_STEPS[-1]):
        stepped = step(ar, o, p, p, state, t, *second)
        if np.any(stepped.param.cells != p.cells):
            return t - 1
        state = stepped.state
    return 0


def _warm_up(
    ar: _Watching,
    step: Step,
    inputs: tuple[Options, WholeTensor, WholeTensor, State[WholeTensor]],
    second: list[WholeTensor],
) -> int:
    def operations_at(t: int) -> list[object]:
        ar.operations = []
        step(ar, *inputs, t, *second)
        return ar.operations

    late = operations_at(LATE_STEPS[-1])
    if operations_at(LATE_STEPS[0]) == late:
        return 0
    return LATE_STEPS[bisect(LATE_STEPS, False, key=lambda t: operations_at(t) == late)]
