"""The context manager, and the hooks by which it sees each step."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Protocol, Self

from steplaw.auditing import history, shards
from steplaw.auditing.admission import Claims, Watched, precision_of
from steplaw.auditing.budget import Budget
from steplaw.auditing.findings import Finding, WrongStepError
from steplaw.auditing.hooks import Hooks
from steplaw.auditing.inspection import (
    Discrepancy,
    default_in_place_of_option,
    inspected,
    strides_of,
)
from steplaw.auditing.ledger import LARGE_LOSS, Ledger
from steplaw.auditing.reproducer import Reproducer
from steplaw.auditing.snapshot import Batch, Memory, after_step, before_step, scaling_of
from steplaw.auditing.verdict import resolution
from steplaw.bound.step import PARAM
from steplaw.errors import CheckError
from steplaw.judging.evidence import rounded_up
from steplaw.numbers.precision import Contract
from steplaw.report.describe import as_text
from steplaw.report.report import resolution_in_words
from steplaw.rules.lookup import rule_named
from steplaw.rules.rule import Rule
from steplaw.subjects.state_names import COUNTER

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer

FOLLOWED_EVERY = 8  # without a contract, lost updates are counted at first, and then so seldom
RESCALED_STEPS = 3  # the first ones with a move, which may show the scale of a third party's state
MOST_LOSSES_SHOWN = 5
MOST_GAPS_KEPT = 10

_log = logging.getLogger("steplaw")


class HasParamGroups(Protocol):
    """A PyTorch optimizer, or a wrapper around one."""

    @property
    def param_groups(self) -> object: ...


def audit(
    optimizer: HasParamGroups,
    *,
    rule: str | Rule | None = None,
    choices: Mapping[str, str] | None = None,
    precision: Contract | None = None,
    state: Mapping[str, str | Callable[[TorchTensor], TorchTensor]] | None = None,
    options: Mapping[str, object] | None = None,
    budget: float | None = None,
    every: int = 1,
    raises: bool = True,
) -> Audit:
    """Checks the first step inside the `with` block, and then one in `every`.

    Without a `rule`, the optimizer's class must be one of `torch.optim`, and names the rule. With
    one, `state` and `options` say where the optimizer keeps what has none of the usual names.
    `budget` is the number of cells to judge at each step, or their share; without it, all are.
    Training goes on after a wrong step. The end of the block raises `WrongStepError` for the
    first one, unless `raises` is off. What cannot be checked raises `CheckError`, a `ValueError`.
    If the block raises an exception of its own, a finding is attached to that as a note.
    """
    for name, words in {"choices": choices, "state": state, "options": options}.items():
        if not isinstance(words, Mapping | None):
            raise CheckError(f"{name} must be a dictionary, not {words!r}")
        if words and not rule:
            raise CheckError(f"{name}=... speaks of a rule, so give rule=... too")
    known = rule_named(rule, choices) if rule else None
    claims = Claims(
        known, precision_of(optimizer, precision), {**(state or {})}, {**(options or {})}
    )
    return Audit(optimizer, every, raises, claims, budget)


class Audit:
    def __init__(
        self,
        optimizer: TorchOptimizer,
        every: int,
        raises: bool,
        claims: Claims | None = None,
        budget: float | None = None,
    ) -> None:
        if not isinstance(every, int) or every < 1:
            raise CheckError(f"every must be a whole number, 1 or more, not {every!r}")
        self._budget, self._subject = Budget(budget), Watched(optimizer, claims or Claims())
        self._subject.members(refuse=_raise)
        self.steps = 0  # calls of `optimizer.step`
        self.checked = 0  # those judged, in which some parameter was to be updated
        self.wrong = 0
        self.unbounded = 0  # updates of a cell whose error has no finite bound
        self.resolution: float | None = None  # as in a check's report, from the first moves
        self.finding: Finding | None = None  # the first; it gets its reproducer at the exit
        self._every, self._raises, self._rank = every, raises, shards.rank()
        self._hooks = Hooks(self._subject.optimizer, self._start, self._capture, self._finish)
        self._history, self._ledger, self._memory = history.History(), Ledger(), Memory()
        self._batches: list[Batch] | None = None
        self._unshrunk: Reproducer | None = None
        self._steps_with_moves = self._passed_steps = 0
        self._covered: dict[int, int] = {}  # cells, by the parameter's index
        self._gaps: dict[str, int] = {}  # why something was not judged, and the first such step

    def __enter__(self) -> Self:
        self._hooks.install()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._hooks.remove()
        unshrunk, self._unshrunk = self._unshrunk, None
        self._batches, self._memory = None, Memory()
        with self._harmless():
            if self.finding and unshrunk and not isinstance(error, KeyboardInterrupt):
                self.finding = replace(self.finding, reproducer=unshrunk.shrunk())
            if not self.finding and (biased := self._ledger.bias()):
                self.finding = self._finding(biased)
        for line in self._losses():
            _log.warning("%s", line)
        if error is not None:
            if self.finding:
                error.add_note(f"Before this, the audit found that {self.finding}")
        elif self.finding:
            if self._raises:
                raise WrongStepError(self.finding)
        elif self._gaps and (self._raises or not self.checked):
            raise CheckError("\n".join(self._gap_lines()))
        elif self.steps and not self.checked and self._subject.is_sharded:
            _log.warning("rank %s had no cell with a gradient, and so judged nothing", self._rank)
        elif why := self._no_verdict():
            raise CheckError(why)

    def __str__(self) -> str:
        summary = f"{self.checked} of {self.steps} steps checked, {self.wrong} wrong"
        if self._rank is not None:
            summary = f"rank {self._rank}: {summary}"
        if self._budget.amount is not None or self.coverage < 1:
            summary += f"; coverage {int(1000 * self.coverage) / 10:g}% of the cells"
        if self.unbounded:
            summary += f"; {self.unbounded} updates of a cell had no finite bound"
        if self.resolution is not None:
            summary += f"; {resolution_in_words(self.resolution)}"
        found = [str(self.finding)] if self.finding else []
        return "\n".join([summary, *self._losses(), *found, *self.unseen])

    @property
    def coverage(self) -> float:
        """The share of this rank's cells that have been judged at least once."""
        cells = self._subject.cells()
        return min(sum(self._covered.values()) / cells, 1.0) if cells else 1.0

    @property
    def unseen(self) -> list[str]:
        """What the audit could not judge, and what it had to assume."""
        return [*self._gap_lines(), *(f"the audit {note}" for note in self._subject.notes())]

    @property
    def lost(self) -> dict[str, float]:
        """For each parameter, the share of its due movement that rounding has thrown away."""
        return self._ledger.lost

    def _losses(self) -> list[str]:
        """A wrong step loses movement too, but not by rounding."""
        large = [(share, label) for label, share in self.lost.items() if share >= LARGE_LOSS]
        if self.finding or not large:
            return []
        worst = sorted(large, key=lambda each: -each[0])[:MOST_LOSSES_SHOWN]
        lines = [
            f"rounding has lost {share:.0%} of the updates of {label}" for share, label in worst
        ]
        if more := len(large) - len(worst):
            lines.append(f"and at least {LARGE_LOSS:.0%} in {more} more parameters")
        return [*lines, "master weights, Kahan summation or stochastic rounding would keep them"]

    def measurements(self) -> list[history.Measurement]:
        """The worst of the cells that needed a bound, and of a sample of others, step by step.

        A long run is thinned to at most 1,024 steps, but keeps its first wrong cell.
        """
        return self._history.measurements()

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """A figure of the measurements, saved if a path is given. It needs `steplaw[plot]`."""
        figure = history.plot(self.measurements(), self.finding.step if self.finding else None)
        if path is not None:
            figure.savefig(path)
        return figure

    def _gap_lines(self) -> list[str]:
        return [f"{why} (first at step {step})" for why, step in self._gaps.items()]

    def _no_verdict(self) -> str | None:
        if not self.checked:
            return f"no step was checked: optimizer.step was called {self.steps} times" + (
                ", and no audited call had a gradient to apply" if self.steps else ""
            )
        if self.resolution is None:
            return (
                f"no verdict: in {self.checked} checked steps, no parameter had to move by more "
                "than its error bound, so an optimizer that does nothing would have passed too; "
                "audit steps with a larger rate, or parameters in a wider format"
                + "".join(f"\n{line}" for line in self._losses())
            )
        return None

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """Whatever goes wrong in the audit itself waits for the end of the block."""
        try:
            yield
        except Exception as error:
            self._note_gap(error)

    def _note_gap(self, error: Exception) -> None:
        why = str(error)
        if not isinstance(error, CheckError):
            why = f"the audit itself failed: {type(error).__name__}: {as_text(why)}"
        if why not in self._gaps and len(self._gaps) < MOST_GAPS_KEPT:
            self._gaps[why] = self.steps
            trace = None if isinstance(error, CheckError) else error
            _log.warning("at step %d, %s", self.steps, why, exc_info=trace)

    @property
    def _is_due(self) -> bool:
        return (self.steps - 1) % self._every == 0

    def _start(self) -> bool:
        """Whether this step is to be watched. A third party may leave the counting to us."""
        self._batches = None
        self.steps += 1
        return self._is_due or self._subject.is_third_party

    def _capture(self) -> None:
        """A closure that is called again brings other gradients, and so another capture."""
        subject, refusals = self._subject, list[CheckError]()
        self._batches = []
        with self._harmless():
            if self._is_due:
                self._batches = before_step(subject, self._budget, self._memory, refusals.append)
        if refusals and self.steps == 1 and self._rank is None:  # the run has not begun
            raise refusals[0]
        for refusal in refusals:
            self._note_gap(refusal)
        with self._harmless():
            rule = subject.claims.rule
            if rule and subject.is_third_party and not scaling_of(subject.optimizer)[1]:
                subject.counts.prepare(subject.optimizer, rule.count != "own")

    def _finish(self) -> None:
        batches, self._batches = self._batches, None
        if self._is_due and batches is None:
            self._note_gap(CheckError("cannot audit an optimizer that does not call its closure"))
        elif self._is_due and batches:
            with self._harmless():
                self._judge(batches)
        self._subject.counts.commit()
        if self._every > 1:
            self._memory = Memory()

    def _judge(self, batches: list[Batch]) -> None:
        subject, extreme, samples = self._subject, history.Extreme(), []
        may_rescale = self._steps_with_moves < RESCALED_STEPS
        moved = [each for each in batches if each.transition.grad is not None]
        first: Discrepancy | None = None
        for each in batches:
            with self._harmless():
                batch, found, worst = inspected(subject, after_step(subject, each), may_rescale)
                if found and not self._passed_steps:
                    self._require_no_guess(found)
                if batch.transition.grad is not None:
                    strayed = self._follow(batch)
                    found = found or strayed
                    samples.append(history.sample_of(batch.transition))
                    self.resolution = self.resolution or rounded_up(resolution(batch.transition))
                if found and (first is None or found.order < first.order):
                    first = found
                extreme = extreme.merged(worst)
                for part in batch.parts:
                    cells = part.size if part.cells is None else part.coverage
                    index = part.member.index
                    self._covered[index] = max(self._covered.get(index, 0), cells)
        self._history.add(self.steps, extreme, samples)
        self.checked += bool(samples or first)
        self.wrong += first is not None
        self.unbounded += extreme.unbounded
        if samples and self.resolution is not None:
            self._steps_with_moves += 1
            self._passed_steps += first is None and len(samples) == len(moved)
        if first and not self.finding:
            self.finding = self._finding(first)
            _log.warning("%s", self.finding)
            self._unshrunk = Reproducer.of(subject, first)

    def _require_no_guess(self, found: Discrepancy) -> None:
        """Blame needs evidence, and a guess is none."""
        if (guesses := self._subject.guesses()) and found.transition.grad is not None:
            raise CheckError(
                f"no verdict: the step is not that of {found.member.setting.rule.name}, "
                f"if {', and if '.join(guesses)}"
            )

    def _follow(self, batch: Batch) -> Discrepancy | None:
        is_due = self.checked < FOLLOWED_EVERY or self.checked % FOLLOWED_EVERY == 0
        if is_due or self._subject.claims.precision:
            return next(iter(self._ledger.add(self.steps, batch)), None)
        return None

    def _finding(self, found: Discrepancy) -> Finding:
        member, subject = found.member, self._subject
        has_cell = found.cell and found.quantity in (PARAM, *member.setting.rule.cell_state)
        has_cause = not found.words and found.quantity != COUNTER
        return Finding(
            rule=member.setting.rule.name,
            step=self.steps,
            parameter=member.index,
            label=member.label,
            quantity=found.quantity,
            cell=shards.global_cell(member.param, found.cell) if has_cell else found.cell,
            expected=found.expected,
            bound=found.bound,
            got=found.got,
            wrong_cells=found.wrong_cells,
            cells=found.part.size,
            idle=found.transition.grad is None,
            strides=strides_of(member, subject.state(member)),
            default_used=default_in_place_of_option(subject.optimizer, found)
            if has_cause
            else None,
            words=found.words,
            rank=self._rank,
            is_partial=found.part.size < member.param.numel(),
        )


def _raise(error: CheckError) -> None:
    raise error
