"""Adam and AdamW: the slope is a weighted mean, and the metric a weighted root mean square."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

from sympy import Expr, S, sqrt

from spec.common import (
    beta1,
    beta2,
    mean,
    mean_square,
    regularized,
)
from spec.histories import Clock, History, Maximum, Step, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    metric_of,
    move,
    total_weight,
)


def weights(now: Step) -> tuple[Expr, Expr]:
    """Under a shared count, a step that this parameter has missed is taken for a sample too."""
    corrected = now.choices.get("correction", "both")
    first = total_weight(beta1(now), now.count) if corrected in ("both", "first") else S.One
    second = total_weight(beta2(now), now.count) if corrected in ("both", "second") else S.One
    return first, second


def has_amsgrad(now: Step) -> bool:
    return bool(now.options.amsgrad)


def compares_corrected(now: Step) -> bool:
    return has_amsgrad(now) and now.choices.get("amsgrad") == "corrected"


def candidate(now: Step) -> Expr:
    return mean_square(now) / weights(now)[1] if compares_corrected(now) else mean_square(now)


largest_square = Maximum("max_exp_avg_sq", candidate, where=has_amsgrad)


def state(history: History) -> dict[str, Expr]:
    return remembered(history, mean, mean_square, largest_square)


def point(now: Step) -> Point:
    square = largest_square(now) if has_amsgrad(now) else mean_square(now)
    weight = S.One if compares_corrected(now) else weights(now)[1]
    if now.choices.get("eps") == "before-correction":  # eps is a length among the raw samples
        metric = (sqrt(square) + now.options.eps) / sqrt(weight)
    else:
        metric = metric_of(square / weight, now.options.eps, now.choices)
    change = move(mean(now) / weights(now)[0], now.options.lr, metric)
    return Point(regularized(now, change), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    amsgrad: bool = False,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Clock | None = None,
) -> list[Point]:
    return unrolled(
        point,
        start,
        gradients,
        choices,
        clock,
        lr=lr,
        betas=betas,
        eps=eps,
        weight_decay=weight_decay,
        amsgrad=amsgrad,
        maximize=maximize,
    )


adamw_trajectory = partial(
    trajectory, weight_decay=Fraction(1, 100), choices={"decay": "decoupled"}
)
