"""Copies an optimizer's tensors before a step, to be set beside what they are after it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from steplaw.auditing import shards
from steplaw.auditing.admission import Member, State, Watched
from steplaw.auditing.budget import Budget, Part
from steplaw.auditing.counts import shared_counters
from steplaw.auditing.sparse import summed
from steplaw.auditing.tensors import LiveCells, copy_cells, dtype_of_tensor
from steplaw.auditing.transition import BLOCK_CELLS, GRAD, Transition
from steplaw.bound.step import PARAM
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array, Dtype
from steplaw.subjects.state_names import COUNTER

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer

_LARGE_CELLS = BLOCK_CELLS // 4  # a smaller parameter is copied after the step too, beside others
_MOST_PARTS = 128  # in a batch, whose followed cells are all bounded at once


@dataclass(frozen=True, eq=False)
class Batch:
    """Parts of parameters that the same step applies to, with their cells end to end."""

    parts: list[Part]
    transition: Transition
    count: int | None  # in the state, before the step
    shared_counters: dict[str, int]
    states: Sequence[State] = ()  # after the step

    def spans(self) -> Iterator[tuple[Part, slice]]:
        start = 0
        for part in self.parts:
            yield part, slice(start, start := start + part.size)


class Memory:
    """Hands out the arrays of the step before: fresh pages cost more than the copy into them."""

    def __init__(self) -> None:
        self._used: list[Array] = []
        self._free: dict[object, list[Array]] = defaultdict(list)

    def start_step(self) -> None:
        self._free.clear()
        while self._used:
            array = self._used.pop()
            self._free[array.size, array.dtype].append(array)

    def array(self, size: int, dtype: Dtype) -> Array:
        if not self._free[size, dtype]:
            self._free.clear()  # so that there are never two copies
        self._used.append((self._free[size, dtype] or [np.empty(size, dtype)]).pop())
        return self._used[-1]


def scaling_of(optimizer: TorchOptimizer) -> tuple[float, bool]:
    """A gradient scaler leaves these on a fused optimizer, whose kernel unscales or skips."""
    scale, skipped = (shards.local(vars(optimizer).get(n)) for n in ("grad_scale", "found_inf"))
    return 1.0 if scale is None else float(scale), bool(skipped)


def before_step(
    subject: Watched, budget: Budget, memory: Memory, refuse: Callable[[CheckError], None]
) -> list[Batch]:
    scale, skipped = scaling_of(subject.optimizer)
    alike: dict[object, list[tuple[Part, State]]] = defaultdict(list)
    for part in budget.parts(subject.members(refuse), skipped, refuse):
        member = part.member
        try:
            state = subject.state(member)
        except CheckError as error:
            refuse(error)
            continue
        tensors = {PARAM: member.tensor, "": member.grad, **state.cells}
        formats = tuple((name, getattr(x, "dtype", None)) for name, x in tensors.items())
        alone = member if _is_alone(part) else None
        seen = subject.counts.seen[id(member.param)]
        alike[member.setting, formats, alone, _is_large(part), state.counter, seen].append(
            (part, state)
        )
    memory.start_step()
    runs = (run for similar in alike.values() for run in _runs(similar))
    return [_batch(subject, run, scale, skipped, memory) for run in runs]


def after_step(subject: Watched, batch: Batch) -> Batch:
    """It may read the tensors themselves, so it is good only until they next change."""
    parts, t = batch.parts, batch.transition
    states = [subject.state(part.member) for part in parts]
    tensors = _by_name(parts, states)
    if _is_large(parts[0]):
        after: dict[str, Any] = {name: LiveCells(_alike(parts, x)) for name, x in tensors.items()}
        t = replace(t, seams=tuple(span.start for _, span in batch.spans())[1:])
    else:
        after = {name: _joined(parts, each, np.empty) for name, each in tensors.items()}
    is_half = t.before[PARAM].itemsize == 2  # then a third party may keep a wider copy anywhere
    keeps_more = any(state.others for state in states) or (subject.is_third_party and is_half)
    if t.quantized_cells and subject.keeps_unquantized(parts[0].member.param):
        setting = replace(t.setting, precision=replace(t.setting.precision, state=None))
        t = replace(t, setting=setting, quantized_cells=0)
    t = replace(t, after=after, small_after=states[0].small, keeps_more=keeps_more)
    batch = replace(batch, transition=t, states=states)
    return _counted(subject, batch) if subject.is_third_party else batch


def _counted(subject: Watched, batch: Batch) -> Batch:
    """Where a third party counts shows only once it has taken the step."""
    t, counts, member = batch.transition, subject.counts, batch.parts[0].member
    is_first = t.grad is not None and len(t.before) == 1 and not counts.seen
    if batch.count is not None or batch.states[0].counter is not None:
        steps: int | None = counts.of_own_counter(batch.count, batch.states[0].counter, is_first)
    else:
        now = shared_counters(subject.optimizer, member.group, subject.claims.state.get(COUNTER))
        steps = counts.of_shared_counter(batch.shared_counters, now, is_first)
    if steps is not None:
        return replace(batch, transition=replace(t, steps=steps))
    if not t.steps and t.grad is not None and COUNTER in t.setting.rule.state:
        counts.is_guessed |= any(cells.any() for name, cells in t.before.items() if name != PARAM)
    return batch


def _is_alone(part: Part) -> bool:
    """A code's blocks start anew in each tensor, and so do a rule's sums and its small state."""
    member, rule = part.member, part.member.setting.rule
    return bool(member.quantized_cells or _is_whole(member) or rule.small_state)


def _is_large(part: Part) -> bool:
    return part.cells is None and part.size >= _LARGE_CELLS and not _is_whole(part.member)


def _is_whole(member: Member) -> bool:
    """Whether its cells are read all at once."""
    is_sparse = member.grad is not None and member.grad.is_sparse
    return is_sparse or member.setting.rule.uses.couples_cells


def _runs(entries: list[tuple[Part, State]]) -> Iterator[list[tuple[Part, State]]]:
    run: list[tuple[Part, State]] = []
    cells = 0
    for part, state in entries:
        cells += part.size
        if len(run) == _MOST_PARTS or (run and cells > BLOCK_CELLS and not _is_large(part)):
            yield run
            run, cells = [], part.size
        run.append((part, state))
    yield run


def _batch(
    subject: Watched, run: list[tuple[Part, State]], scale: float, skipped: bool, memory: Memory
) -> Batch:
    parts, states = [part for part, _ in run], [state for _, state in run]
    first: Member = parts[0].member
    before = {n: _joined(parts, x, memory.array) for n, x in _by_name(parts, states).items()}
    grad = None
    if first.grad is not None and not skipped:  # a step may overwrite it
        grad = _joined(parts, [part.member.grad for part in parts], memory.array)
    count, shared = states[0].counter, {}
    if subject.is_third_party and count is None:
        shared = shared_counters(subject.optimizer, first.group, subject.claims.state.get(COUNTER))
    transition = Transition(
        first.setting,
        subject.counts.seen[id(first.param)] if count is None else count,  # see `_counted`
        grad,
        scale,
        before,
        {},
        quantized_cells=first.quantized_cells,
        shape=tuple(first.tensor.shape) if first.setting.rule.uses.couples_cells else None,
        small_before=states[0].small,
    )
    if grad is not None and first.grad.is_sparse:
        transition = replace(transition, slack=_slack_of_sparse(parts[0], states[0], transition))
    return Batch(parts, transition, count, shared)


def _slack_of_sparse(part: Part, state: State, t: Transition) -> dict[str, Array]:
    """Each entry of a cell may be scaled, and added to the others or to the parameter, alone."""
    growth = np.vectorize(t.contract.ar.growth, otypes=[float])
    tensors = {GRAD: part.member.grad, **state.cells}
    sums = {name: summed(x, part.cells) for name, x in tensors.items() if x.is_sparse}
    entries = np.sum([each.entries for each in sums.values()], axis=0)
    share = growth(np.arange(2 * entries.max() + 1))[2 * entries]
    slack = {name: share * each.sizes for name, each in sums.items()}
    return {**slack, PARAM: share * abs(t.before[PARAM].astype(np.float64))}


def _by_name(parts: list[Part], states: list[State]) -> dict[str, list[TorchTensor]]:
    """A step may assign to `param.data`, so the parameter is read anew."""
    tensors = {PARAM: [shards.local(part.member.param) for part in parts]}
    for name in dict.fromkeys(name for state in states for name in state.cells):
        tensors[name] = [state.cells.get(name) for state in states]
    return tensors


def _alike(parts: list[Part], tensors: list[TorchTensor]) -> list[TorchTensor]:
    """State that only some of the parts have reads as NaN in the others."""
    some = next(tensor for tensor in tensors if tensor is not None)
    if any(tensor is not None and tensor.dtype != some.dtype for tensor in tensors):
        raise CheckError(f"cannot audit {parts[0].member.label}: like parameters got unlike state")
    return [
        some.new_full((), np.nan).expand(part.member.size) if tensor is None else tensor
        for part, tensor in zip(parts, tensors, strict=True)
    ]


def _joined(parts: list[Part], tensors: list[TorchTensor], allocate: Callable[..., Array]) -> Array:
    tensors = _alike(parts, tensors)
    cells = allocate(sum(part.size for part in parts), dtype_of_tensor(tensors[0]))
    copy_cells(tensors, [part.index for part in parts], cells)
    return cells
