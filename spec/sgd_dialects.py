"""What other upstreams call SGD: the same model, with other choices of what is summed."""

from collections.abc import Sequence
from dataclasses import replace

from sympy import Expr

from spec import sgd
from spec.principles import Point, Rates, Real, discounted_sum, each_step, exact, move, slope


def tape(start: Real, gradients: Sequence[Real], *, lr: Rates) -> list[Point[Expr]]:
    """BendTorch: the model alone, with no past and no regularizer."""
    return sgd.trajectory(start, gradients, lr=lr)


def autodiff(start: Real, gradients: Sequence[Real], *, lr: Rates) -> list[Point[Expr]]:
    """auto-diff is handed the gradient of the negated loss, and so climbs."""
    return sgd.trajectory(start, gradients, lr=lr, maximize=True)


def executorch(
    start: Real,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    momentum: Real = 0,
    dampening: Real = 0,
    weight_decay: Real = 0,
    nesterov: bool = False,
) -> list[Point[Expr]]:
    """ExecuTorch walks SGD's path, and builds the slope and the look-ahead in the gradient."""
    path = sgd.trajectory(
        start,
        gradients,
        lr=lr,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
    )
    param, points = exact(start), []
    for gradient, point in zip(gradients, path, strict=True):
        left = slope(param, gradient, weight_decay)
        if nesterov and point.state:
            left = sgd.look_ahead(point.state["momentum_buffer"], left, momentum)
        param = point.param
        points.append(replace(point, grad=left))
    return points


def keras(
    start: Real,
    gradients: Sequence[Real],
    *,
    learning_rate: Rates,
    momentum: Real = 0,
    nesterov: bool = False,
    weight_decay: Real = 0,
) -> list[Point[Expr]]:
    """Keras sums past moves, not past slopes. The regularizer takes a plain step of its own."""
    param, moves, points = exact(start), [], []
    for gradient, rate in zip(gradients, each_step(learning_rate, len(gradients)), strict=True):
        moves.append(move(exact(gradient), rate))
        velocity = discounted_sum(moves, momentum)
        param += move(slope(param, 0, weight_decay), rate)
        param += sgd.look_ahead(velocity, moves[-1], momentum) if nesterov else velocity
        points.append(Point(param, {"velocity": velocity} if momentum != 0 else {}))
    return points


def onnx(
    start: Real,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    alpha: Real = 0,
    beta: Real = 1,
    norm_coefficient: Real = 0,
    mode: str = "standard",
) -> list[Point[Expr]]:
    """ONNX always keeps the sum, so beta weighs later slopes even when alpha is zero."""
    param, slopes, points = exact(start), [], []
    for gradient, rate in zip(gradients, each_step(lr, len(gradients)), strict=True):
        slopes.append(slope(param, gradient, norm_coefficient))
        total = sgd.buffer(slopes, alpha, beta)
        ahead = sgd.look_ahead(total, slopes[-1], alpha)
        param += move(ahead if mode == "nesterov" else total, rate)
        points.append(Point(param, {"momentum_buffer": total}))
    return points
