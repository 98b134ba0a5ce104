"""Adafactor: the metric is the table of rank one that has the margins of the mean squares.

The step is relative to the size of the parameter, and is cut back to a largest size.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any

from sympy import Expr, S, sqrt

from spec.histories import Visit, count_of, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    faded_sum,
    largest,
    move,
    slope,
    smallest,
)
from spec.tensors import Tensor, cellwise, of_each_cell, squared_length, tensor


def table_axes(shape: Sequence[int], kind: str) -> tuple[int, int] | None:
    """The two axes that are a table's rows and columns. Along any other lie separate tables."""
    pairs = list(combinations(range(len(shape)), 2))

    def sides(pair: tuple[int, int]) -> list[int]:
        return sorted(shape[axis] for axis in pair)

    if kind == "largest-from-128":  # of equal axes, the later ones
        pairs = [each for each in pairs if sides(each) == sorted(shape)[-2:] >= [128]]
    elif kind == "over-16":  # the first two take precedence
        pairs = [each for each in (*pairs[-1:], *pairs[:1]) if sides(each)[0] > 16]
    return pairs[-1] if pairs else None


def margin(table: Tensor, axis: int) -> Tensor:
    return cellwise(lambda total: total / table.shape[axis], table.sum(axis, keepdims=True))


def size(x: Tensor) -> Expr:
    return sqrt(squared_length(x) / x.size)


def trajectory(
    start: Any,
    gradients: Sequence[Any],
    *,
    lr: Rates,
    beta2_decay: Real = Fraction(-8, 10),
    eps: tuple[Real | None, Real] = (None, Fraction(1, 1000)),
    d: Real = 1,
    weight_decay: Real = 0,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Sequence[int] = (),
    machine_epsilon: Real = Fraction(1, 2**23),
) -> list[Point[Tensor]]:
    """An eps of None stands for `machine_epsilon`, which is that of the parameter's format."""
    choices = {"decay": "decoupled", "rate": "relative", "factors": "last-two", **choices}
    least = exact(machine_epsilon if eps[0] is None else eps[0])
    is_added = choices.get("eps") == "added"

    def at_least(x: Expr, floor: Expr) -> Expr:
        return x if is_added else largest(x, floor)

    def slopes(cell: Sequence[Visit[Expr]]) -> list[Expr]:
        return slopes_of(cell, weight_decay, choices, maximize)

    def mean_square(cell: Sequence[Visit[Expr]]) -> Expr:
        """Step 1 takes all the weight, so there is no bias to correct."""
        counts = [count_of(cell[: n + 1], choices, clock) for n in range(len(cell))]
        weights = [S(t) ** exact(beta2_decay) for t in counts]
        samples = [each**2 + (least if is_added else 0) for each in slopes(cell)]
        terms = [weight * sample for weight, sample in zip(weights, samples, strict=True)]
        return faded_sum(terms, [1 - weight for weight in weights])

    def estimate(table: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """With all that it is made of, which is the state."""
        if (axes := table_axes(table.shape, choices["factors"])) is None:
            return table, {"variance": table}
        rows, columns = margin(table, axes[1]), margin(table, axes[0])
        whole = margin(columns, axes[1])
        product = cellwise(lambda r, c, w: r * c / at_least(w, least), rows, columns, whole)
        return product, {"row_var": rows, "col_var": columns}

    def step_size(rate: Expr, param: Tensor, t: int) -> Expr:
        if choices["rate"] == "as-given":
            return rate
        share = smallest(rate, 1 / sqrt(t)) if choices["rate"] == "relative" else rate
        return share * largest(size(param), exact(eps[1]))

    def shrunk(param: Tensor, rate: Expr) -> Tensor:
        return cellwise(lambda p: p + move(slope(p, 0, weight_decay), rate), param)

    def point(history: Sequence[Visit[Tensor]]) -> Point[Tensor]:
        now, kind = history[-1], choices["decay"]
        squared_metric, state = estimate(of_each_cell(mean_square, history))
        metric = cellwise(lambda each: sqrt(at_least(each, least**2)), squared_metric)
        newest = of_each_cell(lambda cell: slopes(cell)[-1], history)
        unit_move = cellwise(lambda each, h: move(each, S.One, h), newest, metric)
        measured = shrunk(now.param, now.rate) if kind == "before-rms" else now.param
        rate = step_size(now.rate, measured, count_of(history, choices, clock))
        decay_rates = {"coupled": S.Zero, "without-lr": S.One, "by-step-size": rate}
        param = shrunk(now.param, decay_rates.get(kind, now.rate))
        excess = largest(size(unit_move) / exact(d), S.One)
        return Point(cellwise(lambda p, u: p + rate * u / excess, param, unit_move), state)

    return unrolled(point, start, gradients, lr, tensor)
