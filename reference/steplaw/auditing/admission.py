"""Reads a PyTorch optimizer's parameters and state, and refuses what the audit cannot model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from steplaw.auditing import settings, shards, well_known
from steplaw.auditing.claims import Claims
from steplaw.auditing.counts import Counts, as_count
from steplaw.auditing.reduced import in_rules_shape
from steplaw.auditing.scales import Scales
from steplaw.auditing.tensors import format_of_tensor
from steplaw.auditing.transition import Setting
from steplaw.auditing.unknown import ReadRules
from steplaw.auditing.wrappers import parameters_of, unwrapped
from steplaw.errors import CheckError
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FORMATS, Format
from steplaw.report.describe import as_text
from steplaw.rules import BUILT_IN
from steplaw.rules.rule import Rule
from steplaw.subjects.state_names import COUNTER, usual_keys
from steplaw.subjects.torch_state import code_of, decoded_state, is_quantized

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
    from torch.optim import Optimizer as TorchOptimizer


_TAKE_SPARSE = ("sgd", "adagrad")  # on sparse gradients, PyTorch's take their dense step


@dataclass(frozen=True, eq=False)
class Member:
    """A parameter of the optimizer, or this rank's shard of one."""

    index: int  # counted through all groups
    label: str
    param: TorchTensor  # as the optimizer has it
    tensor: TorchTensor  # the cells that are here
    grad: TorchTensor
    group: Mapping[str, object]
    setting: Setting

    @property
    def size(self) -> int:
        return int(self.tensor.numel())

    @property
    def quantized_cells(self) -> int:
        code = self.setting.precision.code
        return self.size if code and code.takes(self.size) else 0


class State(NamedTuple):
    """Of one parameter, under the rule's names."""

    cells: dict[str, TorchTensor]  # tensors with the parameter's cells
    small: dict[str, Array]  # copies, in float64
    counter: int | None
    keys: dict[str, str]  # under which the optimizer's `state` has them
    others: list[str]  # its other keys


class Listed(NamedTuple):
    """A parameter of the optimizer, whether or not it can be judged."""

    number: int  # counted through all groups
    label: str
    param: TorchTensor
    group: Mapping[str, Any]


class Watched:
    """The audited optimizer, with all that has been learnt of how it keeps things."""

    def __init__(self, optimizer: TorchOptimizer, claims: Claims, number: int = 0) -> None:
        """`number` is its place among the optimizers of one audit."""
        self.optimizer, self.claims, self._number = unwrapped(optimizer), claims, number
        self.outer = optimizer if hasattr(optimizer, "param_groups") else self.optimizer
        # PyTorch's ways of keeping options, state and count cannot be expected of a third party.
        is_pytorchs = type(self.optimizer).__module__.startswith("torch.optim")
        self._is_known = not claims.rules and well_known.entry_of(type(self.optimizer)) is not None
        is_stock = not (claims.rules or self._is_known) and settings.modelled_class(self.optimizer)
        self.is_third_party = not (is_pytorchs or is_stock)
        self.counts, self.scales = Counts(), Scales()
        self.names: Mapping[int, str] = {}  # that a model has for the parameters, by identity
        self.rules: dict[str, Rule] = {}  # those that a group has had
        self.assumed: dict[str, float | bool] = {}  # options that were not found, and are not off
        self.given_up: set[int] = set()  # parameters whose state was not found, by identity
        self.projections = 0  # the statistical tests of whole matrices so far
        self._read_rules = ReadRules(self.optimizer)
        self._unquantized: set[int] = set()
        declared = claims.precision
        self._precision = replace(declared, state=declared.state or code_of(self.optimizer))
        self._keys = tuple((n, key) for n, key in claims.state.items() if isinstance(key, str))

    @property
    def is_sharded(self) -> bool:
        """Whether other ranks step cells that this one does not."""
        own = [param for param, _, _ in parameters_of(self.optimizer)]
        return any(map(shards.is_split, own)) or len(own) < len(list(parameters_of(self.outer)))

    def listed(self) -> list[Listed]:
        import torch

        numbered = list(enumerate(parameters_of(self.outer)))[::-1]
        known = {id(param): (index, name) for index, (param, _, name) in numbered}
        found = []
        for own_index, (param, group, _) in enumerate(parameters_of(self.optimizer)):
            if not torch.nn.parameter.is_lazy(param):
                index, name = known.get(id(param), (own_index, None))
                label = _label(index, self._number, self.names.get(id(param), name))
                found.append(Listed(index, label, param, group))
        return found

    def members(self, refuse: Callable[[CheckError], None]) -> list[Member]:
        """Each parameter that has cells here and can be judged, with its present options."""
        members, places = [], dict[object, int]()
        found: dict[object, Setting] = {}
        for index, label, param, group in self.listed():
            if id(param) in self.given_up:
                continue
            try:
                if (key := (id(group), self.keeps_unquantized(param))) not in found:
                    found[key] = self._setting(group, is_unquantized=key[1])
                tensor, grad = shards.local(param), shards.local(param.grad)
                member = Member(index, label, param, tensor, grad, group, found[key])
                _check_parameter(member)
                if member.size:
                    place = tensor.device, tensor.data_ptr() or id(param)
                    if place in places:
                        problem = f"it shares memory with parameter {places[place]}"
                        raise CheckError(f"cannot audit {label}: {problem}")
                    places[place] = index
                    _check_like(member, param.grad, "the gradient", self._precision.grad)
                    members.append(member)
            except CheckError as error:
                refuse(error)
        return members

    def keeps_unquantized(self, param: TorchTensor) -> bool:
        """bitsandbytes can be told to, as transformers tells it for embeddings."""
        return id(param) in self._unquantized

    def cells(self) -> int:
        """All that this rank steps."""
        import torch

        params = (param for param, _, _ in parameters_of(self.optimizer))
        return sum(shards.local(p).numel() for p in params if not torch.nn.parameter.is_lazy(p))

    def state(self, member: Member) -> State:
        rule, stored = member.setting.rule, self.optimizer.state.get(member.param, {})
        stored = {key: x for key, x in stored.items() if x is not None}
        if self.is_third_party or self._keys:
            keys = usual_keys(rule, tuple(stored), self._keys)
        else:
            keys = {name: name for name in (*rule.state, COUNTER) if name in stored}
        named = {name: stored[key] for name, key in keys.items()}
        named |= {n: read(member.param) for n, read in self.claims.state.items() if callable(read)}
        others = [key for key in stored if key not in keys.values()]
        raw = {key: stored[key] for key in others if key not in rule.state} | named
        if shards.is_distributed(member.param):
            for name in rule.cell_state:
                _check_placement(member, named.get(name), name)
        raw = {key: shards.local(x) for key, x in raw.items()}
        found = decoded_state(rule, raw)
        judged = member.setting.state_in_use if self.is_third_party else rule.cell_state
        cells = {name: found[name] for name in judged if name in found}
        precision = member.setting.precision
        if (
            cells
            and member.quantized_cells
            and not (is_quantized(raw) or self.claims.precision.code)
        ):
            self._unquantized.add(id(member.param))
            precision = self.claims.precision
        elif cells and is_quantized(raw) != bool(member.quantized_cells):
            problem = "it is not quantized as any code that steplaw knows, or that precision names"
            raise CheckError(f"cannot audit the state of {member.label}: {problem}")
        fmt = format_of_tensor(member.tensor)
        assert fmt
        for name, tensor in cells.items():
            _check_cells(member, tensor, name, precision.state_format(fmt, member.size))
        small = {
            name: in_rules_shape(
                rule, name, _in_float64(found[name]), member.tensor.shape, member.label
            )
            for name in rule.small_state
            if name in found
        }
        return State(cells, small, as_count(named.get(COUNTER)), keys, others)

    def notes(self) -> list[str]:
        """What the audit had to take on trust."""
        notes = [f"found no {name}, and took it for {x}" for name, x in self.assumed.items()]
        notes += [f"learnt that {scale}" for scale in self.scales]
        if read := next((x.read_from for x in self.rules.values() if x.read_from), None):
            read = f"read the rule from the code of {as_text(read)}"
            notes.append(f"{read}, and so judged its arithmetic and not its formula")
        elif self.rules and self.is_third_party and not self._is_known:
            used = {"use_muon", *settings.USUAL_OPTIONS, *map(str, self.claims.options.values())}
            foreign = (
                set(settings.foreign_options(self.optimizer, x)) for x in self.rules.values()
            )
            if ignored := sorted(as_text(str(key)) for key in set.intersection(*foreign) - used):
                lack = f"{' and '.join(self.rules)} lack{'s' * (len(self.rules) == 1)}"
                notes.append(f"ignored options that {lack}: {', '.join(ignored)}")
        if self.outer is not self.optimizer:
            outer, inner = (type(each).__name__ for each in (self.outer, self.optimizer))
            notes.append(f"judged the step of the inner {inner}, and not what {outer} adds to it")
        return notes

    def guesses(self) -> list[str]:
        """What would make a right step look wrong, until one has passed."""
        guesses = [
            f"its {name} is {value}, since none was found (give options={{{name!r}: ...}})"
            for name, value in self.assumed.items()
        ]
        if not self.claims.rules and any(rule.read_from for rule in self.rules.values()):
            guesses.append("a fresh optimizer with the same keywords has the same formula")
        elif self.is_third_party and not (self.claims.rules or self._is_known):
            guesses.append("the key use_muon names each group's rule (give rule=...)")
        if self.counts.is_guessed:
            guesses.append(
                "it had taken no step, since no count was found (give state={'step': ...})"
            )
        return guesses

    def _rule(self, group: Mapping[str, Any], on_gpu: bool) -> Rule:
        rules, groups = self.claims.rules, self.optimizer.param_groups
        if len(rules) > 1:
            if len(rules) != len(groups):
                raise CheckError(f"rule lists {len(rules)} rules, for {len(groups)} groups")
            return next(x for x, each in zip(rules, groups, strict=True) if each is group)
        rule = rules[0] if rules else well_known.known_rule(self.optimizer, group, on_gpu)
        if "use_muon" in group and self.is_third_party and (not rule or rule.family == "muon"):
            return (rule or BUILT_IN["muon"]) if group["use_muon"] else BUILT_IN["adamw"]
        if rule or settings.modelled_class(self.optimizer):
            return rule or settings.stock_rule(self.optimizer, group)
        return self._read_rules.of(group)

    def _setting(self, group: Mapping[str, Any], is_unquantized: bool) -> Setting:
        on_gpu = not all(param.is_cpu for param in group["params"])
        rule = self._rule(group, on_gpu)
        self.rules[rule.name] = rule
        is_captured = bool(group.get("capturable"))
        if group.get("differentiable"):
            raise CheckError(f"cannot audit {rule.name} with differentiable=True")
        if is_captured and not self.is_third_party and any(p.is_cpu for p in group["params"]):
            raise CheckError(f"cannot audit {rule.name} with capturable=True on a CPU")
        keywords = [group]
        if self.claims.rules or self.is_third_party or rule.read_from:
            keywords = settings.keywords_of(self.optimizer, group, self.claims.options)
        precision = self.claims.precision if is_unquantized else self._precision
        precision = replace(precision, on_gpu=on_gpu)
        setting, missing = settings.setting_of(rule, keywords, precision, is_captured)
        if self.is_third_party and not self._is_known:
            self.assumed |= {name: rule.assumed[name] for name in missing if rule.assumed[name]}
        return setting


@lru_cache(4096)
def _label(index: int, optimizer: int, name: str | None) -> str:
    of_optimizer = f" of optimizer {optimizer}" if optimizer else ""
    return f"parameter {index}{of_optimizer}" + (f" ({as_text(name)})" if name else "")


def _in_float64(value: object) -> Array:
    return np.array(value.tolist() if hasattr(value, "tolist") else value, np.float64)


def _check_like(member: Member, tensor: TorchTensor, what: str, declared: Format | None) -> None:
    if tensor is not None:
        _check_placement(member, tensor, what)
        _check_cells(member, shards.local(tensor), what, declared)


def _check_placement(member: Member, tensor: TorchTensor, what: str) -> None:
    if tensor is None or not shards.is_distributed(tensor):
        return
    found, needed = shards.placements_of(tensor), shards.placements_of(member.param)
    if found != needed:
        raise CheckError(
            f"cannot audit {what} of {member.label}: it is placed as {found}, and the parameter "
            f"as {needed}, so its cells are not all on this rank"
        )


def _check_cells(member: Member, tensor: TorchTensor, what: str, declared: Format | None) -> None:
    fmt, takes_sparse = format_of_tensor(tensor), member.setting.rule.family in _TAKE_SPARSE
    if not hasattr(tensor, "layout"):
        problem = f"it is a {type(tensor).__name__}, not a tensor"
    elif tensor.layout != member.tensor.layout and not (tensor.is_sparse and takes_sparse):
        problem = "it is sparse"
    elif fmt is None or tensor.shape not in (member.tensor.shape, (member.size,)):
        found, needed = (f"{each.dtype} {list(each.shape)}" for each in (tensor, member.tensor))
        problem = f"it is {found}, and the parameter is {needed}"
    elif declared and fmt != declared:
        problem = f"it is {tensor.dtype}, and precision has {declared.name}"
    else:
        return
    raise CheckError(f"cannot audit {what} of {member.label}: {problem}")


def _check_parameter(member: Member) -> None:
    import torch

    tensor, rule = member.tensor, member.setting.rule
    if format_of_tensor(tensor) is None:
        problem = f"it is {tensor.dtype}, and the formats are {', '.join(FORMATS)}"
    elif tensor.layout != torch.strided:
        problem = "it is sparse"
    elif tensor.is_meta or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        problem = "its cells cannot be read, as with a meta or a quantized tensor"
    elif rule.uses.couples_cells and shards.is_split(member.param):
        problem = f"{rule.name} needs the whole tensor, and this rank has only a shard of it"
    elif member.size and rule.ranks and tensor.ndim not in rule.ranks:
        problem = f"{rule.name} takes no such shape"
    else:
        return
    raise CheckError(f"cannot audit {member.label}: {problem}")
