"""The state after any number of steps, by induction on the shipped step."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sympy import Expr, S, Symbol, symbols

from proofs.drivers import CELLWISE, Step, combinations, late, with_options
from proofs.provers.identities import equal
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_sympy
from steplaw.rules import regression, sgd
from steplaw.rules.step import Stepped

p, g, old, earlier, lr, momentum, dampening = symbols("p g old earlier lr momentum dampening")
n = Symbol("n", integer=True, positive=True)
age = Symbol("age", integer=True, nonnegative=True)


def _is_sum(
    update: Callable[[Expr | None], Expr], first: Expr, newest: Expr, fading: Expr
) -> Claims:
    """That the state is the sum of each step's term times `fading` to the power of its age.

    `update(None)` is the state after step 1, and `update(x)` that after a later step from x. The
    term of step 1 is `first`, and that of a later step `newest`.
    """
    yield equal([update(None)], [first])
    # A step adds its own term, and treats the earlier ones one by one: each grows a step older.
    added = update(S.Zero)
    yield equal([added], [newest])
    yield equal([update(old + earlier) + added], [update(old) + update(earlier)])
    yield equal([update(earlier * fading**age) - added], [earlier * fading ** (age + 1)])


def _state_is_sum(
    name: str, state: str, terms: Callable[..., tuple[Expr, Expr, Expr]], change: Step, *on: str
) -> Claims:
    """`terms(options, slope)` gives the last arguments of `_is_sum`, where the `on` options are."""
    rule = CELLWISE[name]

    def update(o: Any, before: Expr | None) -> Expr:
        known, t = ({}, 1) if before is None else ({state: before}, n + 1)
        return run(change(rule.step), o, p, g, known, t=t).state[state]

    for values in combinations(rule, Symbol):
        if all(values[option] for option in on):
            coupled = name not in ("adamw", "sgd.keras")
            decay = values.get("weight_decay", values.get("norm_coefficient")) if coupled else 0
            slope = (-g if values.get("maximize") else g) + decay * p
            o = options(rule.options_type, **values)
            yield from _is_sum(partial(update, o), *terms(o, slope))


def _unchanged(step: Step) -> Step:
    return step


@by_sympy(
    "sgd",
    "sgd.executorch",
    control="dampening is ignored",
    change=lambda step: with_options(step, lambda o: {"dampening": None}),
)
def momentum_closed_form(change: Step = _unchanged) -> Claims:
    """After any number t of steps, the buffer is momentum^(t-1) * s_1 plus (1 - dampening) times
    the sum of momentum^(t-i) * s_i over 1 < i <= t, where s_i is step i's gradient with its sign
    and weight decay. By induction, for every combination of options."""

    def terms(o: Any, slope: Expr) -> tuple[Expr, Expr, Expr]:
        return slope, (1 - (o.dampening or 0)) * slope, o.momentum

    for name in ("sgd", "sgd.executorch"):
        yield from _state_is_sum(name, "momentum_buffer", terms, change, "momentum")


@by_sympy("sgd.onnx", control="beta also weighs the first gradient", change=late)
def onnx_closed_form(change: Step = _unchanged) -> Claims:
    """After any number t of steps, the buffer is alpha^(t-1) * s_1 plus beta times the sum of
    alpha^(t-i) * s_i over 1 < i <= t, where s_i is step i's gradient with its regularizer. By
    induction, in both modes."""
    return _state_is_sum(
        "sgd.onnx", "momentum_buffer", lambda o, s: (s, o.beta * s, o.alpha), change
    )


@by_sympy(
    "sgd.keras",
    control="the rate stays out of the velocity",
    change=lambda step: with_options(step, lambda o: {"learning_rate": o.momentum / o.momentum}),
)
def keras_closed_form(change: Step = _unchanged) -> Claims:
    """After any number t of steps, the velocity is minus the sum of momentum^(t-i) * lr_i * g_i:
    each gradient keeps the rate of its own step, and weight decay never enters. By induction, for
    every combination of options."""

    def terms(o: Any, slope: Expr) -> tuple[Expr, Expr, Expr]:
        return -o.learning_rate * slope, -o.learning_rate * slope, o.momentum

    return _state_is_sum("sgd.keras", "velocity", terms, change, "momentum")


def _average(decay: str, power: int, o: Any, slope: Expr) -> tuple[Expr, Expr, Expr]:
    term = (1 - getattr(o, decay)) * slope**power
    return term, term, getattr(o, decay)


@by_sympy(
    "adam",
    "adamw",
    control="the betas are swapped",
    change=lambda step: with_options(step, lambda o: {"beta1": o.beta2, "beta2": o.beta1}),
)
def adam_closed_form(change: Step = _unchanged) -> Claims:
    """After any number t of steps, exp_avg is (1 - beta1) times the sum of beta1^(t-i) * s_i, and
    exp_avg_sq is (1 - beta2) times the sum of beta2^(t-i) * s_i^2, where s_i is step i's gradient
    with its sign and, in Adam alone, weight decay. By induction, for every combination of
    options."""
    for name in ("adam", "adamw"):
        yield from _state_is_sum(name, "exp_avg", partial(_average, "beta1", 1), change)
        yield from _state_is_sum(name, "exp_avg_sq", partial(_average, "beta2", 2), change)


@by_sympy(
    "rmsprop",
    control="maximize is ignored",
    change=lambda step: with_options(step, lambda o: {"maximize": False}),
)
def rmsprop_closed_form(change: Step = _unchanged) -> Claims:
    """After any number t of steps, square_avg is (1 - alpha) times the sum of alpha^(t-i) * s_i^2,
    and grad_avg the same with s_i for s_i^2, where s_i is step i's gradient with its sign and
    weight decay. By induction, for every combination of options."""
    squares, slopes = partial(_average, "alpha", 2), partial(_average, "alpha", 1)
    yield from _state_is_sum("rmsprop", "square_avg", squares, change)
    yield from _state_is_sum("rmsprop", "grad_avg", slopes, change, "centered")


@by_sympy(
    "adagrad",
    control="weight decay is ignored",
    change=lambda step: with_options(step, lambda o: {"weight_decay": None}),
)
def adagrad_closed_form(change: Step = _unchanged) -> Claims:
    """After any number of steps, the sum is the initial value plus every s_i^2, where s_i is step
    i's gradient with its sign and weight decay. By induction, for every combination of options."""

    def terms(o: Any, slope: Expr) -> tuple[Expr, Expr, Expr]:
        return o.initial_accumulator_value + slope**2, slope**2, S.One

    return _state_is_sum("adagrad", "sum", terms, change)


@by_sympy("regression", control="the AdaGrad accumulator", adagrad=True)
def regression_closed_form(adagrad: bool = False) -> Claims:
    """After any number t of updates under the momentum rule, a coordinate's accumulator is the
    sum of momentum^(t-i) * lr_i * g_i. By induction."""
    o = options(
        regression.REGRESSION.options_type, lr=lr, momentum=momentum, eps=0, adagrad=adagrad
    )

    def update(a: Expr | None) -> Expr:
        return run(
            regression.descend, o, p, g, {"accumulator": S.Zero if a is None else a}, t=n
        ).state["accumulator"]

    return _is_sum(update, lr * g, lr * g, momentum)


@by_sympy("sgd", control="Nesterov's step", nesterov=True)
def momentum_under_a_constant_gradient(nesterov: bool = False) -> Claims:
    """With a constant gradient g, momentum m != 1 and no other option, t steps leave the buffer
    b = g * (1 - m^t) / (1 - m), and move p by -lr * (t*g - m*b) / (1 - m). So the step tends to
    lr * g / (1 - m) if |m| < 1. By induction, for every t."""
    o = options(sgd.SGD.options_type, lr=lr, momentum=momentum, nesterov=nesterov)

    def closed(t: Expr) -> Stepped[Expr]:
        b = g * (1 - momentum**t) / (1 - momentum)
        return Stepped(p - lr * (t * g - momentum * b) / (1 - momentum), {"momentum_buffer": b})

    for before, t in ((Stepped(p, {}), S.One), (closed(n), n + 1)):
        after, expected = run(sgd.step, o, before.param, g, before.state, t=t), closed(t)
        yield equal(
            [after.param, *after.state.values()], [expected.param, *expected.state.values()]
        )
