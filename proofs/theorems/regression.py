"""Regression over owners."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement, pairwise, permutations, product
from typing import Any

from sympy import And, Equivalent, S, Symbol, symbols

import spec.regression
from proofs import drivers
from proofs.drivers import Step
from proofs.outcome import false
from proofs.provers.identities import equal
from proofs.provers.inequalities import holds
from proofs.provers.symbols import options, run
from proofs.provers.trees import Tree, TreeArithmetic, same_operations
from proofs.theorem import Claims, by_both, by_sympy, by_trees
from steplaw.rules import regression

lr, y = symbols("lr y")
PLAIN_DESCENT = options(regression.REGRESSION.options_type, lr=lr, momentum=0, eps=0)


def placements(coordinates: int, owners: int) -> Iterator[list[Sequence[int]]]:
    """Every way to deal the coordinates out, in any order and with empty shares."""
    for order in permutations(range(coordinates)):
        for cuts in combinations_with_replacement(range(coordinates + 1), owners - 1):
            yield [order[start:end] for start, end in pairwise((0, *cuts, coordinates))]


def _owners_sum_first(
    local: bool, ar: Any, o: Any, shares: Any, placement: Any, row: Any, target: Any
) -> list[Any]:
    """Wrong steps: owners exchange their own predictions or, if `local`, nothing at all."""
    inputs = [[row[i] for i in held] for held in placement]
    owners = list(zip(shares, inputs, strict=True))
    own = [regression.prediction(ar, regression.products(*owner)) for owner in owners]
    return [
        regression.update(
            ar, o, *owner, (mine if local else regression.prediction(ar, own)) - target
        )
        for owner, mine in zip(owners, own, strict=True)
    ]


@by_trees(
    "regression",
    control="owners exchange partial sums, which is the same only over the reals",
    step=partial(_owners_sum_first, False),
)
def placement_changes_no_bit(step: Step = regression.step) -> Claims:
    """From any state, the partitioned step does the very operations of the unpartitioned one, so
    they agree over the reals and in every bit. For both accumulator rules, and every placement of
    up to 4 coordinates on up to 4 owners: in any order, with uneven and empty shares."""
    for adagrad, width in product((False, True), range(1, 5)):
        o = regression.REGRESSION.options_type(Tree("lr"), Tree("momentum"), adagrad, Tree("eps"))
        w, a, row = ([Tree(f"{letter}{i}") for i in range(width)] for letter in "wax")
        whole = regression.Share(w, a)
        stepped = partial(drivers.regression_step, TreeArithmetic(), o, whole, row, Tree("y"))
        alone = stepped()
        for placement in (each for owners in (2, 3, 4) for each in placements(width, owners)):
            shared = stepped(placement, step)
            found = [*shared.weights, *shared.accumulators]
            yield same_operations(found, [*alone.weights, *alone.accumulators])


@by_sympy("regression", control="one owner holds both coordinates", placement=[[0, 1]])
def local_residuals_are_wrong(placement: Sequence[Sequence[int]] = ((0,), (1,))) -> Claims:
    """An owner that trains on the residual of its own prediction does not take the regression
    step, and there is a counterexample. With two owners and no momentum, owner 0 ends up off by
    exactly lr * x_0 * w_1 * x_1, even where the whole prediction is already right."""
    w, x = symbols("w:2"), symbols("x:2")
    arguments = (drivers.regression_step, PLAIN_DESCENT, regression.Share(w, [S.Zero] * 2), x, y)
    right = run(*arguments, placement=placement).weights
    wrong = run(*arguments, placement=placement, step=partial(_owners_sum_first, True)).weights
    yield false(equal(wrong, right))
    yield equal([wrong[0] - right[0]], [lr * x[0] * w[1] * x[1]])


@by_both("regression", control="the limit is said to be 1", limit=1)
def regression_descent_condition(limit: int = 2) -> Claims:
    """With no momentum, an update multiplies its row's loss by (1 - lr * |x|^2)^2. So a loss that
    is not zero falls exactly when 0 < lr * |x|^2 < 2. For up to 4 coordinates."""
    loss, reach = Symbol("loss", positive=True), Symbol("lr*|x|^2")
    loss_after = (1 - reach) ** 2 * loss
    for width in range(1, 5):
        w, a, x = (symbols(f"{letter}:{width}") for letter in "wax")
        after = run(drivers.regression_step, PLAIN_DESCENT, regression.Share(w, a), x, y).weights
        meanings = {loss: spec.regression.loss(w, x, y), reach: lr * sum(each**2 for each in x)}
        yield equal([spec.regression.loss(after, x, y)], [loss_after.xreplace(meanings)])
    yield holds(Equivalent(loss_after < loss, And(reach > 0, reach < limit)))
