"""Adafactor: the metric is the table of rank one that has the margins of the mean squares.

The step is relative to the size of the parameter, and is cut back to a largest size.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any

from sympy import Expr, S, sqrt

from spec.common import decay_kind, shrunk, slope_at, squared_slope
from spec.histories import Average, Clock, History, Step, remembered, unrolled, with_defaults
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    Tensor,
    largest,
    move,
    smallest,
)
from spec.tensors import cellwise


def table_axes(shape: Sequence[int], choices: Choices) -> tuple[int, int] | None:
    """The two axes that are a table's rows and columns. Along any other lie separate tables."""
    kind, pairs = choices.get("factors"), list(combinations(range(len(shape)), 2))

    def sides(pair: tuple[int, int]) -> list[int]:
        return sorted(shape[axis] for axis in pair)

    if kind == "largest-from-128":  # of equal axes, the later ones
        pairs = [each for each in pairs if sides(each) == sorted(shape)[-2:] >= [128]]
    elif kind == "over-16":  # the first two take precedence
        pairs = [each for each in (*pairs[-1:], *pairs[:1]) if sides(each)[0] > 16]
    return pairs[-1] if pairs else None


def least(now: Step) -> Expr:
    eps1 = now.options.eps[0]
    return now.options.machine_epsilon if eps1 is None else eps1


def at_least(now: Step, x: Tensor, floor: Expr) -> Tensor:
    return x if now.choices.get("eps") == "added" else cellwise(largest, x, floor)


def sample(now: Step) -> Tensor:
    return squared_slope(now) + (least(now) if now.choices.get("eps") == "added" else 0)


def discount(now: Step) -> Expr:
    """Step 1 takes all the weight, so there is no bias to correct."""
    return 1 - S(now.count) ** now.options.beta2_decay


mean_square = Average("variance", sample, discount)


def axes_of(history: History) -> tuple[int, int] | None:
    return table_axes(history.cells.shape, history.choices)


def state(history: History) -> dict[str, Tensor]:
    """A table is known by its margins."""
    if not history.has_begun(mean_square) or (axes := axes_of(history)) is None:
        return remembered(history, mean_square)
    table, margin = mean_square(history), history.cells.mean
    return {"row_var": margin(table, axes[1]), "col_var": margin(table, axes[0])}


def estimate(now: Step) -> Tensor:
    if (axes := axes_of(now)) is None:
        return mean_square(now)
    rows, columns = state(now)["row_var"], state(now)["col_var"]
    return rows * columns / at_least(now, now.cells.mean(columns, axes[1]), least(now))


def step_size(now: Step) -> Expr:
    rate, kind = now.options.lr, now.choices.get("rate", "relative")
    if kind == "as-given":
        return rate
    share = smallest(rate, 1 / sqrt(S(now.count))) if kind == "relative" else rate
    measured = shrunk(now, now.param, rate) if decay_kind(now) == "before-rms" else now.param
    return share * largest(sqrt(now.cells.mean_square(measured)), now.options.eps[1])


def point(now: Step) -> Point:
    metric = cellwise(sqrt, at_least(now, estimate(now), least(now) ** 2))
    unit_move, rate = cellwise(move, slope_at(now), S.One, metric), step_size(now)
    excess = largest(sqrt(now.cells.mean_square(unit_move)) / now.options.d, S.One)
    decay_rates = {"coupled": S.Zero, "without-lr": S.One, "by-step-size": rate}
    param = shrunk(now, now.param, decay_rates.get(str(decay_kind(now)), now.options.lr))
    return Point(param + unit_move * rate / excess, state(now))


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
    clock: Clock | None = None,
    machine_epsilon: Real = Fraction(1, 2**23),
) -> list[Point]:
    """An eps of None stands for `machine_epsilon`, which is that of the parameter's format."""
    choices = with_defaults(choices, decay="decoupled")
    return unrolled(
        point,
        start,
        gradients,
        choices,
        clock,
        lr=lr,
        beta2_decay=beta2_decay,
        eps=eps,
        d=d,
        weight_decay=weight_decay,
        maximize=maximize,
        machine_epsilon=machine_epsilon,
    )
