"""Why owners must exchange their products."""

from collections.abc import Sequence
from typing import Any

from sympy import S, symbols

from proofs import drivers
from proofs.outcome import false
from proofs.provers.identities import equal
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_sympy
from steplaw.rules import regression

lr, y = symbols("lr y")
PLAIN_DESCENT = options(regression.REGRESSION.options_type, lr=lr, momentum=0, eps=0)


def _each_alone(ar: Any, o: Any, shares: Any, placement: Any, row: Any, target: Any) -> list[Any]:
    """A wrong step: owners exchange nothing."""
    stepped = []
    for share, held in zip(shares, placement, strict=True):
        inputs = [row[i] for i in held]
        residual = regression.prediction(ar, regression.products(share, inputs)) - target
        stepped.append(regression.update(ar, o, share, inputs, residual))
    return stepped


@by_sympy("regression", control="one owner holds both coordinates", placement=[[0, 1]])
def local_residuals_are_wrong(placement: Sequence[Sequence[int]] = ((0,), (1,))) -> Claims:
    """An owner that trains on the residual of its own prediction does not take the regression
    step, and there is a counterexample. With two owners and no momentum, owner 0 ends up off by
    exactly lr * x_0 * w_1 * x_1, even where the whole prediction is already right."""
    w, x = symbols("w:2"), symbols("x:2")
    arguments = (drivers.regression_step, PLAIN_DESCENT, regression.Share(w, [S.Zero] * 2), x, y)
    right = run(*arguments, placement=placement).weights
    wrong = run(*arguments, placement=placement, step=_each_alone).weights
    yield false(equal(wrong, right))
    yield equal([wrong[0] - right[0]], [lr * x[0] * w[1] * x[1]])
