"""`steplaw.audit`: the context manager, and what it says of all its optimizers together."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from steplaw.auditing import history, shards
from steplaw.auditing.admission import Watched
from steplaw.auditing.between import Memories
from steplaw.auditing.budget import Budget
from steplaw.auditing.claims import Claims, Rules, StateSources, claims_of
from steplaw.auditing.findings import Finding, WrongStepError
from steplaw.auditing.models import Model, ModelWatch, Optimized
from steplaw.auditing.notes import Note
from steplaw.auditing.record import Record
from steplaw.auditing.tensors import format_of_tensor
from steplaw.auditing.watch import Watch, harmless, log
from steplaw.auditing.wrappers import parameters_of, unwrapped
from steplaw.errors import CheckError
from steplaw.loading import name_of
from steplaw.numbers.precision import Contract, Precision
from steplaw.report.describe import as_text
from steplaw.report.deviations import declared
from steplaw.rules import BUILT_IN
from steplaw.subjects.devices.versions import require_recent

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch.optim import Optimizer as TorchOptimizer

AUDIT_VERSION = 1
_STORED = ("id", "severity", "text", "clause", "step", "label", "place", "outcome", "reason")


class HasParamGroups(Protocol):
    """A PyTorch optimizer, or a wrapper around one."""

    @property
    def param_groups(self) -> object: ...


def audit(
    optimizer: HasParamGroups | Sequence[HasParamGroups],
    *,
    model: Model | None = None,
    rule: Rules | None = None,
    choices: Mapping[str, str] | None = None,
    precision: Contract | None = None,
    state: StateSources | None = None,
    options: Mapping[str, object] | None = None,
    budget: float | None = None,
    every: int = 1,
    raises: bool = True,
    strict: bool = False,
    project: str | PathLike[str] = ".",
) -> Audit:
    """Judges the first step inside the `with` block, and then one in `every`.

    The `model` gives names to parameters, and shows what the optimizer lacks. Without a `rule`,
    that of an unknown class is read from its code. A list gives a rule for each group.

    `state` and `options` say where the optimizer keeps what has none of the usual names, such as
    `m`, `v` and `t`. `state` takes keys or functions of the parameter, and `options` keys or
    values. State in another format than its parameter is judged as if that had been declared.

    `budget` is the number of cells to judge at each step, or their share; without it, all are. They
    are picked on the device, and the first and last 64 of each tensor are always added. A rule that
    needs whole tensors takes them in turn.

    Under a `precision` whose update is `master` or `compensated`, some cells must follow the
    unrounded trajectory, which needs `every=1`. Under `stochastic`, their first roundings are
    tested for bias. Such an audit gives no reproducer. In a sharded run, only PyTorch's own classes
    get one, since another might wait for the other ranks.

    The first wrong step is logged at once, to the logger `steplaw`, and training goes on. The end
    of the block raises `WrongStepError` for it, or with `strict` for a note. What cannot be audited
    raises `CheckError`, which waits for the end of the block once a step has been taken. So does a
    block in which no parameter had to move by more than its bound. With `raises` off, only a bad
    argument raises anything. Deviations are read as for `check`.
    """
    if model is not None and not hasattr(model, "named_parameters"):
        raise CheckError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    claims = claims_of(rule, choices, state, options)
    run = Audit(claims, precision, budget, every, raises=raises, strict=strict, project=project)
    for each in optimizer if isinstance(optimizer, list | tuple) else [optimizer]:
        run.watches += filter(None, [run.watch(each, lambda: [] if model is None else [model])])
    if not run.records:
        raise CheckError("the list of optimizers is empty")
    return run


class Audit:
    def __init__(
        self,
        claims: Claims,
        precision: Contract | None,
        budget: float | None,
        every: int,
        *,
        raises: bool,
        strict: bool,
        project: str | PathLike[str],
    ) -> None:
        if not isinstance(every, int) or every < 1:
            raise CheckError(f"every must be a whole number, 1 or more, not {every!r}")
        _contract(precision, [])
        self._claims, self._precision, self._budget = claims, precision, Budget(budget).amount
        self._every, self._raises, self._strict = every, raises, strict
        names = [*BUILT_IN, *(rule.name for rule in claims.rules)]
        self._deviations = declared(Path(project).resolve(), names)
        self.memories = Memories()
        self._optimized: Optimized | None = None  # it needs PyTorch, which a script imports itself
        self.records: list[Record] = []
        self.watches: list[Watch] = []  # those that the `with` block starts and ends
        self._cleanup = ExitStack()

    def watch(self, optimizer: TorchOptimizer, models: Callable[[], list[Model]]) -> Watch | None:
        """None if it cannot be audited, which its record then says."""
        import torch

        has_budget, number = self._budget is not None, len(self.records)
        name = as_text(name_of(type(optimizer)))
        record = Record(name, shards.rank(), self._deviations, self._strict, has_budget)
        self.records.append(record)
        self._optimized = self._optimized or Optimized()
        with nullcontext() if self._raises else harmless(record):
            require_recent(torch)
            stepping = [x for x in (unwrapped(optimizer), optimizer) if hasattr(x, "param_groups")]
            record.subject = as_text(name_of(type(stepping[0])))
            params = [param for each in stepping for param, _, _ in parameters_of(each)]
            claims = replace(self._claims, precision=_contract(self._precision, params))
            found = models()
            return Watch(
                Watched(optimizer, claims, number),
                record,
                budget=Budget(self._budget),
                every=self._every,
                memories=self.memories,
                optimized=self._optimized,
                model=ModelWatch(found, record.notes, self._optimized) if found else None,
                refuses_at_first=self._raises,
            )
        return None

    def __enter__(self) -> Self:
        for watch in self.watches:
            watch.hooks.install()
            self._cleanup.callback(self.memories.watch_loads(watch.optimizer).remove)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._cleanup.close()
        self.conclude(self.watches, shrinks=not isinstance(error, KeyboardInterrupt))
        notes = (each for each in self.findings if isinstance(each, Note) and not each.reason)
        for line in (*(line for record in self.records for line in record.losses()), *notes):
            log.warning("%s", line)
        failure = self.finding or next((x for x in self.findings if x.severity == "failure"), None)
        if failure and error is not None:
            error.add_note(f"Before this, the audit found that {failure}")
        elif failure and self._raises:
            raise WrongStepError(failure)
        elif error is None and not failure and (doubts := self._doubts()):
            if self._raises:
                raise CheckError("\n".join(doubts))
            log.warning("%s", "\n".join(doubts))

    def conclude(self, watches: Sequence[Watch], shrinks: bool) -> None:
        for watch in watches:
            watch.end()
        for record in self.records:
            unshrunk, record.unshrunk = record.unshrunk, None
            with harmless(record):
                if (finding := record.finding) and unshrunk and shrinks:
                    record.failures[finding.id] = replace(finding, reproducer=unshrunk.shrunk())

    def _doubts(self) -> list[str]:
        lines = []
        for record in self.records:
            if record.gaps:
                lines += record.gap_lines
            elif not record.has_nothing_to_judge and (why := record.no_verdict()):
                lines += [why, *record.losses()]
        return lines

    @property
    def steps(self) -> int:
        """The calls of `step`, of all the optimizers together."""
        return sum(record.steps for record in self.records)

    @property
    def checked(self) -> int:
        """Those that were judged, and in which some parameter was to be updated."""
        return sum(record.checked for record in self.records)

    @property
    def wrong(self) -> int:
        return sum(record.wrong for record in self.records)

    @property
    def unbounded(self) -> int:
        """The updates of a cell whose error has no finite bound."""
        return sum(record.unbounded for record in self.records)

    @property
    def finding(self) -> Finding | None:
        """The first wrong step. It gets its `reproducer` at the end of the block.

        It has the `step`, `rank`, `parameter`, `quantity` and `cell`, and the values `expected`,
        `bound` and `got`. In a sharded run, the cell is that of the whole tensor.
        """
        found = filter(None, (record.finding for record in self.records))
        return min(found, key=lambda each: each.step, default=None)

    @property
    def findings(self) -> list[Finding | Note]:
        """Each optimizer's first wrong step, and its first note of each kind."""
        return [each for record in self.records for each in record.findings]

    @property
    def resolutions(self) -> dict[str, float | None]:
        """For each parameter, a relative error in all its moves that would have failed."""
        return {label: x for record in self.records for label, x in record.resolutions.items()}

    @property
    def resolution(self) -> float | None:
        """The worst of those."""
        return max(filter(None, self.resolutions.values()), default=None)

    @property
    def coverage(self) -> float:
        """The share of this rank's cells that have been judged at least once."""
        cells = sum(record.cells for record in self.records)
        return sum(x.coverage * x.cells for x in self.records) / cells if cells else 1.0

    @property
    def unseen(self) -> list[str]:
        """What the audit could not judge, and what it had to assume."""
        return [line for record in self.records for line in record.unseen]

    @property
    def lost(self) -> dict[str, float]:
        """For each parameter, the share of its due movement that rounding has thrown away."""
        return {label: x for record in self.records for label, x in record.ledger.lost.items()}

    def measurements(self) -> list[history.Measurement]:
        """The worst of the cells that needed a bound, and of a sample of others, step by step.

        A long run is thinned to at most 1,024 steps, but keeps its first wrong cell.
        """
        return sorted(each for record in self.records for each in record.history.measurements())

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """A figure of the measurements, saved if a path is given. It needs `steplaw[plot]`."""
        figure = history.plot(self.measurements(), self.finding.step if self.finding else None)
        if path is not None:
            figure.savefig(path)
        return figure

    def __str__(self) -> str:
        if len(self.records) == 1:
            return "\n".join(self.records[0].lines())
        blocks = (
            f"optimizer {number}, {record.subject}: " + "\n".join(record.lines())
            for number, record in enumerate(self.records)
        )
        return "\n\n".join(blocks) or "no PyTorch optimizer has taken a step"

    def to_json(self) -> str:
        """What `--json` writes: the format `steplaw-audit`, version 1.

        Its `optimizers` have the figures of the summary. Its `findings` have an `id`, a `severity`,
        the `optimizer`, the `step` and the parameter's `label`.
        """
        optimizers = [
            {
                **{n: getattr(x, n) for n in ("subject", "rank", "steps", "checked", "wrong")},
                **{n: getattr(x, n) for n in ("coverage", "resolution", "resolutions", "unseen")},
                "lost": x.ledger.lost,
            }
            for x in self.records
        ]
        findings = [
            {"optimizer": number, **{name: getattr(finding, name) for name in _STORED}}
            for number, record in enumerate(self.records)
            for finding in record.findings
        ]
        head = {"format": "steplaw-audit", "version": AUDIT_VERSION}
        return json.dumps({**head, "optimizers": optimizers, "findings": findings}, indent=1) + "\n"


def _contract(words: Contract | None, params: Sequence[object]) -> Precision:
    try:
        return Precision.of(words, set(filter(None, map(format_of_tensor, params))))
    except ValueError as error:
        raise CheckError(str(error)) from error
