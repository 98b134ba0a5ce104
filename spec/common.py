"""What several rules make of a step: its slope, Adam's two means, and the weight decay."""

from functools import partial

from sympy import Expr, S

from spec.histories import Average, Step
from spec.principles import Tensor, is_on, move, slope
from spec.tensors import cellwise


def decay_kind(now: Step) -> str | None:
    """Where PyTorch has a flag, it overrules the choice."""
    if not is_on(now.options.weight_decay):
        return None
    if getattr(now.options, "decoupled_weight_decay", False):
        return "decoupled"
    return now.choices.get("decay", "coupled")


def slope_at(now: Step) -> Tensor:
    weight_decay = now.options.weight_decay if decay_kind(now) == "coupled" else 0
    maximize = getattr(now.options, "maximize", False)
    of_cell = partial(slope, weight_decay=weight_decay, maximize=maximize)
    return cellwise(of_cell, now.param, now.gradient)


def squared_slope(now: Step) -> Tensor:
    return slope_at(now) ** 2


def shrunk(now: Step, param: Tensor, rate: Expr) -> Tensor:
    """After a step on the regularizer alone."""
    return cellwise(lambda p: p + move(slope(p, 0, now.options.weight_decay), rate), param)


def regularized(now: Step, change: Tensor) -> Tensor:
    """The next point. Unless it is coupled into the slope, the regularizer takes its own step."""
    match decay_kind(now):
        case "decoupled":
            return shrunk(now, now.param, now.options.lr) + change
        case "without-lr":
            return shrunk(now, now.param, S.One) + change
        case "after-update":
            return shrunk(now, now.param + change, now.options.lr)
    return now.param + change


def beta1(now: Step) -> Expr:
    return now.options.betas[0]


def beta2(now: Step) -> Expr:
    return now.options.betas[1]


mean = Average("exp_avg", slope_at, beta1)
mean_square = Average("exp_avg_sq", squared_slope, beta2)
