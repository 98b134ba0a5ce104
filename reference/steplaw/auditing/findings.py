"""What an audit says about a wrong step."""

from dataclasses import dataclass, field
from typing import Literal

from steplaw.auditing.reproducer import Reproducer
from steplaw.bound.step import PARAM
from steplaw.judging.symptoms import WRONG_STATE, WRONG_VALUE
from steplaw.report import report
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import OWN_RULES
from steplaw.subjects.state_names import COUNTER

_MOST_CELLS_SHOWN = 64
_OF_STORING = {
    "update-not-kept": "the parameter is not stored as its contract demands",
    "stands-still": "the parameter stands still where rounding to nearest would move it",
}


@dataclass(frozen=True)
class Finding(report.Finding):
    """A check's finding, filled in from the numbers of one step of a run."""

    id: str = field(init=False)
    severity: Literal["failure", "known"] = field(default="failure", kw_only=True)
    text: str = field(init=False)
    clause: str = field(init=False)
    cases: tuple[str, ...] = field(init=False, default=())
    place: str = field(init=False)
    inputs: tuple[str, ...] = field(init=False, default=())
    outcome: str = field(init=False)
    is_cause: bool = field(init=False)
    pattern: str | None = field(init=False, default=None)
    reason: str | None = field(default=None, kw_only=True)

    rule: str
    step: int  # calls of `optimizer.step` inside the context, from 1
    parameter: int  # counted through all groups, from 0
    label: str
    quantity: str  # "param", or a key of the optimizer's state
    cell: tuple[int, ...]  # in the whole tensor, even where a rank has only a shard of it
    expected: float
    bound: float
    got: float | None  # None: the optimizer has no such state
    wrong_cells: int
    cells: int  # that were judged
    idle: bool  # it had no gradient, or a gradient scaler skipped the step
    strides: dict[str, tuple[int, ...]]
    reproducer: Reproducer | None = None
    default_used: str | None = None  # an option for which the step ignores its group's value
    words: str | None = None  # what was seen, where no one cell of one step is wrong
    rank: int | None = None  # of torch.distributed, if there are several
    is_partial: bool = False  # a budget or a shard leaves some of the parameter's cells out
    id_of_words: str | None = None

    def __post_init__(self) -> None:
        kind = WRONG_VALUE if self.quantity == PARAM else WRONG_STATE
        what = self.label if self.quantity == PARAM else f"{self.quantity} of {self.label}"
        when = f"step {self.step}" + ("" if self.rank is None else f", rank {self.rank}")
        judged = "judged " if self.is_partial else ""
        got = "no such state" if self.got is None else repr(self.got)
        described: dict[str, object] = {
            "id": kind.id,
            "text": kind.text,
            "clause": f"spec/{BUILT_IN[self.rule].page}.md#{kind.clause or 'the-update'}"
            if self.rule in BUILT_IN
            else OWN_RULES,
            "place": f"{when}, {what}",
            "outcome": f"expected a count of {self.expected}, got {got}",
            "is_cause": self.default_used is not None,
        }
        if self.quantity != COUNTER:
            described["place"] = f"{when}, {what}, cell {list(self.cell)}"
            described["outcome"] = f"expected {self.expected!r} within {self.bound:.3g}, got {got}"
            described["pattern"] = f"{self.wrong_cells} of {self.cells} {judged}cells are wrong"
        if self.words:
            described |= {"outcome": self.words, "pattern": None}
            described |= {} if self.cell else {"place": f"{when}, {what}"}
        if self.id_of_words in _OF_STORING:
            described |= {"id": self.id_of_words, "text": _OF_STORING[self.id_of_words]}
            described |= {"clause": "spec/precision.md#update"}
            described |= {"is_cause": self.id_of_words == "update-not-kept"}
        if self.default_used:
            described["id"] = "group-option-ignored"
            described["text"] = (
                f"it uses the optimizer's default {self.default_used}, not the group's"
            )
        vars(self).update(described)

    def __str__(self) -> str:
        if self.severity == "known":
            return f"known {self.place}: {self.text} [{self.id}]: {self.reason}"
        cause = f"cause: {self.text}" if self.is_cause else None
        head = f"{self.rule} is wrong at {self.place}"
        lines = list(filter(None, [head, self.outcome, self.pattern, cause]))
        if self.idle:
            lines.append("nothing should change: no gradient, or a step that the scaler skipped")
        if len(set(self.strides.values())) > 1:
            lines.append(
                "strides differ: " + ", ".join(f"{k} {v}" for k, v in self.strides.items())
            )
        if (
            self.reproducer
            and self.reproducer.has_script
            and self.reproducer.cells <= _MOST_CELLS_SHOWN
        ):
            lines += ["a fresh optimizer does it too:", *self.reproducer.script().splitlines()]
        elif self.reproducer:
            lines.append(f"finding.reproducer repeats it on {self.reproducer.cells} cells")
        return "\n    ".join(lines)


class WrongStepError(AssertionError):
    """An audited optimizer took a step that no legal rounding explains, or drew a strict note."""

    def __init__(self, finding: report.Finding) -> None:
        super().__init__(finding)
        self.finding = finding
