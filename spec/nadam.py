"""NAdam: Adam's metric, and the mean slope as it will be a step later, under a rising momentum."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import Expr, Mul, Rational, sqrt

from spec.histories import Visit, Written, count_of, slopes_of, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    exact,
    faded_sum,
    move,
    moving_average,
    regularized,
    squares,
    total_weight,
    with_decay_flag,
)
from spec.sgd import look_ahead


def schedule(limit: Real, momentum_decay: Real, steps: int) -> list[Expr]:
    """It starts from half its limit, and the gap shrinks by 4% in 1 / momentum_decay steps."""
    gap, kept = exact(limit) / 2, Rational(96, 100)
    return [exact(limit) - gap * kept ** (t * exact(momentum_decay)) for t in range(1, steps + 1)]


def weight_under(momenta: Sequence[Expr]) -> Expr:
    """What the real samples of an average weigh together, if its momentum changes at each step."""
    return faded_sum([1 - each for each in momenta], momenta)


def trajectory(
    start: Real | Written,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    betas: tuple[Real, Real] = (Fraction(9, 10), Fraction(999, 1000)),
    eps: Real = Fraction(1, 10**8),
    weight_decay: Real = 0,
    momentum_decay: Real = Fraction(4, 1000),
    decoupled_weight_decay: bool = False,
    maximize: bool = False,
    choices: Choices = PYTORCH,
    clock: Sequence[int] = (),
) -> list[Point[Expr]]:
    choices = with_decay_flag(choices, decoupled_weight_decay)
    kind = choices.get("schedule", "rising")

    def point(history: Sequence[Visit[Expr]]) -> Point[Expr]:
        now, slopes = history[-1], slopes_of(history, weight_decay, choices, maximize)
        t = count_of(history, choices, clock)
        # The mean itself fades by beta1, whatever the schedule.
        mean, square = moving_average(slopes, betas[0]), moving_average(squares(slopes), betas[1])
        state, momenta = {"exp_avg": mean, "exp_avg_sq": square}, [exact(betas[0])] * (t + 1)
        if kind == "rising":
            momenta = schedule(betas[0], momentum_decay, t + 1)
            state["mu_product"] = Mul(*momenta[:t])
        past = mean / weight_under(momenta[:t] if kind == "one-correction" else momenta)
        newest = (1 - momenta[t - 1]) * slopes[-1] / weight_under(momenta[:t])
        metric = sqrt(square / total_weight(betas[1], t)) + exact(eps)
        change = move(look_ahead(past, newest, momenta[t]), now.rate, metric)
        return Point(regularized(now.param, change, now.rate, weight_decay, choices), state)

    return unrolled(point, start, gradients, lr)
