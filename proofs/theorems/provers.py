"""A control that no sample point refutes, so that the normal form must."""

from sympy import Expr, Rational, S, symbols

from proofs.provers.counts import ANY_STEP
from proofs.provers.identities import equal
from proofs.provers.symbols import options, run
from proofs.theorem import Claims, by_sympy
from steplaw.rules import sgd


@by_sympy("sgd", "sgd.tape", control="the rate is off by 1e-40", slip=Rational(1, 10**40))
def plain_step_is_exact(slip: Expr = S.Zero) -> Claims:
    """With no option but the rate, every step takes p to exactly p - lr * g over the reals."""
    p, g, lr = symbols("p g lr")
    after = run(sgd.step, options(sgd.SGD.options_type, lr=lr + slip), p, g, {}, t=ANY_STEP)
    yield equal([after.param], [p - lr * g])
