"""RAdam: Adam's step, shrunk until its metric varies no more than it will in the long run."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, Piecewise, S, sqrt

from spec.histories import Visit, Written, count_of, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    move,
    moving_average,
    regularized,
    squares,
    total_weight,
    with_decay_flag,
)


def window(mean_age: Expr) -> Expr:
    """The length of the plain average whose samples are as old, on average."""
    return 2 * mean_age + 1


def effective_samples(discount: Real, steps: int) -> Expr:
    ages = [S(age) for age in reversed(range(steps))]
    return window(moving_average(ages, discount) / total_weight(discount, steps))


def variance(samples: Expr) -> Expr:
    """Of 1 / (the root mean square of so many normal samples), roughly and up to a factor."""
    return samples / ((samples - 2) * (samples - 4))


def rectifier(discount: Real, steps: int) -> Expr:
    long_run = window(exact(discount) / (1 - exact(discount)))  # the mean of a geometric law
    return sqrt(variance(long_run) / variance(effective_samples(discount, steps)))


def trajectory(
    start: Real | Written,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    decoupled_weight_decay: bool = False,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Sequence[int] = (),
) -> list[Point[Expr]]:
    choices = with_decay_flag(choices, decoupled_weight_decay)

    def point(history: Sequence[Visit[Expr]]) -> Point[Expr]:
        now, slopes = history[-1], slopes_of(history, weight_decay, choices, maximize)
        t = count_of(history, choices, clock)
        mean, square = moving_average(slopes, betas[0]), moving_average(squares(slopes), betas[1])
        direction, weight = mean / total_weight(betas[0], t), total_weight(betas[1], t)
        if choices.get("eps") == "outside":
            metric = sqrt(square / weight) + exact(eps)
        else:  # eps is a length among the raw samples
            metric = (sqrt(square) + exact(eps)) / sqrt(weight)
        # The variance is finite above 4 samples. PyTorch waits for 5, and has no metric until then.
        adapted = move(direction, now.rate * rectifier(betas[1], t), metric)
        is_trusted = effective_samples(betas[1], t) > 5
        change = Piecewise((adapted, is_trusted), (move(direction, now.rate), True))
        param = regularized(now.param, change, now.rate, weight_decay, choices)
        return Point(param, {"exp_avg": mean, "exp_avg_sq": square})

    return unrolled(point, start, gradients, lr)
