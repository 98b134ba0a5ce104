"""Judges one step of a batch of parameters, and locates the first thing that is wrong in it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from steplaw.auditing import scales
from steplaw.auditing.admission import Member, State, Watched
from steplaw.auditing.budget import Part
from steplaw.auditing.history import Extreme
from steplaw.auditing.projection import projection_of
from steplaw.auditing.snapshot import Batch
from steplaw.auditing.transition import GRAD, Transition, bounds_of
from steplaw.auditing.verdict import compare_small_state, judge
from steplaw.bound.step import PARAM
from steplaw.errors import CheckError
from steplaw.judging.symptoms import WRONG_VALUE
from steplaw.report.describe import as_text
from steplaw.subjects.state_names import COUNTER

if TYPE_CHECKING:
    from torch.optim import Optimizer as TorchOptimizer


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """The first wrong cell of one quantity of one parameter."""

    part: Part
    transition: Transition  # of that part alone
    quantity: str
    cell: tuple[int, ...]  # in this rank's tensor
    expected: float
    bound: float
    got: float | None  # None: the optimizer has no such state
    wrong_cells: int
    words: str | None = None  # what was seen, where no one cell of one step is wrong
    position: int = 0  # of the cell, in the part
    id: str | None = None  # of the finding, if it has words
    since: int | None = None  # the step at which that began

    @classmethod
    def in_words(cls, part: Part, t: Transition, id: str, words: str) -> Discrepancy:
        return cls(part, t, PARAM, (), np.nan, np.nan, np.nan, 0, words, id=id)

    @property
    def member(self) -> Member:
        return self.part.member

    @property
    def order(self) -> tuple[int, bool]:
        """The earliest parameter comes first: its cells if they are wrong, or else its state."""
        return self.member.index, self.quantity != PARAM


class Inspection(NamedTuple):
    batch: Batch
    found: Discrepancy | None
    extreme: Extreme
    resolution: float = math.inf  # of a matrix that was judged whole


def inspected(subject: Watched, batch: Batch, may_rescale: bool = False) -> Inspection:
    """Raises `CheckError` where a third party's step is wrong only for want of its state."""
    rule = batch.parts[0].member.setting.rule
    if subject.scales:  # which may have been learnt since the batch was made
        batch = replace(batch, transition=scales.at_scales(batch.transition, rule, subject.scales))
    extreme = Extreme()
    found = min(_inspect(subject, batch, extreme), key=lambda each: each.order, default=None)
    if found and subject.is_third_party and batch.transition.grad is not None:
        _require_state(subject, batch)
        if may_rescale:
            fitted = scales.fitted(found.transition, found.position, rule, subject.scales)
            if fitted != subject.scales:
                subject.scales = fitted
                return inspected(subject, batch)
    t = batch.transition
    if found or t.grad is None or not rule.uses.products:
        return Inspection(batch, found, extreme)
    subject.projections += 1
    if (projection := projection_of(t, subject.projections)) is None:
        return Inspection(batch, None, extreme)
    if words := projection.wrong:
        found = Discrepancy.in_words(batch.parts[0], t, WRONG_VALUE.id, words)
    return Inspection(batch, found, replace(extreme, unbounded=0), projection.resolution)


def default_in_place_of_option(optimizer: TorchOptimizer, found: Discrepancy) -> str | None:
    """The option of the group, if the step is right with the optimizer's default for it."""
    setting = found.transition.setting
    for name, value in setting.options.items():
        default = optimizer.defaults.get(name)
        if isinstance(default, int | float) and default != value:
            other = replace(setting, options={**setting.options, name: default})
            t = replace(found.transition, setting=other)
            comparisons = (each for part in (compare_small_state(t), judge(t)) for each in part)
            if not any(each.wrong.any() for each in comparisons):
                return name
    return None


def strides_of(member: Member, state: State) -> dict[str, tuple[int, ...]]:
    tensors = {PARAM: member.tensor, GRAD: member.grad, **state.cells}
    return {name: x.stride() for name, x in tensors.items() if x is not None and not x.is_sparse}


@np.errstate(all="ignore")
def _require_state(subject: Watched, batch: Batch) -> None:
    t = batch.transition
    needed = bounds_of(t if t.shape is not None else t.take(slice(1))).state.keys()
    if missing := sorted(needed - {*t.before, *t.after, *t.small_before, *t.small_after}):
        subject.given_up.update(id(part.member.param) for part in batch.parts)
        keys = ", ".join(as_text(repr(key)) for key in batch.states[0].others) or "none"
        raise CheckError(
            f"cannot audit {batch.parts[0].member.label}: found no {' or '.join(missing)} in its "
            f"state, whose other keys are {keys}; give the key, or a function of the parameter, "
            f"as in state={{{missing[0]!r}: ...}}"
        )


def _inspect(subject: Watched, batch: Batch, extreme: Extreme) -> Iterator[Discrepancy]:
    transition, spans = batch.transition, [span for _, span in batch.spans()]

    def own(number: int) -> Transition:
        return transition if len(spans) == 1 else transition.take(spans[number])

    ends = np.array([span.stop for span in spans])
    firsts: dict[tuple[int, str], tuple[int, float, float, float]] = {}
    wrong_cells = Counter[tuple[int, str]]()
    for comparison in judge(transition):
        extreme.include(comparison)
        quantity, cells, expected, got, _, bound, wrong = comparison
        if (outside := np.flatnonzero(wrong)).size:
            owners = np.searchsorted(ends, cells[outside], side="right")
            numbers, starts, counts = np.unique(owners, return_index=True, return_counts=True)
            for number, at, count in zip(numbers.tolist(), outside[starts], counts, strict=True):
                position = int(cells[at]) - spans[number].start
                first = position, float(expected[at]), float(bound[at]), float(got[at])
                firsts.setdefault((number, quantity), first)
                wrong_cells[number, quantity] += int(count)
    if firsts:  # the parts are in order
        number, quantity = min(firsts, key=lambda key: (key[0], key[1] != PARAM))
        part, (position, value, allowed, seen) = batch.parts[number], firsts[number, quantity]
        is_present = quantity == PARAM or quantity in batch.states[number].cells
        yield Discrepancy(
            part,
            own(number),
            quantity,
            part.cell_at(position),
            value,
            allowed,
            seen if is_present else None,
            wrong_cells[number, quantity],
            position=position,
        )
    for name, _, expected, got, _, bound, wrong in compare_small_state(transition):
        if (outside := np.flatnonzero(wrong)).size:
            at, shape = outside[0], transition.small_after[name].shape
            cell = tuple(map(int, np.unravel_index(at, shape)))
            value, allowed, seen = (float(x[at]) for x in (expected, bound, got))
            yield Discrepancy(
                batch.parts[0], transition, name, cell, value, allowed, seen, outside.size
            )
    for number, due, counted in islice(_wrong_counts(subject, batch), 1):
        yield Discrepancy(batch.parts[number], own(number), COUNTER, (), due, 0, counted, 1)


def _wrong_counts(subject: Watched, batch: Batch) -> Iterator[tuple[int, int, int]]:
    t, rule = batch.transition, batch.transition.setting.rule
    if COUNTER not in rule.state:
        return
    due = t.steps + (t.grad is not None)
    for number, state in enumerate(batch.states):
        if state.counter is None and batch.count is None and subject.is_third_party:
            continue  # it counts elsewhere, which shows in the parameter
        counted = 0 if state.counter is None else state.counter - subject.counts.offset
        if counted != due and not (rule.count != "own" and counted == t.steps + 1):
            yield number, due, counted
