"""What NAdam, RAdam, Adamax, Adadelta and Lion are for, over the reals."""

from collections.abc import Mapping
from typing import Any

from sympy import Abs, And, Eq, Expr, Or, Piecewise, Rational, S, Symbol, factor_terms, symbols

from proofs.drivers import CELLWISE
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_both, by_sympy, by_z3
from steplaw.rules import nadam, radam
from steplaw.rules.rule import Rule

p, g, m, v, lr, eps, beta1, beta2, decay = symbols("p g m v lr eps beta1 beta2 weight_decay")
n = Symbol("n", integer=True, positive=True)

BETAS = {"lr": lr, "beta1": beta1, "beta2": beta2}
MOMENTS = {"exp_avg": m, "exp_avg_sq": v}


def _step(rule: Rule, values: Mapping[str, Any], state: Any, t: Any = n, at: Any = (p, g)) -> Any:
    return run(rule.step, options(rule.options_type, **values), *at, state, t=t)


@by_z3("lion", control="lr * weight_decay may reach 2", limit=2)
def lion_move_is_bounded(limit: int = 1) -> Claims:
    """From any state and under any gradient, Lion moves the decayed parameter by lr, by -lr or not
    at all. So if lr >= 0, weight_decay > 0 and their product is at most 1, a parameter within
    1 / weight_decay of zero stays there."""
    for weight_decay in (0, decay):
        after = _step(CELLWISE["lion"], BETAS | {"weight_decay": weight_decay}, {"exp_avg": m})
        move = after.param - p * (1 - lr * weight_decay)
        yield holds(Or(Eq(move, lr), Eq(move, -lr), Eq(move, 0)))
    given = [lr >= 0, decay > 0, lr * decay <= limit, decay * Abs(p) <= 1]
    yield holds(decay * Abs(after.param) <= 1, given)


@by_both("adamax", control="K is said to be 1", bound=S.One)
def adamax_move_is_bounded(bound: Expr = (1 - beta1) * beta2 / (beta2 - beta1)) -> Claims:
    """Let 0 <= beta1 < beta2 < 1, eps > 0 and K = (1 - beta1) / (1 - beta1 / beta2). Under any
    gradients, |exp_avg| is at most K * exp_inf, by induction. So without decay, step t moves p by
    at most |lr| * K / (1 - beta1^t)."""
    rule, u = CELLWISE["adamax"], Symbol("u", nonnegative=True)
    given = [beta1 >= 0, beta1 < beta2, beta2 < 1, eps > 0, Abs(m) <= bound * u]
    for before in ({}, {"exp_avg": m, "exp_inf": u}):
        after = _step(rule, BETAS | {"eps": eps}, before)
        mean, largest = after.state["exp_avg"], after.state["exp_inf"]
        yield holds(And(Abs(mean) <= bound * largest, largest > 0), given)
        yield equal([after.param], [p - lr / (1 - beta1**n) * mean / largest])


@by_sympy("adadelta", control="eps is not zero", epsilon=eps)
def adadelta_keeps_the_units(epsilon: Expr = S.Zero) -> Claims:
    """At eps = 0 and without decay, a step has the units of the parameter, at the same lr. From any
    state: multiply p by k > 0 and acc_delta by k^2, and g by c > 0 and square_avg by c^2. Then the
    new p and the new state are multiplied likewise."""
    rule, (k, c), w = CELLWISE["adadelta"], symbols("k c", positive=True), Symbol("w")
    values = {"lr": lr, "rho": Symbol("rho"), "eps": epsilon}

    def in_units(k: Expr, c: Expr) -> list[Expr]:
        state = {"square_avg": c**2 * v, "acc_delta": k**2 * w}
        after = _step(rule, values, state, at=(k * p, c * g))
        numbers = after.param / k, after.state["square_avg"] / c**2, after.state["acc_delta"] / k**2
        return [factor_terms(each) for each in numbers]

    yield equal(in_units(k, c), in_units(S.One, S.One))


@by_sympy("nadam", control="Adam is given the old exp_avg", looks_ahead=False)
def nadam_looks_ahead(looks_ahead: bool = True) -> Claims:
    """Under `schedule=one-correction`, NAdam moves p as Adam would if exp_avg had already taken in
    the present gradient once. From any state and at any step, with or without weight decay."""
    rule = CELLWISE["nadam"].choose(schedule="one-correction")
    for weight_decay in (0, decay):
        values = BETAS | {"eps": eps, "weight_decay": weight_decay}
        after = _step(rule, values, MOMENTS)
        ahead = MOMENTS | {"exp_avg": after.state["exp_avg"] if looks_ahead else m}
        yield equal([after.param], [_step(CELLWISE["adam"], values, ahead).param])


@by_z3("nadam", control="beta1 may reach 2", limit=2)
def nadam_corrections_are_defined(limit: int = 1) -> Claims:
    """Let beta1 lie in [0, 1), and each power of 0.96 in [0, 1], as it does if momentum_decay >= 0.
    Then the momentum lies in [beta1 / 2, beta1] at every step, and mu_product in [0, 1) after it,
    by induction. So neither bias correction of the direction is ever zero."""
    rule, product, psi = CELLWISE["nadam"], Symbol("mu_product"), Symbol("momentum_decay")
    values, power = BETAS | {"eps": eps, "momentum_decay": psi}, Rational("0.96") ** (n * psi)
    given = [beta1 >= 0, beta1 < limit, power >= 0, power <= 1, product >= 0, product < 1]
    momentum = run(nadam.momentum_at, options(rule.options_type, **values), t=n)
    yield holds(And(momentum >= beta1 / 2, momentum <= beta1), given)
    for before in ({}, MOMENTS | {"mu_product": product}):
        after = _step(rule, values, before).state["mu_product"]
        yield holds(And(after >= 0, after < 1), given)


@by_both("radam", control="step 6 is said to be one of them", steps=6)
def radam_starts_without_adapting(steps: int = 5) -> Claims:
    """For every beta2 in [0, 1), each of the first 5 steps lies below the switch, and without decay
    moves p by -lr * exp_avg / (1 - beta1^t), whatever the second moment is."""
    rule = CELLWISE["radam"]
    for t in range(1, steps + 1):
        after = _step(rule, BETAS | {"eps": eps}, MOMENTS, t)
        for switch in after.param.atoms(Piecewise):
            (_, is_adapting), (plain, _) = switch.args
            yield holds(~is_adapting, [beta2 >= 0, beta2 < 1])
            found = after.param.xreplace({switch: plain})
            yield equal([found], [p - lr * after.state["exp_avg"] / (1 - beta1**t)])


@by_z3("radam", control="it is said to be above 1/2", least=S.Half)
def radam_rectifier_only_shrinks(least: Expr = S.Zero) -> Claims:
    """For beta2 in (0, 1), at any step that lies above the switch, the rectifier is defined and
    lies strictly between 0 and 1."""
    o = options(radam.RADAM.options_type, beta2=beta2)
    margin, rectifier = run(radam.rectification, o, t=n)
    given = [beta2 > 0, beta2 < 1, beta2**n > 0, beta2**n < 1, margin > 0]
    yield holds(And(rectifier > least, rectifier < 1), given)
