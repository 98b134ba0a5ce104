"""STORM as published, and Caffe2's operator of the same name."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sympy import Add, And, Basic, Equivalent, Expr, Rational, Symbol, symbols

import spec.storm_caffe2
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_sympy, by_z3
from spec.principles import squares
from steplaw.rules import storm, storm_caffe2

p, g, h, d, k, w, c, total = symbols("p g h d k w c S")
lr, momentum, beta = symbols("lr momentum beta")

PAPER = options(storm.STORM.options_type, k=k, w=w, c=c)
CAFFE2 = options(storm_caffe2.CAFFE2_STORM.options_type, lr=lr, momentum=momentum, beta=beta)


def _paper(grad_sq_sum: Expr, *grads: Expr) -> Any:
    return run(storm.schedule, PAPER, grad_sq_sum, Add(*squares(grads)))


def _caffe2(grad_sq_sum: Expr, *grads: Expr, o: Any = CAFFE2) -> Any:
    return run(storm_caffe2.schedule, o, grad_sq_sum, Add(*squares(grads)))


@by_sympy("storm", control="the second gradient is ignored, as in Caffe2", second=g)
def storm_error_recursion(second: Expr = h) -> Claims:
    """Let e_t be the estimate minus the true gradient G_t, and a the momentum weight. Then
    e_t = (1 - a) * e_(t-1) + a * (g_t - G_t) + (1 - a) * ((g_t - h_t) - (G_t - G_(t-1))). So fresh
    noise enters with weight a only, and an estimate from exact gradients stays exact."""
    error, truth, earlier_truth = symbols("e G earlier_G")
    s = _paper(total, g)
    stepped = run(storm.move, s, p, g, second, {"estimate": earlier_truth + error})
    a, drift = s.momentum_weight, (g - h) - (truth - earlier_truth)
    recursion = (1 - a) * error + a * (g - truth) + (1 - a) * drift
    yield equal([stepped.state["estimate"] - truth], [recursion])


def _gradients() -> Iterator[Sequence[Expr]]:
    return (symbols(f"g:{cells}") for cells in (1, 2, 3))


@by_z3("storm", "storm.caffe2", control="it is said to fall at every step", relation=operator.lt)
def step_size_never_grows(relation: Callable[[Expr, Expr], Basic] = operator.le) -> Claims:
    """If k >= 0 and w + S > 0, then STORM's next step size is defined, not negative, and at most
    the present one. So is -rate in Caffe2, if lr <= 0 and beta + S > 0. Over the reals, for
    gradients of up to three cells."""
    for grads in _gradients():
        before, after = _paper(total).step_size, _paper(total, *grads).step_size
        yield holds(And(after >= 0, relation(after, before)), [k >= 0, w + total > 0])
        before, after = -_caffe2(total).rate, -_caffe2(total, *grads).rate
        yield holds(And(after >= 0, relation(after, before)), [lr <= 0, beta + total > 0])


def _in_unit_interval(weight: Expr) -> Basic:
    return And(weight >= 0, weight <= 1)


@by_z3("storm", control="c <= 1 is said to be the condition", small=lambda base: c <= 1)
def storm_weight_stays_in_unit_interval(
    small: Callable[[Expr], Basic] = lambda base: c**3 * k**6 <= base**2,
) -> Claims:
    """For k > 0, w > 0 and S >= 0, the momentum weight lies in [0, 1] exactly when c >= 0 and
    c^3 * k^6 <= (w + S)^2, with S the sum of squares before the step. So it stays there on every
    run exactly when 0 <= c^3 * k^6 <= w^2."""
    inside = _in_unit_interval(_paper(total, g).momentum_weight)
    yield holds(Equivalent(inside, And(c >= 0, small(w + total))), [k > 0, w > 0, total >= 0])
    yield holds(inside, [k > 0, w > 0, total >= 0, c >= 0, small(w)])


@by_z3("storm.caffe2", control="|lr| <= 0.152 is said to be safe", safe="0.152")
def caffe2_weight_stays_in_unit_interval(safe: str = "0.151") -> Claims:
    """For lr < 0 and beta + S > 0, alpha lies in [0, 1] exactly when momentum >= 0 and
    momentum^3 * lr^6 <= (beta + S')^2, with S' the sum of squares after the step. With the default
    momentum, beta and initial sum, |lr| <= 0.151 keeps it there on every run."""
    s = _caffe2(total, g)
    small = And(momentum >= 0, momentum**3 * lr**6 <= (beta + s.grad_sq_sum) ** 2)
    yield holds(Equivalent(_in_unit_interval(s.alpha), small), [lr < 0, beta + total > 0])
    defaults = spec.storm_caffe2.trajectory.__kwdefaults__ or {}
    alpha = _caffe2(
        total, g, o=options(storm_caffe2.CAFFE2_STORM.options_type, lr=lr, **defaults)
    ).alpha
    yield holds(
        _in_unit_interval(alpha), [lr**2 <= Rational(safe) ** 2, total >= defaults["grad_sq_init"]]
    )


@by_sympy("storm", "storm.caffe2", control="the two weights are said to be the same", lag=0)
def caffe2_against_the_paper(lag: int = 1) -> Claims:
    """Take lr = -k, beta = w, momentum = c and the same sum of squares. Then Caffe2's rate is minus
    the paper's step size, and its alpha is the weight that the paper uses one step later. From the
    same estimate d, with a the paper's weight, the paper's new estimate exceeds Caffe2's by exactly
    (1 - a) * (g - h) + (alpha - a) * (d - g): the variance reduction that Caffe2 lacks, and the
    lag. On the first step it does so by (1 - alpha) * g."""
    paper = _paper(total, g)
    caffe2 = _caffe2(total, g, o=storm_caffe2.CAFFE2_STORM.options_type(lr=-k, momentum=c, beta=w))
    a, alpha = paper.momentum_weight, caffe2.alpha
    weights = [a, _paper(paper.grad_sq_sum, Symbol("next_g")).momentum_weight]
    yield equal([caffe2.rate, alpha], [-paper.step_size, weights[lag]])
    later = ({"estimate": d}, {"moment": d}, (1 - a) * (g - h) + (alpha - a) * (d - g))
    for estimate, moment, gap in (({}, {}, (1 - alpha) * g), later):
        published = run(storm.move, paper, p, g, h, estimate)
        shipped = run(storm_caffe2.move, caffe2, p, g, moment)
        found = [published.state["estimate"] - shipped.state["moment"], shipped.param]
        yield equal(found, [gap, published.param + paper.step_size * gap])
