"""What other upstreams call SGD: the same model, with other choices of what is summed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sympy import Expr

from spec import sgd
from spec.common import shrunk, slope_at
from spec.histories import Clock, History, Step, Sum, remembered, unrolled
from spec.principles import (
    PYTORCH,
    Choices,
    Point,
    Rates,
    Real,
    move,
)


def tape(start: Any, gradients: Sequence[Real], *, lr: Rates) -> list[Point]:
    """BendTorch: the model alone, with no past and no regularizer."""
    return sgd.trajectory(start, gradients, lr=lr)


def autodiff(start: Any, gradients: Sequence[Real], *, lr: Rates) -> list[Point]:
    """auto-diff is handed the gradient of the negated loss, and so climbs."""
    return sgd.trajectory(start, gradients, lr=lr, maximize=True)


def executorch_point(now: Step) -> Point:
    """ExecuTorch walks SGD's path, and builds the slope and the look-ahead in the gradient."""
    left = sgd.direction(now) if now.options.nesterov else slope_at(now)
    return replace(sgd.point(now), grad=left)


def executorch(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    momentum: Real = 0,
    dampening: Real = 0,
    weight_decay: Real = 0,
    nesterov: bool = False,
) -> list[Point]:
    return unrolled(
        executorch_point,
        start,
        gradients,
        lr=lr,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
    )


def plain_move(now: Step) -> Expr:
    return move(now.gradient, now.options.lr)


velocity = Sum("velocity", plain_move, sgd.momentum_at, where=sgd.has_momentum)


def keras_state(history: History) -> dict[str, Expr]:
    return remembered(history, velocity)


def keras_point(now: Step) -> Point:
    """Keras sums past moves, not past slopes. The regularizer takes a plain step of its own."""
    change = velocity(now) if sgd.has_momentum(now) else plain_move(now)
    if now.options.nesterov:
        change = sgd.look_ahead(change, plain_move(now), now.options.momentum)
    return Point(shrunk(now, now.param, now.options.lr) + change, keras_state(now))


def keras(
    start: Any,
    gradients: Sequence[Real],
    *,
    learning_rate: Rates,
    momentum: Real = 0,
    nesterov: bool = False,
    weight_decay: Real = 0,
) -> list[Point]:
    return unrolled(
        keras_point,
        start,
        gradients,
        lr=learning_rate,
        momentum=momentum,
        nesterov=nesterov,
        weight_decay=weight_decay,
    )


def onnx_term(now: Step) -> Expr:
    """ONNX always keeps the sum, so beta weighs later slopes even when alpha is zero."""
    return slope_at(now) if now.count == 1 else now.options.beta * slope_at(now)


onnx_sum = Sum("momentum_buffer", onnx_term, sgd.momentum_at)


def onnx_state(history: History) -> dict[str, Expr]:
    return remembered(history, onnx_sum)


def onnx_point(now: Step) -> Point:
    direction = onnx_sum(now)
    if now.options.mode == "nesterov":
        direction = sgd.look_ahead(direction, slope_at(now), now.options.momentum)
    return Point(now.param + move(direction, now.options.lr), onnx_state(now))


def onnx(
    start: Any,
    gradients: Sequence[Real],
    *,
    lr: Rates,
    alpha: Real = 0,
    beta: Real = 1,
    norm_coefficient: Real = 0,
    mode: str = "standard",
    choices: Choices = PYTORCH,
    clock: Clock | None = None,
) -> list[Point]:
    return unrolled(
        onnx_point,
        start,
        gradients,
        choices,
        clock,
        lr=lr,
        momentum=alpha,
        beta=beta,
        weight_decay=norm_coefficient,
        mode=mode,
    )
