"""SGD and momentum on the quadratic h * p^2 / 2, whose gradient is h * p."""

from collections.abc import Callable
from typing import Any

from sympy import Abs, And, Basic, Eq, Equivalent, Expr, Matrix, Max, S, Symbol, symbols

from proofs.outcome import Outcome
from proofs.provers.counts import ANY_STEP, LATER_STEP
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_both
from steplaw.rules import sgd

p, b, h, lr, momentum = symbols("p b h lr momentum")
x = Symbol("lr*h")  # the eigenvalues depend on this product alone

_FADING = [momentum > 0, momentum < 1]


def _plain_step(rate: Expr, curvature: Expr) -> Expr:
    return run(
        sgd.step, options(sgd.SGD.options_type, lr=rate), p, curvature * p, {}, t=ANY_STEP
    ).param


@by_both("sgd", "sgd.tape", control="the limit is said to be 1", limit=1)
def sgd_stability_region(limit: int = 2) -> Claims:
    """On a quadratic of curvature h, a step with no option but lr multiplies the distance to the
    minimum by |1 - lr*h|, and so shortens it exactly when 0 < lr*h < 2."""
    after = _plain_step(lr, h)
    yield equal([after], [(1 - lr * h) * p])
    yield holds(Equivalent(Abs(after) < Abs(p), And(lr * h > 0, lr * h < limit)), [p**2 > 0])


@by_both("sgd", "sgd.tape", control="lr = 1/L is said to do as well", best=lambda _, top: 1 / top)
def sgd_contraction_rate(
    best: Callable[[Expr, Expr], Expr] = lambda bottom, top: 2 / (bottom + top),
) -> Claims:
    """For every curvature in [m, L], with m > 0, the rate lr = 2 / (m + L) shrinks the distance to
    the minimum to at most (L - m) / (L + m) of itself. No rate does better at both m and L."""
    bottom, top = symbols("m L")
    bound = (top - bottom) / (top + bottom) * Abs(p)
    given = [bottom > 0, bottom <= h, h <= top]
    yield holds(Abs(_plain_step(best(bottom, top), h)) <= bound, given)
    yield holds(Max(Abs(_plain_step(lr, bottom)), Abs(_plain_step(lr, top))) >= bound, given)


def _about_eigenvalues(
    goal: Callable[[Expr], Basic], given: list[Basic], **values: Any
) -> list[Outcome]:
    """`goal` takes the squared spectral radius of the step, a linear map of (p, buffer)."""
    o = options(sgd.SGD.options_type, lr=lr, **values)
    stepped = run(sgd.step, o, p, h * p, {"momentum_buffer": b}, t=LATER_STEP)
    after = Matrix([stepped.param, stepped.state["momentum_buffer"]])
    matrix = after.jacobian([p, b])
    trace, determinant = (
        each.subs(lr, x / h).expand() for each in (matrix.trace(), matrix.det(method="berkowitz"))
    )
    # A real 2 x 2 matrix has the eigenvalues trace/2 ± spread, or trace/2 ± i*spread.
    spread = Symbol("spread", nonnegative=True)
    real, complex_pair = (trace / 2) ** 2 - spread**2, (trace / 2) ** 2 + spread**2
    return [
        equal(list(after), list(matrix.subs({p: 0, b: 0}) * Matrix([p, b]))),
        holds(goal((Abs(trace / 2) + spread) ** 2), [*given, Eq(real, determinant)]),
        holds(goal(complex_pair), [*given, Eq(complex_pair, determinant)]),
    ]


def _stable_below(limit: Expr, weight: Expr = S.One) -> Callable[[Expr], Basic]:
    return lambda radius: Equivalent(radius < 1, And(weight * x > 0, weight * x < limit))


@by_both("sgd", control="the limit is said to be 2, as without momentum", limit=LATER_STEP)
def momentum_stability_region(limit: Expr = 2 * (1 + momentum)) -> Claims:
    """On a quadratic of curvature h, with 0 < momentum < 1, each step after the first is one linear
    map of the parameter and the buffer. Both its eigenvalues lie inside the unit circle exactly
    when 0 < (1 - dampening) * lr * h < 2 * (1 + momentum)."""
    dampening = Symbol("dampening")
    goal = _stable_below(limit, 1 - dampening)
    yield from _about_eigenvalues(goal, _FADING, momentum=momentum, dampening=dampening)


@by_both("sgd", control="the limit is said to be that of plain momentum", limit=2 * (1 + momentum))
def nesterov_stability_region(limit: Expr = 2 * (1 + momentum) / (1 + 2 * momentum)) -> Claims:
    """With Nesterov and 0 < momentum < 1, both eigenvalues of the step on a quadratic of curvature
    h lie inside the unit circle exactly when 0 < lr*h < 2 * (1 + momentum) / (1 + 2*momentum)."""
    yield from _about_eigenvalues(_stable_below(limit), _FADING, momentum=momentum, nesterov=True)


@by_both("sgd", control="Nesterov's step", nesterov=True)
def momentum_contraction_rate(nesterov: bool = False) -> Claims:
    """With momentum = r^2, 0 < r < 1 and no dampening, the spectral radius of the step on a
    quadratic of curvature h is never below r. It equals r exactly when
    (1 - r)^2 <= lr*h <= (1 + r)^2."""
    r = Symbol("r")
    band = And((1 - r) ** 2 <= x, x <= (1 + r) ** 2)

    def goal(radius: Expr) -> Basic:
        return And(radius >= r**2, Equivalent(radius <= r**2, band))

    yield from _about_eigenvalues(goal, [r > 0, r < 1], momentum=r**2, nesterov=nesterov)
