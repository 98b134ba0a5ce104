"""The bits level: compares a subject with the reference under each profile."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from steplaw.cases.case import Run
from steplaw.judging.moments import first_difference, same_bits
from steplaw.judging.symptoms import WRONG_BITS, FailedRun
from steplaw.rules.rule import Rule
from steplaw.running.drive import reference_driver


class Difference(NamedTuple):
    first: FailedRun
    cells: int  # that differ at the end of the run


def differences(rule: Rule, profile: str, runs: Sequence[Run]) -> Iterator[Difference]:
    """One for each run whose bits are not the profile's."""
    reference = reference_driver(rule, profile)
    for run in runs:
        frames = list(zip(reference.run(run.case).frames, run.trace.frames, strict=False))
        found = (
            first_difference(WRONG_BITS, operation, ours.params, theirs.params)
            for operation, (ours, theirs) in enumerate(frames, -1)
        )
        if symptom := next(filter(None, found), None):
            ours, theirs = frames[-1]
            pairs = zip(ours.params, theirs.params, strict=True)
            cells = sum(int((~same_bits(*pair)).sum()) for pair in pairs)
            yield Difference(FailedRun(run.case, run.trace, symptom), max(cells, 1))


def matching_profiles(rule: Rule, runs: Sequence[Run]) -> tuple[str, ...]:
    return tuple(x for x in rule.profile_names if runs and not any(differences(rule, x, runs)))


def nearest_profile(rule: Rule, runs: Sequence[Run]) -> tuple[str, FailedRun]:
    """Where none matches: the one with the fewest other cells, and where it first differs."""
    found = {name: list(differences(rule, name, runs)) for name in rule.profile_names}
    nearest = min(found, key=lambda name: sum(each.cells for each in found[name]))
    return nearest, found[nearest][0].first
