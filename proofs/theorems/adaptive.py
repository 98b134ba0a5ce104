"""Adam, AdamW, AdaGrad and RMSprop, over the reals. Each claim about a run is an induction."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sympy import Abs, Basic, Expr, Max, S, Symbol, sqrt, symbols

from proofs.drivers import CELLWISE, Step, combinations, late
from proofs.outcome import false
from proofs.provers.counts import ANY_STEP
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import options, run
from proofs.provers.trees import Tree, TreeArithmetic, same_operations
from proofs.theorem import Claims, by_both, by_sympy, by_trees, by_z3
from steplaw.rules import adam, regression
from steplaw.rules.options import lift
from steplaw.rules.step import Stepped

p, g, lr, eps, alpha, beta1, beta2, decay = symbols("p g lr eps alpha beta1 beta2 weight_decay")
n = Symbol("n", integer=True, positive=True)

Values = Mapping[str, Any]
ADAPTIVE = ("adam", "adamw", "adagrad", "rmsprop")


def _step(name: str, values: Values, state: Values, gradient: Expr = g) -> Any:
    """An empty state makes it the first step."""
    rule = CELLWISE[name]
    o = options(rule.options_type, **values)
    return run(rule.step, o, p, gradient, state, t=n + 1 if state else 1)


def _any_state(name: str) -> dict[str, Expr]:
    return {each: Symbol(each) for each in CELLWISE[name].state_of_kind("like_param")}


def _numbers(stepped: Stepped[Any]) -> list[Any]:
    return [stepped.param, *stepped.state.values()]


@by_both("adam", "adamw", control="steps are counted from 2", change=late)
def bias_correction_is_exact(change: Step = lambda step: step) -> Claims:
    """Under a constant gradient g, without decay and with both betas in [0, 1), step t leaves the
    moments (1 - beta1^t) * g and (1 - beta2^t) * g^2, and moves p by exactly -lr * g / (|g| + eps).
    By induction, for every t, with or without amsgrad."""
    given = [beta2 >= 0, beta2 < 1, beta2**n >= 0]

    def moments(t: Expr, amsgrad: bool) -> dict[str, Expr]:
        square = (1 - beta2**t) * g**2
        largest = {"max_exp_avg_sq": square} if amsgrad else {}
        return {"exp_avg": (1 - beta1**t) * g, "exp_avg_sq": square, **largest}

    for rule in (adam.ADAM, adam.ADAMW):
        for amsgrad in (False, True):
            o = options(
                rule.options_type, lr=lr, beta1=beta1, beta2=beta2, eps=eps, amsgrad=amsgrad
            )
            for before, t in (({}, S.One), (moments(n, amsgrad), n + 1)):
                expected = Stepped(p - lr * g / (Abs(g) + eps), moments(t, amsgrad))
                found = run(change(rule.step), o, p, g, before, t=t)
                yield equal(_numbers(found), _numbers(expected), given)


_DEGREES = {"exp_avg": 1, "grad_avg": 1, "momentum_buffer": 0}  # the other state has degree 2


def _scale_taken_out(x: Expr, scale: Expr) -> Expr:
    """Rewrites by sqrt(y) = scale * sqrt(y / scale^2), and the like for maxima, as scale > 0."""

    def outside_maximum(*candidates: Expr) -> Expr:
        return scale**2 * Max(*(each / scale**2 for each in candidates), evaluate=False)

    if not x.has(scale) or x.is_Symbol:
        return x
    parts = [_scale_taken_out(each, scale) for each in x.args]
    if x.is_Pow and x.exp.q == 2:
        return (scale * sqrt(parts[0] / scale**2)) ** x.exp.p
    return outside_maximum(*parts) if isinstance(x, Max) else x.func(*parts)


@by_sympy(*ADAPTIVE, control="eps is not zero", epsilon=eps)
def gradient_scale_does_not_matter(epsilon: Expr = S.Zero) -> Claims:
    """At eps = 0, multiplying every gradient by the same c > 0 changes no parameter. By induction,
    for every combination of options, except that weight decay (but for AdamW's) and AdaGrad's
    initial value must be zero."""
    scale = Symbol("c")

    def scaled(state: Values) -> dict[str, Expr]:
        return {name: scale ** _DEGREES.get(name, 2) * value for name, value in state.items()}

    for name in ADAPTIVE:
        for values in combinations(CELLWISE[name], Symbol):
            if values["weight_decay"] and name != "adamw":
                continue
            values |= {"eps": epsilon, "initial_accumulator_value": 0}
            for before in ({}, _any_state(name)):
                after = _step(name, values, before)
                found = _numbers(_step(name, values, scaled(before), scale * g))
                expected = _numbers(Stepped(after.param, scaled(after.state)))
                # Centered RMSprop is defined where the variance is positive, as it is on a run.
                given = [Symbol("square_avg") > Symbol("grad_avg") ** 2, scale > 0]
                yield equal([_scale_taken_out(x, scale) for x in found], expected, given)


@by_trees("adam", "adamw", control="weight decay is on", weight_decay="weight_decay")
def adamw_is_adam_without_decay(weight_decay: Any = 0) -> Claims:
    """Without weight decay, AdamW does the very operations of Adam, from any state and for every
    combination of the other options. So they agree in every bit."""
    for values in combinations(CELLWISE["adam"], str):
        values["weight_decay"] = weight_decay
        both = [lift(rule.options_type, values, Tree) for rule in (adam.ADAMW, adam.ADAM)]
        for state in (
            {},
            {name: Tree(name) for name in CELLWISE["adam"].state_of_kind("like_param")},
        ):
            inputs: Any = Tree("p"), Tree("g"), state, ANY_STEP
            found, expected = (adam.step(TreeArithmetic(), o, *inputs) for o in both)
            yield same_operations(_numbers(found), _numbers(expected))


@by_sympy("adam", "adamw", control="weight decay is off", weight_decay=0)
def adamw_differs_from_adam_with_decay(weight_decay: Any = decay) -> Claims:
    """With weight decay, AdamW's step is not Adam's, and there is a counterexample. From any state,
    it is exactly Adam's step without decay, minus lr * weight_decay * p."""
    for values in combinations(CELLWISE["adam"], Symbol):
        for state in ({}, _any_state("adam")):
            values["weight_decay"] = weight_decay
            decoupled = _step("adamw", values, state)
            yield false(equal([decoupled.param], [_step("adam", values, state).param]))
            undecayed = _step("adam", values | {"weight_decay": 0}, state)
            expected = Stepped(undecayed.param - lr * weight_decay * p, undecayed.state)
            yield equal(_numbers(decoupled), _numbers(expected))


def _preserves(name: str, invariant: Callable[[Values], Basic], given: Sequence[Basic]) -> Claims:
    """That the invariant holds after step 1, and after any step before which it holds."""
    for values in combinations(CELLWISE[name], Symbol):
        first = _step(name, values, {}).state
        yield holds(invariant(first), given)
        before = {each: Symbol(each) for each in first}
        yield holds(invariant(_step(name, values, before).state), [*given, invariant(before)])


@by_z3("adam", "adamw", control="beta2 may exceed 1", accepted=[beta2 >= 0])
def adam_accumulators_are_never_negative(accepted: Any = (beta2 >= 0, beta2 < 1)) -> Claims:
    """For beta2 in [0, 1), exp_avg_sq is never negative, and max_exp_avg_sq is at least as large
    and never falls. So the root is always defined. By induction, for every combination of
    options."""
    largest = Symbol("max_exp_avg_sq")
    for name in ("adam", "adamw"):
        yield from _preserves(name, lambda state: state["exp_avg_sq"] >= 0, accepted)
        for values in combinations(CELLWISE[name], Symbol):
            if values["amsgrad"]:
                after = _step(name, values, _any_state(name)).state
                yield holds(after["max_exp_avg_sq"] >= Max(largest, after["exp_avg_sq"]))


@by_z3(
    "rmsprop", control="alpha may exceed 1, as PyTorch's constructor allows", accepted=[alpha >= 0]
)
def rmsprop_variance_is_never_negative(accepted: Any = (alpha >= 0, alpha <= 1)) -> Claims:
    """For alpha in [0, 1], square_avg is never below grad_avg^2, nor below zero. So over the reals
    the root is always defined, centered or not. By induction, for every combination of options."""
    return _preserves("rmsprop", lambda s: s["square_avg"] >= s.get("grad_avg", 0) ** 2, accepted)


@by_z3("adagrad", "regression", control="it is said to rise at every step", relation=operator.gt)
def adagrad_sum_never_falls(relation: Callable[[Expr, Expr], Basic] = operator.ge) -> Claims:
    """AdaGrad's sum never falls, so it is never below its initial value, nor negative if that is
    not. For every combination of options, and for the AdaGrad accumulator of `regression`."""
    total, initial = symbols("sum initial_accumulator_value")
    for values in combinations(CELLWISE["adagrad"], Symbol):
        yield holds(relation(_step("adagrad", values, {}).state["sum"], initial))
        yield holds(relation(_step("adagrad", values, {"sum": total}).state["sum"], total))
    o = options(regression.REGRESSION.options_type, lr=lr, momentum=0, eps=eps, adagrad=True)
    after = run(regression.descend, o, p, g, {"accumulator": total}, t=n).state["accumulator"]
    yield holds(relation(after, total))
