"""One step of one parameter on a fresh optimizer, cut down while it still goes wrong."""

from __future__ import annotations

import inspect
import keyword
import math
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from steplaw.auditing import shards
from steplaw.auditing.admission import Watched
from steplaw.auditing.budget import Budget
from steplaw.auditing.claims import Claims
from steplaw.auditing.inspection import Discrepancy, inspected, strides_of
from steplaw.auditing.scales import Scales
from steplaw.auditing.snapshot import Memory, after_step, before_step
from steplaw.auditing.tensors import as_tensor
from steplaw.auditing.transition import GRAD
from steplaw.bound.step import PARAM
from steplaw.diagnosis.shrink import smallest, windows
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array
from steplaw.subjects.state_names import COUNTER

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer


@dataclass(frozen=True, eq=False)
class Reproducer:
    optimizer_class: type[TorchOptimizer]
    options: Mapping[str, object]
    values: Mapping[str, Array]  # "param", "grad" and state, before the step
    strides: Mapping[str, tuple[int, ...]]
    dtype: object
    device: Any
    counter: object  # the optimizer's count of steps, as it keeps it, or None
    scaler: Mapping[str, TorchTensor]  # what a gradient scaler had left on the optimizer
    assertion: str = ""  # what failed when this very case was run
    claims: Claims = field(default_factory=Claims)
    scales: Scales = ()
    small_state: Mapping[str, TorchTensor] = field(default_factory=dict)  # as tensors
    keys: Mapping[str, str] = field(default_factory=dict)  # of its state, for the rule's names
    # A third party may keep more than a fresh optimizer is given, and so go wrong in another way.
    must_give: tuple[str, float | None] | None = None  # the wrong quantity, and its value

    @classmethod
    def of(cls, subject: Watched, found: Discrepancy) -> Reproducer | None:
        """The step of all the cells that were judged. Call it before the optimizer next changes."""
        import torch

        optimizer, member, transition = subject.optimizer, found.member, found.transition
        options = {
            name: _own(member.group[name]) for name in optimizer.defaults if name in member.group
        }
        if not (_can_be_repeated(subject, found) and _is_literal([*options, *options.values()])):
            return None
        state, tensor = subject.state(member), member.tensor
        values = dict(transition.before)
        if transition.grad is not None:
            values[GRAD] = transition.grad
        elif member.grad is not None:  # a skipped step, which does not read it
            values[GRAD] = np.zeros_like(values[PARAM])
        shape, strides = tensor.shape, strides_of(member, state)
        if found.part.cells is not None:
            shape, strides = (found.part.size,), {PARAM: (1,)}
        stored = {name: optimizer.state[member.param][key] for name, key in state.keys.items()}
        counter = None
        if COUNTER in stored and (len(transition.before) > 1 or transition.small_before):
            kept, counter = shards.local(stored[COUNTER]), transition.steps + subject.counts.offset
            counter = torch.full_like(kept, counter) if torch.is_tensor(kept) else counter
        scaler = {name: vars(optimizer).get(name) for name in ("grad_scale", "found_inf")}
        return cls(
            type(optimizer),
            options,
            {name: cells.reshape(shape).copy() for name, cells in values.items()},
            {
                n: x if len(x := strides.get(n, ())) == len(shape) else strides[PARAM]
                for n in values
            },
            tensor.dtype,
            tensor.device,
            counter,
            {name: _own(value) for name, value in scaler.items() if value is not None},
            claims=subject.claims,
            scales=subject.scales,
            small_state={
                name: torch.tensor(each).to(torch.as_tensor(shards.local(stored.get(name, 0.0))))
                for name, each in transition.small_before.items()
            },
            keys=state.keys,
            must_give=(found.quantity, found.got) if subject.is_third_party else None,
        )

    @property
    def cells(self) -> int:
        return self.values[PARAM].size

    @cached_property
    def has_script(self) -> bool:
        """A class that no other program can import is written out, if it can stand alone."""
        if _can_be_imported(self.optimizer_class):
            return True
        names: dict[str, object] = {}
        with self._keeping_random_state():
            try:
                exec("\n".join(self._setup()), names)
            except Exception:
                return False
            try:
                exec(self.assertion, names)
            except Exception as error:
                return isinstance(error, AssertionError)
        return False

    def build(self) -> TorchOptimizer:
        """A fresh optimizer, whose next `step()` is the wrong one."""
        import torch

        def laid_out(name: str) -> TorchTensor:
            cells, strides = as_tensor(self.values[name]), self.strides[name]
            tensor = torch.empty_strided(
                cells.shape, strides, dtype=cells.dtype, device=self.device
            )
            return tensor.copy_(cells)

        tensors = {name: laid_out(name) for name in self.values}
        param = tensors.pop(PARAM)
        if self._has_other_gradient_format:
            param.grad_dtype = None
        param.grad = tensors.pop(GRAD, None)
        keywords, others = self._split_options()
        optimizer = self.optimizer_class([param], **keywords)
        optimizer.param_groups[0].update(others)
        if self.counter is not None:
            tensors[COUNTER] = _own(self.counter)
        tensors |= {name: _own(each) for name, each in self.small_state.items()}
        optimizer.state[param].update({self._key(name): x for name, x in tensors.items()})
        vars(optimizer).update(self.scaler)
        return optimizer

    def script(self) -> str:
        """A program that needs no steplaw, and ends in an assertion that fails."""
        if not self.has_script:
            name = self.optimizer_class.__qualname__
            raise CheckError(f"no script can import or define {name}; call build() instead")
        return "\n".join([*self._setup(), self.assertion])

    def _setup(self) -> list[str]:
        cls = self.optimizer_class
        keywords, others = self._split_options()
        lines = ["from math import inf, nan", "import torch", "from torch import tensor"]
        if _can_be_imported(cls):
            lines.append(f"from {cls.__module__} import {cls.__name__}")
        else:
            lines.append(textwrap.dedent(inspect.getsource(cls)))
        for name, values in self.values.items():
            place = f"dtype=torch.{values.dtype.name}, device={str(self.device)!r}"
            lines.append(
                f"{name} = torch.empty_strided({values.shape}, {self.strides[name]}, {place})"
            )
            lines.append(f"{name}.copy_(tensor({values.astype(np.float64).tolist()}, {place}))")
        if self._has_other_gradient_format:
            lines.append("param.grad_dtype = None")
        if GRAD in self.values:
            lines.append("param.grad = grad")
        lines.append(f"optimizer = {cls.__name__}([param], {_listed(keywords)})")
        if others:
            entries = ", ".join(f"{key!r}: {_literal(value)}" for key, value in others.items())
            lines.append(f"optimizer.param_groups[0].update({{{entries}}})")
        state = {name: name for name in self.values if name not in (PARAM, GRAD)}
        state |= {name: _literal(each) for name, each in self.small_state.items()}
        if self.counter is not None:
            state[COUNTER] = _literal(self.counter)
        if state:
            entries = ", ".join(f"{self._key(name)!r}: {text}" for name, text in state.items())
            lines.append(f"optimizer.state[param].update({{{entries}}})")
        lines += [f"optimizer.{name} = {_literal(value)}" for name, value in self.scaler.items()]
        return [*lines, "optimizer.step()"]

    def shrunk(self) -> Reproducer | None:
        """The smallest window found that still goes wrong. None if the whole does not."""

        def attempt(case: Reproducer) -> tuple[Reproducer, Discrepancy] | None:
            found = case._run()
            return (case, found) if found else None

        if (whole := attempt(self)) is None:
            return None
        if self.must_give and repr(self.must_give) != repr((whole[1].quantity, whole[1].got)):
            return None
        case, found = smallest(whole, [lambda each: each[0]._windows(each[1].cell)], attempt)
        case = replace(case, assertion=_assertion(found, self._key(found.quantity)))
        return case if self.optimizer_class.__module__ != "__main__" or case.has_script else None

    def _keeping_random_state(self) -> AbstractContextManager[None]:
        import torch

        devices = [self.device] if self.device.type == "cuda" else []
        keeping: AbstractContextManager[None] = torch.random.fork_rng(devices=devices)
        return keeping

    def _run(self) -> Discrepancy | None:
        # A subclass may draw random numbers, need other arguments, or refuse a small tensor.
        with self._keeping_random_state():
            try:
                subject = Watched(self.build(), self.claims)
                subject.scales = self.scales
                [batch] = before_step(subject, Budget(None), Memory(), refuse=lambda _: None)
                subject.optimizer.step()
                return inspected(subject, after_step(subject, batch)).found
            except Exception:
                return None

    def _key(self, name: str) -> str:
        return self.keys.get(name, name)

    @property
    def _has_other_gradient_format(self) -> bool:
        return GRAD in self.values and self.values[GRAD].dtype != self.values[PARAM].dtype

    def _windows(self, cell: tuple[int, ...]) -> Iterator[Reproducer]:
        shape = self.values[PARAM].shape
        if any(each.ndim for each in self.small_state.values()):
            return  # state that is factored fits only this shape
        for window in windows(shape, cell):
            values = {name: each[window].copy() for name, each in self.values.items()}
            smaller = values[PARAM].shape
            strides = {n: _rescaled(s, shape, smaller) for n, s in self.strides.items()}
            yield replace(self, values=values, strides=strides)

    def _split_options(self) -> tuple[dict[str, object], dict[str, object]]:
        """Those that the constructor names, and those that go straight into the group."""
        named = inspect.signature(self.optimizer_class).parameters
        options = {name: _own(value) for name, value in self.options.items()}
        others = {name: options.pop(name) for name in list(options) if name not in named}
        return options, others


def _can_be_repeated(subject: Watched, found: Discrepancy) -> bool:
    """A fresh optimizer could not be given what a contract hides, or what is not in its state.

    One rank must not run foreign code alone, which might wait for the others.
    """
    home, claims = type(subject.optimizer).__module__, subject.claims
    is_hidden = found.member.setting.precision or any(map(callable, claims.state.values()))
    if is_hidden or found.transition.slack or len(claims.rules) > 1:
        return False
    return home.startswith("torch.optim") or shards.rank() is None


def _can_be_imported(cls: type) -> bool:
    is_named = all(map(_is_name, [*cls.__module__.split("."), cls.__name__]))
    is_there = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    return is_named and is_there and cls.__module__ != "__main__"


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


def _own(value: object) -> object:
    """A scheduler changes a tensor option in place."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_own, value))
    return shards.local(value).clone() if hasattr(value, "detach") else value


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _is_literal(value: object) -> bool:
    """Whether `_literal` writes it so that Python reads it back."""
    import torch

    if isinstance(value, tuple | list):
        return all(map(_is_literal, value))
    is_plain = type(value) in (bool, int, float, str, type(None)) or isinstance(value, np.number)
    return is_plain or isinstance(value, torch.Tensor | torch.dtype)


def _literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if hasattr(value, "detach"):
        return f"tensor({value.tolist()}, dtype={value.dtype}, device={str(value.device)!r})"
    return repr(value.item() if isinstance(value, np.generic) else value)


def _listed(options: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_literal(value)}" for name, value in options.items())


def _assertion(found: Discrepancy, key: str) -> str:
    if found.got is None:
        return f"assert optimizer.state[param].get({key!r}) is not None"
    tensor = PARAM if found.quantity == PARAM else f"optimizer.state[param][{key!r}]"
    got = f"float({tensor}{list(found.cell) or ''})"
    if not math.isfinite(found.expected):
        return f"assert not abs({got}) < inf"
    return f"assert abs({got} - {found.expected!r}) <= {found.bound!r}"
