"""What a prover answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""  # a witness, or why there is no answer


PROVED = Outcome(Verdict.PROVED)


def refuted(witness: str) -> Outcome:
    return Outcome(Verdict.REFUTED, witness)


def undecided(reason: str) -> Outcome:
    return Outcome(Verdict.UNDECIDED, reason)


def false(claim: Outcome) -> Outcome:
    """That the claim is false, which its counterexample proves."""
    match claim.verdict:
        case Verdict.REFUTED:
            return Outcome(Verdict.PROVED, claim.detail)
        case Verdict.PROVED:
            return refuted("there is no counterexample")
        case Verdict.UNDECIDED:
            return claim


def all_of(claims: Iterable[Outcome]) -> Outcome:
    """Stops at the first claim that is not proved. No claim at all proves nothing."""
    witnesses = []
    for claim in claims:
        if claim.verdict is not Verdict.PROVED:
            return claim
        witnesses.append(claim.detail)
    if not witnesses:
        return undecided("nothing was claimed")
    return Outcome(Verdict.PROVED, next(filter(None, witnesses), ""))
