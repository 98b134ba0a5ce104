"""What LAMB, Adafactor and Muon are for, over the reals."""

from itertools import pairwise
from typing import Any

import numpy as np
from sympy import (
    And,
    Expr,
    Max,
    Piecewise,
    Rational,
    S,
    Symbol,
    factor_terms,
    sqrt,
    symarray,
    symbols,
)

from proofs.drivers import combinations
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import as_written, options, run_on_tensors
from proofs.theorem import Claims, by_sympy, by_z3
from spec.principles import Tensor, smallest
from spec.tensors import cellwise, squared_length, tensor
from steplaw.rules import adafactor, lamb, muon

lr, d, eps1, eps2 = symbols("lr d eps1 eps2", positive=True)
n = Symbol("n", integer=True, positive=True)
P, G, M, V = (symarray(name, (3,)) for name in "pgmv")
COSINE = Symbol("cosine")
SINE = sqrt(1 - COSINE**2)


def _lamb_moves_to(values: Any, p: Tensor, scale: Expr = S.One, **choices: str) -> Tensor:
    """From any state, on the side of the switch where neither norm is 0."""
    o = options(lamb.LAMB.choose(**choices).options_type, **values)
    state = {"exp_avg": M * scale, "exp_avg_sq": V * scale**2}
    after = run_on_tensors(lamb.step, o, p, G * scale, state, t=n)
    return cellwise(lambda x: x.replace(Piecewise, lambda first, _: first.expr), after.param)


@by_sympy("lamb", control="the trust ratio needs weight decay, as in timm", trust="with-decay")
def lamb_moves_by_a_share_of_the_length(trust: str = "always") -> Claims:
    """Where neither the parameter nor the update is 0, the move has the length |lr| * |p|. For a
    tensor of three cells, from any state, at any step and for every combination of options."""
    for values in combinations(lamb.LAMB, Symbol):
        move = _lamb_moves_to(values, P, trust=trust) - P
        yield equal([factor_terms(squared_length(move))], [values["lr"] ** 2 * squared_length(P)])


@by_sympy("lamb", control="eps is not zero", epsilon=Symbol("eps"))
def lamb_ignores_scale(epsilon: Expr = S.Zero) -> Claims:
    """At eps = 0 and without decay, where neither the parameter nor the update is 0: multiply the
    parameter by k > 0, the gradient and exp_avg by c > 0, and exp_avg_sq by c^2. Then the new
    parameter is multiplied by k. For a tensor of three cells, from any state and at any step."""
    k, c = symbols("k c", positive=True)
    values = {name: Symbol(name) for name in ("lr", "beta1", "beta2")} | {"eps": epsilon}
    found, expected = _lamb_moves_to(values, P * k, c) / k, _lamb_moves_to(values, P)
    yield equal([factor_terms(x) for x in found], [factor_terms(x) for x in expected])


@by_sympy("adafactor", control="one cell of the gradient breaks the pattern", stray=Symbol("stray"))
def adafactor_is_exact_on_rank_one(stray: Expr = S.Zero) -> Claims:
    """Let every gradient be a multiple of one 2 by 3 matrix of rank one. Then, where the floor eps1
    is not reached, the factored estimate is the very average that a vector of the same cells
    keeps. By induction, for every step."""
    pattern = np.outer(symarray("a", 2), symarray("b", 3))
    g = pattern * Symbol("s")
    g[0, 0] += stray
    o = options(adafactor.ADAFACTOR.options_type, beta2_decay=Symbol("decay"), eps1=eps1)
    weight = {n ** Symbol("decay"): Symbol("weight")}

    def unfloored(x: Expr) -> Expr:
        return x.replace(Max, lambda *both: sum(both) - eps1).xreplace(weight)

    def margins(table: Tensor) -> dict[str, Tensor]:
        return {
            "row_var": table.sum(1, keepdims=True) / 3,
            "col_var": table.sum(0, keepdims=True) / 2,
        }

    before = pattern**2 * Symbol("k")  # k = 0 is the start
    estimate, state = run_on_tensors(adafactor.second_moment, o, g, margins(before), t=n)
    whole, _ = run_on_tensors(
        adafactor.second_moment, o, g.ravel(), {"variance": before.ravel()}, t=n
    )
    kept = margins(whole.reshape(g.shape))
    found = [*estimate.flat, *(x for name in kept for x in state[name].flat), *whole]
    multiples = (pattern**2).ravel() * (whole[-1] / pattern[-1, -1] ** 2)
    expected = [*whole, *(x for each in kept.values() for x in each.flat), *multiples]
    yield equal(list(map(unfloored, found)), list(map(unfloored, expected)))


@by_z3("adafactor", control="the bound is said to hold without d", threshold=S.One)
def adafactor_move_is_clipped(threshold: Expr = d) -> Claims:
    """For lr, d and eps1 above zero and without decay, the root mean square of the move is at most
    d * min(lr, 1 / sqrt(t)) * max(eps2, rms(p)). For a vector of two cells and a 1 by 2 matrix,
    under any gradient, from any state and at any step."""
    values = {"lr": lr, "d": d, "eps1": eps1, "eps2": eps2, "beta2_decay": Symbol("decay")}
    o, cap = options(adafactor.ADAFACTOR.options_type, **values), Symbol("cap", positive=True)
    for shape, state in (
        ((2,), {"variance": V[:2]}),
        ((1, 2), {"row_var": M[None, :1], "col_var": V[None, :2]}),
    ):
        p, g = P[:2].reshape(shape), G[:2].reshape(shape)
        move = run_on_tensors(adafactor.step, o, p, g, state, t=n).param - p
        # The floored estimates and the parameter's size matter only in that they are above zero.
        floored = sorted((x for x in S(tuple(move.flat)).atoms(Max) if eps1**2 in x.args), key=str)
        named = dict(zip(floored, (h**2 for h in symbols("h:2", positive=True)), strict=True))
        size = Symbol("size", positive=True)
        named |= {Max(eps2, sqrt(squared_length(p) / 2), evaluate=False): size, 1 / sqrt(n): cap}
        named |= {-1 / sqrt(n): -cap}
        bound = threshold * smallest(lr, cap) * size
        yield holds(squared_length(move).xreplace(named) / 2 <= bound**2)


def _iterated(x: Tensor, a: Expr, b: Expr, c: Expr) -> Tensor:
    return tensor(run_on_tensors(muon.newton_schulz, x, a, b, c))


def _rotation(size: int, axis: int, sine: Expr) -> Tensor:
    """In the plane of that axis and the next. These generate all rotations."""
    matrix = tensor(np.eye(size).tolist())
    matrix[axis : axis + 2, axis : axis + 2] = [[COSINE, -sine], [sine, COSINE]]
    return matrix


@by_sympy("muon", control="a rotation may stretch, too", sine=Symbol("sine"))
def muon_acts_on_singular_values(sine: Expr = SINE) -> Claims:
    """On a 2 by 3 matrix, an iteration commutes with every rotation of the rows and of the columns,
    and takes each entry s of a diagonal matrix to a s + b s^3 + c s^5. So it keeps the singular
    vectors, and puts each singular value through that polynomial. For all a, b and c."""
    (a, b, c), x = symbols("a b c"), symarray("x", (2, 3))
    diagonal = x * np.eye(2, 3, dtype=int)
    expected = cellwise(lambda s: a * s + b * s**3 + c * s**5, diagonal)
    yield equal([*_iterated(diagonal, a, b, c).flat], [*expected.flat])
    after, left = _iterated(x, a, b, c), _rotation(2, 0, sine)
    yield equal([*_iterated(left @ x, a, b, c).flat], [*(left @ after).flat])
    for right in (_rotation(3, 0, sine), _rotation(3, 1, sine)):
        yield equal([*_iterated(x @ right, a, b, c).flat], [*(after @ right).flat])


@by_z3("muon", control="they are said to stay below 1.2", top="1.2")
def muon_brings_singular_values_near_one(top: str = "1.21") -> Claims:
    """With the default coefficients, no number of iterations takes a singular value out of
    [0, 1.21], and five take every one in [0.002, 1] into [0.68, 1.21]."""
    s, ceiling = Symbol("s", real=True), Rational(top)
    coefficients = (as_written(muon.MUON.assumed[f"ns_{letter}"]) for letter in "abc")
    after = _iterated(tensor([[s]]), *coefficients).item()
    floors = map(Rational, ("0.002", "0.0068", "0.023", "0.079", "0.26", "0.68"))
    for low, higher in ((S.Zero, S.Zero), *pairwise(floors)):
        yield holds(And(after >= higher, after <= ceiling), [s >= low, s <= ceiling])
