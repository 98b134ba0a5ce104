"""One step of one parameter on a fresh optimizer, cut down while it still goes wrong."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steplaw.auditing.history import Extreme
from steplaw.auditing.inspection import COUNTER, GRAD, Discrepancy, inspect_step, strides_of
from steplaw.auditing.snapshot import after_step, before_step
from steplaw.auditing.verdict import PARAM
from steplaw.numbers.arrays import Array
from steplaw.oracle.diagnosis.shrink import smallest, windows
from steplaw.oracle.rule import CheckedRule


@dataclass(frozen=True, eq=False)
class Reproducer:
    optimizer_class: type[Any]
    options: Mapping[str, Any]
    values: Mapping[str, Array]  # "param", "grad" and state, before the step
    strides: Mapping[str, tuple[int, ...]]
    dtype: Any
    device: Any
    counter: Any  # the optimizer's count of steps, as it keeps it, or None
    scaler: Mapping[str, Any]  # what a gradient scaler had left on the optimizer
    assertion: str = ""  # what failed when this very case was run
    rule: CheckedRule | None = None  # if the audit was given one
    small_state: Mapping[str, Any] = field(default_factory=dict)  # as tensors

    @classmethod
    def of(
        cls, optimizer: Any, found: Discrepancy, rule: CheckedRule | None = None
    ) -> "Reproducer":
        """The whole parameter's step. Call it before anything else changes the optimizer."""
        import torch

        member, transition = found.member, found.transition
        tensor, strides = member.tensor, strides_of(optimizer, member)
        values = dict(transition.before)
        if transition.grad is not None:
            values[GRAD] = transition.grad
        elif tensor.grad is not None:  # a skipped step, which does not read it
            values[GRAD] = np.zeros_like(values[PARAM])
        counter = None
        has_state = len(transition.before) > 1 or transition.small_before
        if transition.setting.rule.reference.shows_step and has_state:
            kept = optimizer.state[tensor].get(COUNTER)
            counter = (
                torch.full_like(kept, transition.steps)
                if torch.is_tensor(kept)
                else transition.steps
            )
        scaler = {name: getattr(optimizer, name, None) for name in ("grad_scale", "found_inf")}
        return cls(
            type(optimizer),
            {name: _own(member.group[name]) for name in optimizer.defaults},
            {name: cells.reshape(tensor.shape).copy() for name, cells in values.items()},
            {name: strides.get(name, strides[PARAM]) for name in values},
            tensor.dtype,
            tensor.device,
            counter,
            {name: _own(value) for name, value in scaler.items() if value is not None},
            rule=rule,
            small_state={
                name: torch.tensor(each).to(torch.as_tensor(optimizer.state[tensor].get(name, 0.0)))
                for name, each in transition.small_before.items()
            },
        )

    @property
    def cells(self) -> int:
        return self.values[PARAM].size

    def build(self) -> Any:
        """A fresh optimizer, whose next `step()` is the wrong one."""
        import torch

        def laid_out(name: str) -> Any:
            values, strides = self.values[name], self.strides[name]
            tensor = torch.empty_strided(
                values.shape, strides, dtype=self.dtype, device=self.device
            )
            return tensor.copy_(torch.from_numpy(values.astype(np.float64)))

        tensors = {name: laid_out(name) for name in self.values}
        param = tensors.pop(PARAM)
        param.grad = tensors.pop(GRAD, None)
        keywords, others = self._split_options()
        optimizer = self.optimizer_class([param], **keywords)
        optimizer.param_groups[0].update(others)
        if self.counter is not None:
            tensors[COUNTER] = _own(self.counter)
        tensors |= {name: _own(each) for name, each in self.small_state.items()}
        optimizer.state[param].update(tensors)
        vars(optimizer).update(self.scaler)
        return optimizer

    def script(self) -> str:
        """A program that needs no steplaw, and ends in an assertion that fails."""
        cls = self.optimizer_class
        keywords, others = self._split_options()
        place = f"dtype={self.dtype}, device={str(self.device)!r}"
        lines = ["from math import inf, nan", "import torch", "from torch import tensor"]
        lines.append(f"from {cls.__module__} import {cls.__name__}")
        for name, values in self.values.items():
            lines.append(
                f"{name} = torch.empty_strided({values.shape}, {self.strides[name]}, {place})"
            )
            lines.append(f"{name}.copy_(tensor({values.astype(np.float64).tolist()}, {place}))")
        if GRAD in self.values:
            lines.append("param.grad = grad")
        lines.append(f"optimizer = {cls.__name__}([param], {_listed(keywords)})")
        if others:
            lines.append(f"optimizer.param_groups[0].update({_listed(others)})")
        state = [f"{name}={name}" for name in self.values if name not in (PARAM, GRAD)]
        state += [f"{name}={_literal(each)}" for name, each in self.small_state.items()]
        if self.counter is not None:
            state.append(f"{COUNTER}={_literal(self.counter)}")
        if state:
            lines.append(f"optimizer.state[param].update({', '.join(state)})")
        lines += [f"optimizer.{name} = {_literal(value)}" for name, value in self.scaler.items()]
        return "\n".join([*lines, "optimizer.step()", self.assertion])

    def shrunk(self) -> "Reproducer | None":
        """The smallest window found that still goes wrong. None if the whole does not."""

        def attempt(case: Reproducer) -> tuple[Reproducer, Discrepancy] | None:
            found = case._run()
            return (case, found) if found else None

        if (whole := attempt(self)) is None:
            return None
        case, found = smallest(whole, [lambda each: each[0]._windows(each[1].cell)], attempt)
        return replace(case, assertion=_assertion(found))

    def _run(self) -> Discrepancy | None:
        import torch

        # A subclass may draw random numbers, need other arguments, or refuse a small tensor.
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            try:
                optimizer = self.build()
                batches = before_step(optimizer, self.rule)
                optimizer.step()
            except Exception:
                return None
        return inspect_step(optimizer, after_step(optimizer, batches), Extreme())

    def _windows(self, cell: tuple[int, ...]) -> Iterator["Reproducer"]:
        shape = self.values[PARAM].shape
        is_factored = any(each.ndim for each in self.small_state.values())
        for window in windows(shape, cell) if not is_factored else ():
            values = {name: each[window].copy() for name, each in self.values.items()}
            smaller = values[PARAM].shape
            strides = {n: _rescaled(s, shape, smaller) for n, s in self.strides.items()}
            yield replace(self, values=values, strides=strides)

    def _split_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that the constructor names, and those that go straight into the group."""
        named = inspect.signature(self.optimizer_class).parameters
        options = {name: _own(value) for name, value in self.options.items()}
        others = {name: options.pop(name) for name in list(options) if name not in named}
        return options, others


def _rescaled(
    strides: Sequence[int], shape: Sequence[int], smaller: Sequence[int]
) -> tuple[int, ...]:
    """Strides for a smaller shape, with the axes in the same order and gaps where they were."""
    rescaled, old_span, new_span = list(strides), 1, 1
    for axis in sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis])):
        if shape[axis] > 1:
            new_span *= max(1, math.ceil(strides[axis] / old_span))
            old_span = max(1, strides[axis] * shape[axis])
        rescaled[axis] = new_span
        new_span *= smaller[axis]
    return tuple(rescaled)


def _own(value: Any) -> Any:
    """A scheduler changes a tensor option in place."""
    if isinstance(value, tuple | list):
        return tuple(map(_own, value))
    return value.detach().clone() if hasattr(value, "detach") else value


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))})"
    if hasattr(value, "detach"):
        return f"tensor({value.tolist()}, dtype={value.dtype}, device={str(value.device)!r})"
    return repr(value.item() if isinstance(value, np.generic) else value)


def _listed(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_literal(value)}" for name, value in options.items())


def _assertion(found: Discrepancy) -> str:
    if found.got is None:
        return f"assert optimizer.state[param].get({found.quantity!r}) is not None"
    tensor = PARAM if found.quantity == PARAM else f"optimizer.state[param][{found.quantity!r}]"
    got = f"float({tensor}{list(found.cell) or ''})"
    if not math.isfinite(found.expected):
        return f"assert not abs({got}) < inf"
    return f"assert abs({got} - {found.expected!r}) <= {found.bound!r}"
