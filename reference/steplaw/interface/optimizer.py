"""The subject shape of steplaw's own optimizers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np

from steplaw.interface.tensors import Array, Tensor, as_matching, as_parameter, write_back
from steplaw.numbers.profiles import PLAIN, Profile

Options: TypeAlias = Mapping[str, Any]
Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]

SAVED_VERSION = 1


@dataclass
class Slot:
    """One parameter with its state. A parameter that is listed twice has one slot."""

    tensor: Tensor
    array: Array  # the tensor itself, or a list's working copy
    state: dict[str, Array] = field(default_factory=dict)
    steps: int = 0


@dataclass
class Group:
    slots: list[Slot]
    options: dict[str, Any]


class Optimizer(ABC):
    """Updates parameters in place. Whatever raises `ValueError` has changed nothing.

    `params` lists tensors, or groups such as `{"params": [bias], "weight_decay": 0}`.
    """

    rule: ClassVar[str]
    profiles: ClassVar[tuple[Profile, ...]] = (PLAIN,)
    cell_state: ClassVar[tuple[str, ...]] = ()  # state with the parameter's shape
    tensor_state: ClassVar[tuple[str, ...]] = ()  # state of one number
    shows_step: ClassVar[bool] = False

    def __init__(self, params: Params, profile: str, **defaults: Any) -> None:
        known = {each.name: each for each in self.profiles}
        if profile not in known:
            raise ValueError(f"{self.rule} has no profile {profile!r}; it has {', '.join(known)}")
        self._profile = known[profile]
        self._defaults = defaults
        self._defaults = self._checked(defaults, {})
        if isinstance(params, np.ndarray | Mapping):
            raise ValueError("params must be a list of parameters or of groups")
        entries: list[Any] = list(params)
        if not entries or not all(isinstance(entry, Mapping) for entry in entries):
            entries = [{"params": entries}]
        self._groups: list[Group] = []
        self._listing: list[Slot] = []
        self._by_identity: dict[int, Slot] = {}
        for entry in entries:
            self.add_group(**entry)

    def add_group(self, params: Iterable[Tensor] | None = None, **options: Any) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        if params is None or isinstance(params, np.ndarray):
            raise ValueError('a group needs a list of parameters under "params"')
        checked = self._checked(self._defaults, options)
        numbered = enumerate(params, len(self._listing))
        new = [Slot(tensor, as_parameter(tensor, f"parameter {i}")) for i, tensor in numbered]
        if self._listing and self._by_identity.get(id(self._listing[0].tensor)) is None:
            self._by_identity = {id(slot.tensor): slot for slot in self._listing}  # after a copy
        slots = [self._by_identity.setdefault(id(slot.tensor), slot) for slot in new]
        self._groups.append(Group(slots, checked))
        self._listing += slots

    def step(self, grads: Sequence[Tensor | None]) -> None:
        """Takes one gradient for each parameter, in order. None skips the parameter."""
        for slot, grad, options in self._admit(grads):
            slot.steps += 1
            self._update(slot, grad, options)
            self._publish(slot)

    def configure(self, *, group: int | None = None, **options: Any) -> None:
        """Changes options in one group, or in all."""
        if group is not None and group not in range(len(self._groups)):
            raise ValueError(f"there is no group {group}; there are {len(self._groups)}")
        groups = self._groups if group is None else [self._groups[group]]
        changed = [self._checked(each.options, options) for each in groups]
        for each, checked in zip(groups, changed, strict=True):
            each.options = checked

    def state(self) -> list[dict[str, Array]]:
        """A copy of each parameter's state, under the names in the spec."""
        return [
            _copied(slot.state) | ({"step": np.array(slot.steps)} if self.shows_step else {})
            for slot in self._slots()
        ]

    def save(self) -> dict[str, Any]:
        """A snapshot of options and state, without the parameters. `optim` and `fast` share it."""
        return {
            "version": SAVED_VERSION,
            "rule": self.rule,
            "options": [dict(group.options) for group in self._groups],
            "steps": [slot.steps for slot in self._slots()],
            "state": [_copied(slot.state) for slot in self._slots()],
        }

    def load(self, saved: Mapping[str, Any]) -> None:
        self._check_saved(saved)
        slots = self._slots()
        options = [self._checked(self._defaults, each) for each in saved["options"]]
        states = [self._checked_state(*pair) for pair in zip(slots, saved["state"], strict=True)]
        for group, checked in zip(self._groups, options, strict=True):
            group.options = checked
        for slot, state, steps in zip(slots, states, saved["steps"], strict=True):
            slot.state, slot.steps = state, steps

    @abstractmethod
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        """Step number `slot.steps`, on `slot.array` and `slot.state`. It must not refuse."""

    @classmethod
    def check_options(cls, options: Options) -> None:
        """Raises `ValueError` for options that the upstream refuses."""
        return

    def _check_step(self, slot: Slot, options: Options) -> None:
        """Raises `ValueError` for a step that the upstream refuses."""
        return

    def _as_applied(self, slot: Slot, options: Options) -> Options:
        """The options that this parameter's step takes."""
        return options

    def _slots(self) -> list[Slot]:
        return self._listing

    def _listed(self, grads: Sequence[Any]) -> list[tuple[int, Slot, Any, Options]]:
        """The parameters that have a gradient, with their positions and options."""
        listed = [(slot, group.options) for group in self._groups for slot in group.slots]
        if len(grads) != len(listed):
            raise ValueError(f"{len(grads)} gradients were given for {len(listed)} parameters")
        found: list[tuple[int, Slot, Any, Options]] = []
        for index, ((slot, options), grad) in enumerate(zip(listed, grads, strict=True)):
            if grad is not None:
                if slot.array is not slot.tensor or not slot.array.flags.writeable:
                    slot.array = as_parameter(slot.tensor, f"parameter {index}")
                self._check_step(slot, options)
                found.append((index, slot, grad, self._as_applied(slot, options)))
        return found

    def _admit(self, grads: Sequence[Tensor | None]) -> list[tuple[Slot, Array, Options]]:
        """Checks every gradient before any is used."""
        return [
            (slot, as_matching(grad, slot.array.dtype, slot.array.shape, f"gradient {i}"), options)
            for i, slot, grad, options in self._listed(grads)
        ]

    def _publish(self, slot: Slot) -> None:
        if isinstance(slot.tensor, list):
            write_back(slot.tensor, slot.array)

    def _checked(self, options: Options, changes: Options) -> dict[str, Any]:
        for name in changes.keys() - self._defaults.keys():
            raise ValueError(f"{self.rule} has no option {name!r}")
        merged = {name: self._typed(name, value) for name, value in {**options, **changes}.items()}
        self.check_options(merged)
        return merged

    def _typed(self, name: str, value: Any) -> Any:
        if name in ("nesterov", "maximize", "amsgrad", "centered"):
            if value not in (True, False):
                raise ValueError(f"{name} must be True or False, not {value!r}")
            return bool(value)
        if isinstance(value, str) or not hasattr(value, "__float__"):
            raise ValueError(f"{name} must be a number, not {value!r}")
        return float(value)

    def _check_saved(self, saved: Mapping[str, Any]) -> None:
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise ValueError("this is not something that save() returned")
        if saved["version"] != SAVED_VERSION:
            raise ValueError(f"saved state has version {saved['version']}, not {SAVED_VERSION}")
        if saved.get("rule") != self.rule:
            raise ValueError(f"saved state is for {saved.get('rule')}, not for {self.rule}")
        count = len(self._slots())
        for key, needed in {"options": len(self._groups), "steps": count, "state": count}.items():
            if (found := len(saved.get(key, ()))) != needed:
                raise ValueError(f"saved {key!r} has {found} entries; this optimizer has {needed}")
        if not all(isinstance(each, Mapping) for each in (*saved["options"], *saved["state"])):
            raise ValueError("saved options and state must be lists of dictionaries")
        if not all(isinstance(steps, int) and steps >= 0 for steps in saved["steps"]):
            raise ValueError("saved step counts must be whole numbers, zero or more")

    def _checked_state(self, slot: Slot, state: Mapping[str, Any]) -> dict[str, Array]:
        shapes = dict.fromkeys(self.cell_state, slot.array.shape)
        shapes |= dict.fromkeys(self.tensor_state, ())
        for name in state.keys() - shapes.keys():
            raise ValueError(f"{self.rule} has no state {name!r}")
        return {
            name: as_matching(value, slot.array.dtype, shapes[name], f"saved {name}").copy()
            for name, value in state.items()
        }


def _copied(state: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in state.items()}
