"""How the SGD dialects relate. Each claim is a first step and an induction step."""

from typing import Any

from sympy import Expr, S, Symbol, symbols

from proofs.drivers import CELLWISE
from proofs.provers.identities import equal
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_sympy

p, g, b, lr, momentum, dampening = symbols("p g b lr momentum dampening")
n = Symbol("n", integer=True, positive=True)


def _step(name: str, param: Expr, state: Expr | None, gradient: Expr = g, **values: Any) -> Any:
    """The new parameter and state. A state of None makes it the first step."""
    rule = CELLWISE[name]
    known, t = ({}, 1) if state is None else ({next(iter(rule.state)): state}, n + 1)
    o = options(rule.options_type, **{rule.rate.name: values.pop("lr", lr)}, **values)
    stepped = run(rule.step, o, param, gradient, known, t=t)
    return [stepped.param, *stepped.state.values()]


@by_sympy(
    "sgd", "sgd.executorch", "sgd.keras", "sgd.onnx", control="plain momentum", nesterov=False
)
def nesterov_is_look_ahead(nesterov: bool = True) -> Claims:
    """At a constant rate, with no dampening or decay, Nesterov's step is the look-ahead method
    v' = momentum*v - lr * grad f(x + momentum*v), x' = x + v', started at v = 0: for any f and
    any number of steps, the stored parameter is x + momentum*v."""
    x, v = symbols("x v")
    onnx = {"alpha": momentum, "beta": 1, "norm_coefficient": 0}
    for name in ("sgd", "sgd.executorch", "sgd.keras", "sgd.onnx"):
        values = onnx if name == "sgd.onnx" else {"momentum": momentum}
        unit = 1 if name == "sgd.keras" else -lr  # the velocity that one unit of state stands for
        for velocity, state in ((S.Zero, None), (v, v / unit)):
            # Both methods ask for the gradient at the same point, so g stands for it in both.
            after = _step(name, x + momentum * velocity, state, **values, nesterov=nesterov)
            moved = momentum * velocity - lr * g
            yield equal(after, [x + moved + momentum * moved, moved / unit])


@by_sympy("sgd", "sgd.keras", control="the rate changes", earlier_rate=Symbol("earlier_lr"))
def keras_agrees_at_a_constant_rate(earlier_rate: Expr = lr) -> Claims:
    """At a constant rate, with no dampening or decay, PyTorch's and Keras's momentum give the same
    parameters for any number of steps, with or without Nesterov. Keras's velocity is -lr times
    PyTorch's buffer."""
    for nesterov in (False, True):
        for buffer, velocity in ((None, None), (b, -earlier_rate * b)):
            param, after = _step("sgd", p, buffer, momentum=momentum, nesterov=nesterov)
            keras = _step("sgd.keras", p, velocity, momentum=momentum, nesterov=nesterov)
            yield equal(keras, [param, -lr * after])


@by_sympy("sgd", "sgd.keras", control="the mismatch is said not to fade", fading=1)
def keras_gap_under_a_schedule(fading: Expr = momentum) -> Claims:
    """Give both the same gradients, with no dampening or decay, and let e_t be Keras's velocity
    plus lr_t times PyTorch's buffer b_t. Then e_1 = 0 and
    e_t = momentum * (e_(t-1) + (lr_t - lr_(t-1)) * b_(t-1)). Step t adds exactly e_t to Keras's
    parameter minus PyTorch's, or momentum * e_t with Nesterov."""
    gap, e, earlier_rate = symbols("gap e earlier_lr")
    later = (b, e - earlier_rate * b, fading * (e + (lr - earlier_rate) * b))
    for nesterov in (False, True):
        for buffer, velocity, mismatch in ((None, None, 0), later):
            torch = _step("sgd", p, buffer, momentum=momentum, nesterov=nesterov)
            keras = _step("sgd.keras", p + gap, velocity, momentum=momentum, nesterov=nesterov)
            widened = gap + (momentum if nesterov else 1) * mismatch
            yield equal([keras[1] + lr * torch[1], keras[0] - torch[0]], [mismatch, widened])


@by_sympy("sgd", "sgd.onnx", control="beta is taken for the dampening", beta=dampening)
def onnx_is_sgd(beta: Expr = 1 - dampening) -> Claims:
    """If momentum is not zero, ONNX's operator with alpha = momentum, beta = 1 - dampening and
    norm_coefficient = weight_decay is PyTorch's SGD over the reals, in both modes, for any number
    of steps and any rates."""
    decay = Symbol("weight_decay")
    torch = {"momentum": momentum, "dampening": dampening, "weight_decay": decay}
    onnx = {"alpha": momentum, "beta": beta, "norm_coefficient": decay}
    for nesterov in (False, True):
        for buffer in (None, b):
            found = _step("sgd.onnx", p, buffer, **onnx, nesterov=nesterov)
            yield equal(found, _step("sgd", p, buffer, **torch, nesterov=nesterov))


@by_sympy("sgd.tape", "sgd.autodiff", control="the backward pass is seeded with +1", seed=1)
def autodiff_descends_when_seeded_with_minus_one(seed: int = -1) -> Claims:
    """auto-diff's step on the gradient of a backward pass seeded with -1 is BendTorch's step on
    the true gradient."""
    yield equal(_step("sgd.autodiff", p, None, seed * g), _step("sgd.tape", p, None))
