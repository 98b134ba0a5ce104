"""Judges one whole step of an optimizer, and locates the first thing that is wrong in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steplaw.auditing.admission import Member, state_of
from steplaw.auditing.history import Extreme
from steplaw.auditing.snapshot import Batch, steps_of
from steplaw.auditing.verdict import PARAM, Transition, compare_small_state, judge
from steplaw.numbers.arrays import Array
from steplaw.oracle.judging.allowed import Answer

GRAD = "grad"
COUNTER = "step"


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """The first wrong cell of one quantity of one parameter."""

    member: Member
    transition: Transition  # of that parameter alone
    quantity: str
    cell: tuple[int, ...]
    expected: float
    bound: float
    got: float | None  # None: the optimizer has no such state
    wrong_cells: int
    words: str | None = None  # what was seen over many steps, where no single one is wrong


def inspect_step(optimizer: Any, batches: list[Batch], extreme: Extreme) -> Discrepancy | None:
    """The earliest parameter that is wrong: its cells if they are, or else its state."""
    found = (each for batch in batches for each in _inspect(optimizer, batch, extreme))
    return min(found, key=lambda d: (d.member.index, d.quantity != PARAM), default=None)


def default_in_place_of_option(optimizer: Any, found: Discrepancy) -> str | None:
    """The option of the group, if the step is right with the optimizer's default for it."""
    setting = found.transition.setting
    for name, value in setting.options.items():
        default = optimizer.defaults.get(name)
        if isinstance(default, int | float) and default != value:
            other = replace(setting, options={**setting.options, name: default})
            comparisons = judge(replace(found.transition, setting=other))
            is_wrong = any(Answer.NOT_ALLOWED in each.answers for each in comparisons)
            if found.quantity != COUNTER and not is_wrong:
                return name
    return None


def strides_of(optimizer: Any, member: Member) -> dict[str, tuple[int, ...]]:
    tensors = {PARAM: member.tensor, GRAD: member.tensor.grad, **state_of(optimizer, member)}
    return {name: tensor.stride() for name, tensor in tensors.items() if tensor is not None}


def _inspect(optimizer: Any, batch: Batch, extreme: Extreme) -> Iterator[Discrepancy]:
    transition = batch.transition
    wrong: dict[str, Array] = {}
    firsts: dict[tuple[Member, str], tuple[int, float, float, float]] = {}
    for comparison in judge(transition):
        extreme.include(comparison)
        quantity, cells, expected, got, _, bound, answers = comparison
        if (outside := np.flatnonzero(answers == Answer.NOT_ALLOWED)).size:
            wrong.setdefault(quantity, np.zeros(transition.size, bool))[cells[outside]] = True
            for member, span in batch.spans():
                for at in outside[np.searchsorted(cells[outside], span.start) :][:1]:
                    if cells[at] < span.stop:
                        first = cells[at] - span.start, expected[at], bound[at], got[at]
                        firsts.setdefault((member, quantity), first)
    spans = dict(batch.spans())
    for (member, quantity), (offset, value, allowed, seen) in firsts.items():
        present = quantity == PARAM or quantity in state_of(optimizer, member)
        yield Discrepancy(
            member,
            transition.take(spans[member]),
            quantity,
            tuple(map(int, np.unravel_index(offset, member.tensor.shape))),
            float(value),
            float(allowed),
            float(seen) if present else None,
            int(wrong[quantity][spans[member]].sum()),
        )
    for name, _, expected, got, _, bound, answers in compare_small_state(transition):
        if (outside := np.flatnonzero(answers == Answer.NOT_ALLOWED)).size:
            at, shape = outside[0], transition.small_after[name].shape
            cell = tuple(map(int, np.unravel_index(at, shape)))
            value, allowed, seen = (float(x[at]) for x in (expected, bound, got))
            yield Discrepancy(
                batch.members[0], transition, name, cell, value, allowed, seen, outside.size
            )
    if transition.setting.rule.reference.shows_step:
        due = transition.steps + (transition.grad is not None)
        for member, span in spans.items():
            if (counted := steps_of(optimizer, member)) != due:
                yield Discrepancy(member, transition.take(span), COUNTER, (), due, 0, counted, 1)
