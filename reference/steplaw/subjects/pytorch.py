"""Any `torch.optim.Optimizer`, working on the oracle's own memory or on its mirror."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule
from steplaw.running.drive import Copying, Counted
from steplaw.running.subject import SCALING
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.devices.libraries import ArrayLibrary, on_host
from steplaw.subjects.devices.mirror import Mirror
from steplaw.subjects.devices.placement import Placement
from steplaw.subjects.keywords import Keywords, keywords_of
from steplaw.subjects.peers import call_subject
from steplaw.subjects.torch_groups import built_from_a_group, keywords_in_groups
from steplaw.subjects.torch_state import KNOWN_PACKAGES, decoded_state

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer


def adapter(
    rule: Rule, name: str, target: object, given: Mapping[str, object], placement: Placement
) -> Adapter | None:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(target, type) and issubclass(target, torch.optim.Optimizer)):
        return None
    peers.require_one_gradient(rule, "a PyTorch optimizer")
    library, keywords = placement.library("torch"), keywords_of(target, skip=1)
    build: Callable[..., TorchOptimizer] = target
    compiles = _compiles(target)
    is_all_in_groups = not any(rule.rate.name in x.options for x in keywords.spellings(rule))
    if is_all_in_groups:
        build, device = partial(built_from_a_group, target, keywords.named), placement.device
        with library.in_use(), _eagerly(compiles):
            keywords = keywords_in_groups(rule, name, target, keywords, given, device or "cpu")
    return Adapter(
        partial(_Optimizer, rule, library, compiles, is_all_in_groups, build),
        keywords,
        Keywords(frozenset({"group"}), takes_any=True),
        add_group=Keywords(takes_any=True),
        saves=True,
        shows_state=target.__module__.startswith(KNOWN_PACKAGES),
        scaling=SCALING,
        remarks=(peers.UNCOMPILED,) if compiles else (),
        library=library,
    )


def _compiles(cls: type) -> bool:
    """torchao compiles within its step, and others decorate a function beside their class."""
    beside = vars(sys.modules.get(cls.__module__, cls)).values()
    return cls.__module__.startswith("torchao.") or any(
        peers.uncompiled(x) is not x for x in beside
    )


def _eagerly(compiles: bool) -> AbstractContextManager[object]:
    import torch

    return torch.compiler.set_stance("force_eager") if compiles else nullcontext()


def _adds_no_code(cls: type) -> bool:
    """To PyTorch's own, apart from a constructor. PyTorch gives each class a wrapped `step`."""
    homes = (
        getattr(x, "__module__", "")
        for n, x in vars(cls).items()
        if n != "__init__" and callable(x)
    )
    return cls.__module__.startswith("torch.optim") or all(
        x.startswith("torch.optim") for x in homes
    )


def _as_a_scheduler_sets(old: Any, new: Any) -> Any:
    """An option that is kept as a tensor is filled, not replaced."""
    if isinstance(old, tuple | list):
        return tuple(map(_as_a_scheduler_sets, old, new))
    return old.fill_(new) if hasattr(old, "fill_") else new


@peers.adapter_class
class _Optimizer(Counted, Copying):
    def __init__(
        self,
        rule: Rule,
        library: ArrayLibrary,
        compiles: bool,
        is_all_in_groups: bool,
        build: Callable[..., TorchOptimizer],
        params: list[Array],
        /,
        **keywords: object,
    ) -> None:
        self._rule, self._compiles, self._mirror = rule, compiles, Mirror(library)
        self._memory: list[TorchTensor] = []
        self._params: list[TorchTensor] = []
        self._optimizer = call_subject(build, self._joined(params), **keywords)
        if callable(train := getattr(self._optimizer, "train", None)):  # as a schedule-free one has
            call_subject(train)
        # Such an optimizer has no defaults from which PyTorch could fill in a later group.
        self._first_group = dict(self._optimizer.param_groups[0]) if is_all_in_groups else {}

    def step(self, grads: list[Array | None], **scaling: Any) -> None:
        for param, grad in zip(self._params, grads, strict=True):
            shared = None if grad is None else self._mirror.lend(grad)
            if shared is not None and shared.dtype != param.dtype:
                param.grad_dtype = None  # any will do
            param.grad = shared
        scaler = self._as_under_a_scaler(**scaling) if scaling else nullcontext()
        try:
            with _eagerly(self._compiles), scaler:
                call_subject(self._optimizer.step)
        finally:  # what a refusal has left behind counts too
            self._collect()

    def _collect(self) -> None:
        for param, memory in zip(self._params, self._memory, strict=True):
            if param.data_ptr() != memory.data_ptr():  # it has assigned to `param.data`
                memory.copy_(param.detach())
        self._mirror.collect()

    def reload(self) -> None:
        self._mirror.refresh()
        for param, memory in zip(self._params, self._memory, strict=True):
            param.detach().copy_(memory)

    def all_but_count(self) -> list[bytes]:
        """Only PyTorch's own classes are known to count nowhere but in their state."""
        if not all(map(_adds_no_code, type(self._optimizer).__mro__[:-1])):
            return []
        states = self._optimizer.state.values()
        others = (x for state in states for name, x in state.items() if name != "step")
        return [on_host(each).tobytes() for each in (*self._memory, *others)]

    def add_to_count(self, steps: int) -> None:
        for state in self._optimizer.state.values():
            if "step" in state:
                state["step"] += steps

    def add_group(self, params: list[Array], **options: object) -> None:
        import torch

        self._require_in_groups(options)
        name = "initial_accumulator_value"
        shared = self._optimizer.defaults.get(name)
        if type(self._optimizer) is torch.optim.Adagrad and options.get(name, shared) != shared:
            raise NotImplementedError(f"PyTorch's Adagrad has one {name} for all groups")
        group = {**self._first_group, "params": self._joined(params), **options}
        call_subject(self._optimizer.add_param_group, group)

    def configure(self, group: int | None = None, **options: object) -> None:
        self._require_in_groups(options)
        groups = self._optimizer.param_groups
        for each in groups if group is None else [groups[group]]:
            each.update({name: _as_a_scheduler_sets(each[name], options[name]) for name in options})

    @contextmanager
    def _as_under_a_scaler(
        self, grad_scale: float | None = None, found_inf: bool = False
    ) -> Iterator[None]:
        """`GradScaler` leaves these two on an optimizer that says that it can use them."""
        import torch

        if not getattr(self._optimizer, "_step_supports_amp_scaling", False):
            raise NotImplementedError("it leaves loss scaling to the GradScaler")
        scalar = partial(torch.tensor, dtype=torch.float32, device=self._memory[0].device)
        self._optimizer.grad_scale = grad_scale and scalar(grad_scale)
        self._optimizer.found_inf = scalar(found_inf)
        yield
        del self._optimizer.grad_scale, self._optimizer.found_inf

    def _require_in_groups(self, options: dict[str, object]) -> None:
        if others := sorted(options.keys() - self._optimizer.param_groups[0].keys()):
            raise NotImplementedError(f"{others[0]} is not kept in the parameter groups")

    def _joined(self, params: list[Array]) -> list[TorchTensor]:
        import torch

        memory = self._mirror.lend_all(params)
        once = {id(p): torch.nn.Parameter(tensor) for p, tensor in zip(params, memory, strict=True)}
        self._memory += memory
        self._params += [once[id(param)] for param in params]
        return self._params[-len(params) :]

    def save(self) -> object:
        return copy.deepcopy(call_subject(self._optimizer.state_dict))

    def load(self, saved: object) -> None:
        call_subject(self._optimizer.load_state_dict, copy.deepcopy(saved))

    def state(self) -> list[dict[str, Array]]:
        import torch

        states = (decoded_state(self._rule, self._optimizer.state.get(p, {})) for p in self._params)
        return [
            {name: on_host(torch.as_tensor(value)) for name, value in state.items()}
            for state in states
        ]
