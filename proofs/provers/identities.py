"""Equations over the reals. A normal form proves them, and interval arithmetic refutes them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

from sympy import Basic, Expr, S

from proofs.outcome import PROVED, Outcome, Verdict, refuted, undecided
from proofs.provers.inequalities import holds
from proofs.provers.samples import PLAIN_SAMPLES, SCALED_SAMPLES, Sample
from steplaw.tracing.normal_form import NormalForm

_FEW = [*PLAIN_SAMPLES[:10], *SCALED_SAMPLES[:10]]


def equal(
    found: Sequence[Any],
    expected: Sequence[Any],
    given: Sequence[Basic] = (),
    is_long: bool = False,
) -> Outcome:
    """That the two lists are equal for all reals that meet the hypotheses, wherever defined.

    Both must be defined at a sample point, so that the claim cannot be empty.
    """
    pairs = [(S(left), S(right)) for left, right in zip(found, expected, strict=True)]
    for sample in (each for each in PLAIN_SAMPLES if all(map(each.meets, given))):
        with suppress(ArithmeticError):
            if witnesses := list(filter(None, (_difference(*pair, sample) for pair in pairs))):
                return refuted(witnesses[0])
            break
    else:
        return undecided("no sample point meets the hypotheses and has the sides defined")
    outcomes = (_equal(*pair, tuple(given), is_long) for pair in pairs if pair[0] != pair[1])
    return next((each for each in outcomes if each.verdict is not Verdict.PROVED), PROVED)


@lru_cache(100_000)  # a choice or a mutation leaves most equations as they were
def _equal(left: Expr, right: Expr, given: Sequence[Basic], is_long: bool) -> Outcome:
    for hides_roots in () if left.has(S.ComplexInfinity) else (True, False):
        normal = NormalForm(
            partial(_is_proved, tuple(given)) if given else None, is_long, hides_roots
        )
        if normal.same(left, right):
            return PROVED
        if normal.is_complete:
            return refuted("the sides are different ratios of polynomials")
        # They may part only beyond a switch or a limit. That is cheaper to try than the next form.
        if hides_roots and (witness := _search(left, right, given, _FEW)):
            return refuted(witness)
    if witness := _search(left, right, given, [*PLAIN_SAMPLES[:40], *SCALED_SAMPLES]):
        return refuted(witness)
    return undecided("the sides agree at the sample points, but their normal forms differ")


@cache
def _is_proved(given: tuple[Basic, ...], claim: Basic) -> bool:
    return holds(claim, given) == PROVED


def _search(left: Expr, right: Expr, given: Sequence[Basic], samples: list[Sample]) -> str | None:
    for sample in (each for each in samples if all(map(each.meets, given))):
        with suppress(ArithmeticError):
            sample.enclosure(left)  # nothing is claimed where it is not defined
            if witness := _difference(left, right, sample):
                return witness
    return None


def _difference(left: Expr, right: Expr, sample: Sample) -> str | None:
    """Raises `ArithmeticError` if the expected value is not defined at the sample."""
    wanted = sample.enclosure(right)
    try:
        seen = sample.enclosure(left)
    except FloatingPointError:
        return None
    except ArithmeticError:
        return f"undefined at {sample.shown(left, right)}"
    if 0 not in seen - wanted:
        return f"{float(seen.mid):.6g} != {float(wanted.mid):.6g} at {sample.shown(left, right)}"
    return None
