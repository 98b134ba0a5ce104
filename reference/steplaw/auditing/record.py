"""What the audit has found of one optimizer. It keeps none of its tensors alive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from steplaw.auditing.findings import Finding
from steplaw.auditing.history import History
from steplaw.auditing.ledger import LARGE_LOSS, Ledger
from steplaw.auditing.notes import Note, Notes
from steplaw.auditing.reproducer import Reproducer
from steplaw.judging.evidence import rounded_up
from steplaw.report.describe import as_text
from steplaw.report.deviations import Deviation
from steplaw.report.of_audits import AUDIT_CHECK
from steplaw.report.report import resolution_in_words

MOST_SHOWN, MOST_GAPS_SHOWN = 5, 20
Found = TypeVar("Found", Finding, Note)


@dataclass
class Record:
    subject: str  # the optimizer's class, as module:Name
    rank: int | None
    deviations: Sequence[Deviation]
    is_strict: bool
    has_budget: bool
    steps: int = 0  # calls of `optimizer.step`
    checked: int = 0  # those judged, in which some parameter was to be updated
    wrong: int = 0
    unbounded: int = 0  # updates of a cell whose error has no finite bound
    is_sharded: bool = False
    cells: int = 0  # that this rank steps
    kinds: set[tuple[str, str]] = field(default_factory=set)  # its rules, with their dtypes
    covered: dict[int, int] = field(default_factory=dict)  # cells, by the parameter's index
    finest: dict[int, tuple[str, float]] = field(default_factory=dict)  # with its label
    failures: dict[str, Finding] = field(default_factory=dict)  # the first with each id
    unshrunk: Reproducer | None = None  # of the first of those
    gaps: dict[str, int] = field(default_factory=dict)  # why something was not judged, and when
    remarks: list[str] = field(default_factory=list)  # on what it had to assume
    notes: Notes = field(default_factory=Notes)
    history: History = field(default_factory=History)
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def finding(self) -> Finding | None:
        return next((x for x in self.failures.values() if x.severity == "failure"), None)

    @property
    def findings(self) -> list[Finding | Note]:
        notes = (replace(x, severity="failure") if self.is_strict else x for x in self.notes)
        found: list[Finding | Note] = [*self.failures.values(), *map(self.excused, notes)]
        return sorted(found, key=lambda each: each.step)

    def excused(self, finding: Found) -> Found:
        for each in self.deviations:
            kinds = self.kinds or {("", "")}
            is_meant = any(each.applies_to(rule, self.subject, dtype) for rule, dtype in kinds)
            if is_meant and each.excuses(finding, AUDIT_CHECK):
                return replace(finding, severity="known", reason=as_text(each.reason))
        return finding

    @property
    def resolutions(self) -> dict[str, float | None]:
        return {label: rounded_up(finest) for _, (label, finest) in sorted(self.finest.items())}

    @property
    def resolution(self) -> float | None:
        return max(filter(None, self.resolutions.values()), default=None)

    @property
    def coverage(self) -> float:
        return min(sum(self.covered.values()) / self.cells, 1.0) if self.cells else 1.0

    @property
    def gap_lines(self) -> list[str]:
        return [f"{why} (first at step {step})" if step else why for why, step in self.gaps.items()]

    @property
    def unseen(self) -> list[str]:
        return [*self.gap_lines, *(f"the audit {each}" for each in self.remarks)]

    @property
    def has_nothing_to_judge(self) -> bool:
        """As a rank may, whose shards have no gradients."""
        return bool(self.steps) and not (self.checked or self.gaps) and self.is_sharded

    def no_verdict(self) -> str | None:
        if not self.checked:
            return f"no step was checked: optimizer.step was called {self.steps} times" + (
                ", and no audited call had a gradient to apply" if self.steps else ""
            )
        if self.resolution is None:
            return (
                f"no verdict: in {self.checked} checked steps, no parameter had to move by more "
                "than its error bound, so an optimizer that does nothing would have passed too; "
                "audit steps with a larger rate, or parameters in a wider format"
            )
        return None

    def losses(self) -> list[str]:
        """A wrong step loses movement too, but not by rounding."""
        large = {label: share for label, share in self.ledger.lost.items() if share >= LARGE_LOSS}
        if self.failures or not large:
            return []
        worst = sorted(large, key=lambda label: -large[label])[:MOST_SHOWN]
        lines = [f"rounding has lost {large[x]:.0%} of the updates of {x}" for x in worst]
        if more := len(large) - len(worst):
            lines.append(f"and at least {LARGE_LOSS:.0%} in {more} more parameters")
        return [*lines, "master weights, Kahan summation or stochastic rounding would keep them"]

    def lines(self) -> Iterator[str]:
        blind = [label for label, each in self.resolutions.items() if each is None]
        yield self._head(len(blind))
        if not (self.failures or self.gaps) and (why := self.no_verdict()):
            yield why
        elif blind and not self.failures:
            more = f" and {len(blind) - MOST_SHOWN} more" * (len(blind) > MOST_SHOWN)
            named = ", ".join(blind[:MOST_SHOWN])
            yield f"no evidence: standing still would have passed on {named}{more}"
        yield from self.losses()
        yield from map(str, self.findings)
        yield from self.unseen[:MOST_GAPS_SHOWN]
        if len(self.unseen) > MOST_GAPS_SHOWN:
            yield f"and {len(self.unseen) - MOST_GAPS_SHOWN} more such lines"

    def _head(self, blind: int) -> str:
        head = f"{self.checked} of {self.steps} steps checked, {self.wrong} wrong"
        notes = sum(isinstance(each, Note) for each in self.findings)
        caveats = {
            f"{notes} note{'s' * (notes > 1)}": notes,
            "not all could be judged": self.gaps,
            f"no evidence on {blind} parameter{'s' * (blind > 1)}": blind and not self.failures,
            "updates lost to rounding": self.losses(),
            "no verdict": not (self.checked or self.gaps),
        }
        parts = [", ".join([head, *(words for words, holds in caveats.items() if holds)])]
        if self.has_budget or self.coverage < 1:
            parts.append(f"coverage {int(1000 * self.coverage) / 10:g}% of the cells")
        if self.unbounded:
            parts.append(f"{self.unbounded} updates of a cell had no finite bound")
        if (worst := self.resolution) is not None:
            label = next(label for label, each in self.resolutions.items() if each == worst)
            which = ", the least sharply judged" * (len(self.finest) - blind > 1)
            parts.append(f"{resolution_in_words(worst)} in {label}{which}")
        return ("" if self.rank is None else f"rank {self.rank}: ") + "; ".join(parts)
