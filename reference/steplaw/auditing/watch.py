"""Follows one optimizer through its steps, and writes down what it finds."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from steplaw.auditing import history, shards
from steplaw.auditing.admission import Listed, Watched
from steplaw.auditing.between import Between, Memories
from steplaw.auditing.budget import Budget
from steplaw.auditing.findings import Finding
from steplaw.auditing.hooks import Hooks
from steplaw.auditing.inspection import (
    Discrepancy,
    default_in_place_of_option,
    inspected,
    strides_of,
)
from steplaw.auditing.models import ModelWatch, Optimized
from steplaw.auditing.record import Record
from steplaw.auditing.reproducer import Reproducer
from steplaw.auditing.snapshot import Batch, Memory, after_step, before_step, scaling_of
from steplaw.auditing.transition import BLOCK_CELLS
from steplaw.auditing.verdict import resolutions
from steplaw.auditing.wrappers import parameters_of
from steplaw.bound.step import PARAM
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array
from steplaw.report.describe import as_text
from steplaw.subjects.state_names import COUNTER

# In float32, lost updates and resolutions are taken in the first steps, and then so seldom.
FOLLOWED_EVERY = 8
RESCALED_STEPS = 3  # the first ones with a move, which may show the scale of a third party's state
MOST_GAPS_KEPT, MOST_GAPS_LOGGED = 1000, 10

log = logging.getLogger("steplaw")


@contextmanager
def harmless(record: Record) -> Iterator[None]:
    """Whatever goes wrong in the audit itself is written down, and training goes on."""
    try:
        yield
    except Exception as error:
        note_gap(record, error)


def note_gap(record: Record, error: Exception) -> None:
    why = str(error)
    if not isinstance(error, CheckError):
        why = f"the audit itself failed: {type(error).__name__}: {as_text(why)}"
    if why not in record.gaps and len(record.gaps) < MOST_GAPS_KEPT:
        record.gaps[why] = record.steps
        if len(record.gaps) <= MOST_GAPS_LOGGED:
            trace = None if isinstance(error, CheckError) else error
            log.warning("at step %d, %s", record.steps, why, exc_info=trace)


class Watch:
    def __init__(
        self,
        subject: Watched,
        record: Record,
        *,
        budget: Budget,
        every: int,
        memories: Memories,
        optimized: Optimized,
        model: ModelWatch | None,
        refuses_at_first: bool,
    ) -> None:
        """With `refuses_at_first`, what cannot be judged raises before the run has begun."""
        self._subject, self._record, self._budget, self._every = subject, record, budget, every
        self._optimized, self._model, self._refuses_at_first = optimized, model, refuses_at_first
        self.optimizer = subject.optimizer
        self.hooks = Hooks(subject.optimizer, self._start, self._capture, self._finish)
        self._between = Between(subject.optimizer, record.notes, memories, budget.amount is None)
        self._memory, self._listed, self._is_skipped = Memory(), list[Listed](), False
        self._batches: list[Batch] | None = None
        self._steps_with_moves = self._passed_steps = self._parameters = 0
        self._look_around()
        if refuses_at_first:
            subject.members(refuse=_raise)

    def end(self) -> None:
        self.hooks.remove()
        self._batches, self._memory, self._listed = None, Memory(), []
        with harmless(self._record):
            if not self._record.failures and (biased := self._record.ledger.bias()):
                self._report(biased)

    @property
    def _is_due(self) -> bool:
        return (self._record.steps - 1) % self._every == 0

    def _start(self) -> None:
        self._batches = None
        self._record.steps += 1

    def _look_around(self) -> None:
        subject, record = self._subject, self._record
        params = [param for param, _, _ in parameters_of(subject.outer)]
        if self._model:
            self._model.look(params)
            subject.names = self._model.names
        if len(params) != self._parameters or record.steps == 1:
            self._optimized.add(params)
            self._parameters, record.is_sharded = len(params), subject.is_sharded
            record.cells = subject.cells()
        self._listed = subject.listed()

    def _capture(self) -> None:
        """A closure that is called again brings other gradients, and so another capture."""
        subject, record, refusals = self._subject, self._record, list[CheckError]()
        self._batches = []
        with harmless(record):
            self._is_skipped = scaling_of(subject.optimizer)[1]
            self._look_around()
            self._between.before_step(record.steps, self._listed, self._is_skipped)
            if self._model:
                self._model.compare(record.steps, self._listed, self._between)
        with harmless(record):
            if self._is_due:
                self._batches = before_step(subject, self._budget, self._memory, refusals.append)
        if refusals and self._refuses_at_first and record.steps == 1 and record.rank is None:
            raise refusals[0]
        for refusal in refusals:
            note_gap(record, refusal)
        with harmless(record):
            if subject.is_third_party and not self._is_skipped:
                counts_all = any(rule.count != "own" for rule in subject.rules.values())
                subject.counts.prepare(subject.optimizer, counts_all)

    def _finish(self) -> None:
        record, batches, self._batches = self._record, self._batches, None
        if batches is None:
            note_gap(record, CheckError("cannot audit an optimizer that does not call its closure"))
            return
        with harmless(record):
            if batches:
                self._judge(batches)
            record.remarks = self._subject.notes() if self._is_due else record.remarks
        with harmless(record):
            self._between.after_step(record.steps, self._listed, self._is_skipped)
        self._subject.counts.commit()
        if self._every > 1:
            self._memory = Memory()

    def _judge(self, batches: list[Batch]) -> None:
        subject, record, extreme, samples = self._subject, self._record, history.Extreme(), []
        may_rescale = self._steps_with_moves < RESCALED_STEPS
        moved = [each for each in batches if each.transition.grad is not None]
        wrong: list[Discrepancy] = []
        for each in batches:
            with harmless(record):
                self._note_non_finite(each)
                batch, found, worst, whole = inspected(
                    subject, after_step(subject, each), may_rescale
                )
                if found and not self._passed_steps:
                    self._require_no_guess(found)
                if batch.transition.grad is not None:
                    strayed = self._follow(batch, whole)
                    found = found or strayed
                    samples.append(history.sample_of(batch.transition))
                wrong += filter(None, [found])
                extreme = extreme.merged(worst)
                self._cover(batch)
        record.history.add(record.steps, extreme, samples)
        record.checked += bool(samples or wrong)
        record.wrong += bool(wrong)
        record.unbounded += extreme.unbounded
        if samples and any(finest < 1 for _, finest in record.finest.values()):
            self._steps_with_moves += 1
            self._passed_steps += not wrong and len(samples) == len(moved)
        if wrong and not record.finding:
            self._report(min(wrong, key=lambda each: each.order))

    def _note_non_finite(self, batch: Batch) -> None:
        """In the cells that are judged, which are more than those seen between steps."""
        t = batch.transition
        for id, cells in {
            "non-finite-gradient": t.grad,
            "non-finite-weight": t.before[PARAM],
        }.items():
            if cells is not None and not _is_finite(cells):
                for part, span in batch.spans():
                    if not _is_finite(cells[span]):
                        self._record.notes.add(id, part.member.label, self._record.steps)

    def _cover(self, batch: Batch) -> None:
        record, t = self._record, batch.transition
        record.kinds.add((t.setting.rule.arguments[0], t.contract.fmt.name))
        for part in batch.parts:
            cells, index = part.size if part.cells is None else part.coverage, part.member.index
            record.covered[index] = max(record.covered.get(index, 0), cells)

    def _require_no_guess(self, found: Discrepancy) -> None:
        """Blame needs evidence, and a guess is none."""
        if found.transition.grad is None:
            return
        rule, mapped = found.member.setting.rule.name, self._subject.claims.state
        if guesses := self._subject.guesses():
            raise CheckError(
                f"no verdict: the step is not that of {rule}, if {', and if '.join(guesses)}"
            )
        if found.quantity in mapped and found.quantity != COUNTER:
            self._subject.given_up.update(id(each.param) for each in self._listed)
            raise CheckError(
                f"no verdict: {found.member.label} moves as {rule} says, but what state=... gives "
                f"for {found.quantity} does not hold it"
            )

    def _follow(self, batch: Batch, resolution_of_whole: float) -> Discrepancy | None:
        record, t = self._record, batch.transition
        members = [part.member for part in batch.parts]
        is_due = record.checked < FOLLOWED_EVERY or record.checked % FOLLOWED_EVERY == 0
        if is_due or t.shape is not None or any(x.index not in record.finest for x in members):
            spans = [span for _, span in batch.spans()]
            for member, found in zip(members, resolutions(t, spans), strict=True):
                _, earlier = record.finest.get(member.index, ("", np.inf))
                record.finest[member.index] = member.label, min(earlier, found, resolution_of_whole)
        if is_due or t.contract.fmt.is_half or self._subject.claims.precision:
            return next(iter(record.ledger.add(record.steps, batch)), None)
        return None

    def _report(self, found: Discrepancy) -> None:
        record = self._record
        finding = record.excused(self._finding(found))
        record.failures.setdefault(finding.id, finding)
        if finding.severity == "failure":
            log.warning("%s", finding)
            record.unshrunk = None if found.words else Reproducer.of(self._subject, found)

    def _finding(self, found: Discrepancy) -> Finding:
        member, subject = found.member, self._subject
        has_cell = found.cell and found.quantity in (PARAM, *member.setting.rule.cell_state)
        finding = Finding(
            rule=member.setting.rule.name,
            step=found.since or self._record.steps,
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
            words=found.words,
            rank=self._record.rank,
            is_partial=found.part.size < member.param.numel(),
            id_of_words=found.id,
        )
        if found.words or found.quantity == COUNTER:
            return finding
        return replace(finding, default_used=default_in_place_of_option(subject.optimizer, found))


def _is_finite(cells: Array) -> bool:
    starts = range(0, cells.size, BLOCK_CELLS)
    return all(np.isfinite(cells[start : start + BLOCK_CELLS]).all() for start in starts)


def _raise(error: CheckError) -> None:
    raise error
