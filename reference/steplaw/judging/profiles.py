"""The bits level: compares a subject with the reference under each profile."""

from collections.abc import Sequence
from dataclasses import dataclass

from steplaw.cases.case import Run
from steplaw.judging.moments import first_difference, same_bits
from steplaw.judging.symptoms import WRONG_BITS, FailedRun
from steplaw.rules.rule import Rule
from steplaw.running.drive import reference_driver


@dataclass(frozen=True)
class ProfileMatch:
    profile: str
    differing_cells: int
    differences: list[FailedRun]  # the first in each case


def compare(rule: Rule, profile: str, runs: Sequence[Run]) -> ProfileMatch:
    reference = reference_driver(rule, profile)
    cells, differences = 0, []
    for run in runs:
        case, trace = run.case, run.trace
        frames = list(zip(reference.run(case).frames, trace.frames, strict=False))
        found = (
            first_difference(WRONG_BITS, operation, ours.params, theirs.params)
            for operation, (ours, theirs) in enumerate(frames, -1)
        )
        if symptom := next(filter(None, found), None):
            differences.append(FailedRun(case, trace, symptom))
            ours, theirs = frames[-1]
            pairs = zip(ours.params, theirs.params, strict=True)
            cells += max(sum(int((~same_bits(*pair)).sum()) for pair in pairs), 1)
    return ProfileMatch(profile, cells, differences)
