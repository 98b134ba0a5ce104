"""What is legal in a run, but its owner would want to know."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from steplaw.report import report
from steplaw.report.of_audits import NOTES

MOST_LABELS_SHOWN = 4


@dataclass(frozen=True, kw_only=True)
class Note(report.Finding):
    step: int  # the first at which it was seen
    labels: tuple[str, ...]  # of the parameters, from the first on which it was seen

    @property
    def label(self) -> str:
        return self.labels[0]

    def __str__(self) -> str:
        mark = "FAIL" if self.severity == "failure" else self.severity
        line = f"{mark:<6}{self.place}: {self.text} [{self.id}]"
        return f"{line}: {self.reason}" if self.reason else f"{line}\n      {self.outcome}"


@dataclass
class Sighting:
    step: int
    detail: str
    is_withdrawn: bool = False  # a later step has explained it


class Notes:
    """It keeps the first sighting of each kind on each parameter, and so does not grow."""

    def __init__(self) -> None:
        self._sightings: dict[tuple[str, str], Sighting] = {}

    def add(self, id: str, label: str, step: int, detail: str = "") -> Sighting:
        return self._sightings.setdefault((id, label), Sighting(step, detail))

    def withdraw(self, id: str, label: str, step: int) -> None:
        """If it was first seen at that step."""
        if (id, label) in self._sightings and self._sightings[id, label].step == step:
            del self._sightings[id, label]

    def __iter__(self) -> Iterator[Note]:
        """One of each kind."""
        standing = [(*key, x) for key, x in self._sightings.items() if not x.is_withdrawn]
        standing.sort(key=lambda each: (each[0], each[2].step))
        for id, of_kind in groupby(standing, lambda each: each[0]):
            found = [(label, sighting) for _, label, sighting in of_kind]
            named = [f"{x.detail} of {label}" if x.detail else label for label, x in found]
            more = len(named) - MOST_LABELS_SHOWN
            yield Note(
                id=id,
                severity="note",
                text=NOTES[id],
                clause="spec/conformance.md#between-steps",
                cases=(),
                place=f"step {found[0][1].step}",
                inputs=(),
                outcome=", ".join(named[:MOST_LABELS_SHOWN]) + f" and {more} more" * (more > 0),
                is_cause=False,
                step=found[0][1].step,
                labels=tuple(label for label, _ in found),
            )
