"""The closed forms in `spec`, and the runs that it unrolls from a history."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sympy import Add, Expr, Mul, Rational, S, sqrt, symarray, symbols

import spec.adafactor
import spec.adam
import spec.lamb
import spec.nadam
import spec.radam
import spec.rmsprop
import spec.sgd
from proofs.provers.counts import n
from proofs.provers.identities import equal
from proofs.theorem import Claims, by_sympy
from spec.histories import Clock, Written
from spec.principles import move, moving_average, squares, total_weight
from spec.tensors import Cells

p, lr, beta, other_beta, eps = symbols("p lr beta other_beta eps")
G = symbols("g1:4")


@by_sympy("adam", "adamw", "radam", control="no sample grows older", ageing=0)
def spec_weights_and_ages_are_sums(ageing: int = 1) -> Claims:
    """In the spec, the total weight after t steps is the moving average of t ones, and RAdam's mean
    age is the moving average of the samples' ages over that weight. By induction, for every t."""

    def ages(t: Expr) -> Expr:
        return spec.radam.mean_age(beta, t) * total_weight(beta, t)

    yield equal([total_weight(beta, 1), ages(S.One)], [moving_average([S.One], beta), 0])
    weight, older = total_weight(beta, n), ages(n) + ageing * total_weight(beta, n)
    yield equal([total_weight(beta, n + 1), ages(n + 1)], [beta * weight + 1 - beta, beta * older])


@by_sympy("sgd", "adam", "nadam", "rmsprop", control="the gradients come in reverse", read=reversed)
def spec_unrolls_its_sums(read: Callable[[Any], Any] = list) -> Claims:
    """For three steps, the spec's runs have the sums that its pages write out: SGD's buffer, the
    moving average and RMSprop's spread. They take a new rate or parameter at each step, and under a
    count that is not their own, a missed step counts in the bias correction and in NAdam's product
    alone."""
    given, rates, params = list(read(G)), symbols("lr1:4"), symbols("p1:4")
    run = spec.sgd.trajectory(p, given, lr=rates, momentum=beta, dampening=other_beta)
    buffers = [spec.sgd.buffer(G[:t], beta, 1 - other_beta) for t in (1, 2, 3)]
    yield equal([x.state["momentum_buffer"] for x in run], buffers)
    yield equal([run[-1].param], [p + Add(*map(move, buffers, rates))])
    run = spec.sgd.trajectory(Written(params), given, lr=lr, momentum=[beta, 0, other_beta])
    yield equal([run[-1].param], [params[-1] - lr * (other_beta * G[0] + G[2])])
    state = spec.rmsprop.trajectory(p, given, lr=lr, alpha=beta, centered=True)[-1].state
    mean = moving_average(G, beta)
    found = [state["grad_avg"], state["square_avg"] - mean**2]
    yield equal(found, [mean, spec.rmsprop.spread(G, mean, beta)])
    for count, t in (("own", 3), ("shared", 5), ("group", 4)):
        options: Any = {"lr": lr, "betas": (beta, other_beta), "eps": eps}
        options["clock"] = Clock((2, 4, 5), before_joining=1)
        options["choices"] = {"count": count, "correction": "first"}
        end = spec.adam.trajectory(Written(params), given, **options)[-1]
        metric = sqrt(moving_average(squares(G), other_beta)) + eps
        yield equal([end.param], [params[-1] + move(mean / (1 - beta**t), lr, metric)])
        end = spec.nadam.trajectory(p, given, momentum_decay=1, **options)[-1]
        momenta = (beta * (1 - Rational("0.96") ** step / 2) for step in range(1, t + 1))
        yield equal([end.state["mu_product"]], [Mul(*momenta)])


@by_sympy("lamb", "adafactor", "muon", "storm", control="the axes are swapped", axes=(1, 0))
def spec_sums_over_cells(axes: tuple[int, int] = (0, 1)) -> Claims:
    """On a 2 by 3 matrix, the spec's means and squared length are the sums that the other theorems
    treat as symbols."""
    x, cells = symarray("x", (2, 3)), Cells((2, 3))
    total = Add(*squares(list(x.flat)))
    yield equal([cells.squared_length(x), cells.mean_square(x)], [total, total / 6])
    found = [np.broadcast_to(cells.mean(x, axis), x.shape)[1, 2] for axis in axes]
    yield equal(found, [Add(*x[:, 2]) / 2, Add(*x[1]) / 3])


@by_sympy(
    "lamb", "adafactor", "sgd", control="eps1 is said to be twice as large", machine_epsilon=2 * eps
)
def spec_fills_in_what_is_open(machine_epsilon: Expr = eps) -> Claims:
    """In the spec's first step, Adafactor's eps1 of None is the machine epsilon, a LAMB update of
    exactly zero moves nothing, and an option that is a float is taken exactly."""
    adafactor = partial(spec.adafactor.trajectory, [p], [G[:1]], lr=lr)
    (left_open,) = adafactor(eps=(None, beta), machine_epsilon=machine_epsilon)
    yield equal(left_open.param, adafactor(eps=(eps, beta))[0].param)
    (still,) = spec.lamb.trajectory(Written([[1]]), [[0]], lr=lr, choices={"trust": "clamped"})
    yield equal(still.param, [1])
    yield equal([spec.sgd.trajectory(p, [1], lr=0.1)[0].param], [p - Rational(0.1)])
