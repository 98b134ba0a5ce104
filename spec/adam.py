"""Adam and AdamW: the slope is a weighted mean, and the metric a weighted root mean square."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from sympy import Expr, Max, S, sqrt

from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    each_step,
    exact,
    in_slope,
    metric_of,
    move,
    moving_average,
    regularized,
    slope,
    squares,
    total_weight,
)


def trajectory(
    start: Real,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    amsgrad: bool = False,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Sequence[int] = (),
) -> list[Point[Expr]]:
    """`clock` has, for each gradient, the optimizer's steps so far, this one included."""
    param, slopes, candidates, points = exact(start), [], [], []
    corrected = {"both": (1, 2), "first": (1,), "second": (2,), "none": ()}[
        choices.get("correction", "both")
    ]
    for n, (gradient, rate) in enumerate(
        zip(gradients, each_step(lr, len(gradients)), strict=True)
    ):
        slopes.append(slope(param, gradient, in_slope(weight_decay, choices), maximize))
        mean, square = moving_average(slopes, betas[0]), moving_average(squares(slopes), betas[1])
        state = {"exp_avg": mean, "exp_avg_sq": square}
        # Under a shared count, a step that this parameter has missed is taken for a sample too.
        samples = clock[n] if clock and choices.get("count") == "shared" else len(slopes)
        weights = [total_weight(betas[k - 1], samples) if k in corrected else S.One for k in (1, 2)]
        if amsgrad:
            if choices.get("amsgrad") == "corrected":
                square, weights[1] = square / weights[1], S.One
            candidates.append(square)
            square = state["max_exp_avg_sq"] = Max(*candidates)
        if choices.get("eps") == "before-correction":  # eps is a length among the raw samples
            metric = (sqrt(square) + exact(eps)) / sqrt(weights[1])
        else:
            metric = metric_of(square / weights[1], eps, choices)
        change = move(mean / weights[0], rate, metric)
        param = regularized(param, change, rate, weight_decay, choices)
        points.append(Point(param, state))
    return points


adamw_trajectory = partial(
    trajectory, weight_decay=Fraction(1, 100), choices={"decay": "decoupled"}
)
