"""RAdam: Adam's step, shrunk until its metric varies no more than it will in the long run."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sympy import Expr, Piecewise, S, sqrt

from spec.common import (
    beta1,
    beta2,
    mean,
    mean_square,
    regularized,
)
from spec.histories import Clock, History, Step, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    move,
    total_weight,
)


def window(mean_age: Expr) -> Expr:
    """The length of the plain average whose samples are as old, on average."""
    return 2 * mean_age + 1


def endless_age(discount: Real) -> Expr:
    """The mean of a geometric law."""
    return exact(discount) / (1 - exact(discount))


def mean_age(discount: Real, steps: Any) -> Expr:
    """The endless past is the real samples, and then another that is `steps` older."""
    weight = total_weight(discount, steps)
    return endless_age(discount) - S(steps) * (1 - weight) / weight


def effective_samples(discount: Real, steps: Any) -> Expr:
    return window(mean_age(discount, steps))


def variance(samples: Expr) -> Expr:
    """Of 1 / (the root mean square of so many normal samples), roughly and up to a factor."""
    return samples / ((samples - 2) * (samples - 4))


def rectifier(discount: Real, steps: Any) -> Expr:
    long_run = window(endless_age(discount))
    return sqrt(variance(long_run) / variance(effective_samples(discount, steps)))


def state(history: History) -> dict[str, Expr]:
    return remembered(history, mean, mean_square)


def point(now: Step) -> Point:
    o, t = now.options, now.count
    direction, weight = mean(now) / total_weight(beta1(now), t), total_weight(beta2(now), t)
    if now.choices.get("eps") == "outside":
        metric = sqrt(mean_square(now) / weight) + o.eps
    else:  # eps is a length among the raw samples
        metric = (sqrt(mean_square(now)) + o.eps) / sqrt(weight)
    # The variance is finite above 4 samples. PyTorch waits for 5, and has no metric until then.
    adapted = move(direction, o.lr * rectifier(beta2(now), t), metric)
    is_trusted = effective_samples(beta2(now), t) > 5
    change = Piecewise((adapted, is_trusted), (move(direction, o.lr), True))
    return Point(regularized(now, change), state(now))


def trajectory(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    decoupled_weight_decay: bool = False,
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
        decoupled_weight_decay=decoupled_weight_decay,
        maximize=maximize,
    )
