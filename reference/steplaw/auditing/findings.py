"""What an audit says about a wrong step."""

from dataclasses import dataclass

from steplaw.auditing.inspection import COUNTER
from steplaw.auditing.reproducer import Reproducer
from steplaw.auditing.verdict import PARAM

_MOST_CELLS_SHOWN = 64


@dataclass(frozen=True)
class Finding:
    rule: str
    step: int  # calls of `optimizer.step` inside the context, from 1
    parameter: int  # counted through all groups, from 0
    label: str
    quantity: str  # "param", or a key of the optimizer's state
    cell: tuple[int, ...]
    expected: float
    bound: float
    got: float | None  # None: the optimizer has no such state
    wrong_cells: int
    cells: int
    idle: bool  # it had no gradient, or a gradient scaler skipped the step
    strides: dict[str, tuple[int, ...]]
    reproducer: Reproducer | None = None

    def __str__(self) -> str:
        place = self.label if self.quantity == PARAM else f"{self.quantity} of {self.label}"
        got = "no such state" if self.got is None else repr(self.got)
        lines = [f"{self.rule} is wrong at step {self.step}, {place}"]
        if self.quantity == COUNTER:
            lines.append(f"expected a count of {self.expected}, got {got}")
        else:
            lines[0] += f", cell {list(self.cell)}"
            lines.append(f"expected {self.expected!r} within {self.bound:.3g}, got {got}")
            lines.append(f"{self.wrong_cells} of {self.cells} cells are wrong")
        if self.idle:
            lines.append("nothing should change: no gradient, or a step that the scaler skipped")
        if len(set(self.strides.values())) > 1:
            lines.append(
                "strides differ: " + ", ".join(f"{k} {v}" for k, v in self.strides.items())
            )
        if self.reproducer and self.reproducer.cells <= _MOST_CELLS_SHOWN:
            lines += ["a fresh optimizer does it too:", *self.reproducer.script().splitlines()]
        elif self.reproducer:
            lines.append(f"finding.reproducer repeats it on {self.reproducer.cells} cells")
        return "\n    ".join(lines)


class WrongStepError(AssertionError):
    """An audited optimizer took a step that no legal rounding explains."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
