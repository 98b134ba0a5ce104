"""Copies an optimizer's tensors before a step, to be set beside what they are after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steplaw.auditing.admission import Member, check_state, members_of, small_state_of, state_of
from steplaw.auditing.verdict import PARAM, Transition
from steplaw.numbers.arrays import Array, dtype_of
from steplaw.numbers.formats import BFLOAT16
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.oracle.rule import CheckedRule

_JOINED_CELLS = 1 << 18  # smaller parameters share an array, and so the fixed cost of a verdict


@dataclass(frozen=True, eq=False)
class Batch:
    """Parameters that the same step applies to, with their cells end to end in row-major order."""

    members: list[Member]
    transition: Transition

    def spans(self) -> Iterator[tuple[Member, slice]]:
        start = 0
        for member in self.members:
            yield member, slice(start, start := start + member.tensor.numel())


def before_step(
    optimizer: Any, rule: CheckedRule | None, precision: Precision = UNDECLARED
) -> list[Batch]:
    # A gradient scaler leaves these on a fused optimizer, whose kernel unscales or skips.
    scale, skipped = getattr(optimizer, "grad_scale", None), getattr(optimizer, "found_inf", None)
    scale, skipped = 1.0 if scale is None else float(scale), bool(skipped)
    alike: dict[tuple[Any, ...], list[Member]] = {}
    for member in members_of(optimizer, rule, precision):
        tensor, state = member.tensor, state_of(optimizer, member)
        # A code's blocks start anew in each tensor, and so do a rule's sums and its small state.
        known = member.setting.rule
        is_alone = _quantized_cells(member) or known.needs.couples_cells or known.small_state
        alone = member if is_alone else None
        key = member.setting, tensor.dtype, alone, tensor.grad is None, steps_of(optimizer, member)
        alike.setdefault((*key, *state), []).append(member)
    batches = []
    for (setting, _, alone, idle, steps, *names), similar in alike.items():
        for members in _runs(similar):
            grad = None if idle or skipped else _flat([each.tensor.grad for each in members])
            before = _cells(optimizer, members, names)
            usual = {*setting.rule.state, "step"}
            keeps_more = any(optimizer.state.get(m.tensor, {}).keys() - usual for m in members)
            transition = Transition(setting, steps, grad, scale, before, {}, keeps_more)
            if alone:
                transition = replace(
                    transition,
                    quantized_cells=_quantized_cells(alone),
                    shape=tuple(alone.tensor.shape) if setting.rule.needs.couples_cells else None,
                    small_before=small_state_of(optimizer, alone),
                )
            batches.append(Batch(members, transition))
    return batches


def _quantized_cells(member: Member) -> int:
    code, cells = member.setting.precision.code, int(member.tensor.numel())
    return cells if code and code.takes(cells) else 0


def after_step(optimizer: Any, batches: list[Batch]) -> list[Batch]:
    return [_completed(optimizer, batch) for batch in batches]


def _completed(optimizer: Any, batch: Batch) -> Batch:
    names: dict[str, None] = {}
    for member in batch.members:
        check_state(optimizer, member)
        names |= dict.fromkeys(state_of(optimizer, member))
    after = _cells(optimizer, batch.members, list(names))
    small = small_state_of(optimizer, batch.members[0])
    return Batch(batch.members, replace(batch.transition, after=after, small_after=small))


def steps_of(optimizer: Any, member: Member) -> int:
    return int(optimizer.state.get(member.tensor, {}).get("step", 0))


def _runs(members: list[Member]) -> Iterator[list[Member]]:
    run: list[Member] = []
    cells = 0
    for member in members:
        cells += member.tensor.numel()
        if run and cells > _JOINED_CELLS:
            yield run
            run, cells = [], member.tensor.numel()
        run.append(member)
    yield run


def _cells(optimizer: Any, members: list[Member], names: Sequence[str]) -> dict[str, Array]:
    """State that only some of the members have reads as NaN in the others."""
    cells = {PARAM: _flat([member.tensor for member in members])}
    states = [(member.tensor, state_of(optimizer, member)) for member in members]
    for name in names:
        cells[name] = _flat([s[name] if name in s else p.detach() * np.nan for p, s in states])
    return cells


def _flat(tensors: list[Any]) -> Array:
    """A copy on the host. `numpy()` on a user's own tensor would forbid resizing it for good."""
    import torch

    parts = [tensor.detach().to("cpu").reshape(-1) for tensor in tensors]
    cells = torch.cat(parts, out=parts[0].new_empty(0))  # with `out`, autocast has no say
    if cells.dtype == torch.bfloat16:  # which PyTorch will not hand to NumPy
        return np.asarray(cells.view(torch.int16).numpy().view(dtype_of(BFLOAT16)))
    return np.asarray(cells.numpy())
