"""The subject shape of steplaw's own optimizers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import new_class
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from steplaw.interface.constructors import constructor_of
from steplaw.numbers.arrays import (
    Array,
    Tensor,
    as_matching,
    as_parameter,
    dtype_of,
    format_of,
    usable_eps,
    write_back,
)
from steplaw.numbers.formats import FLOAT16
from steplaw.numbers.profiles import Profile
from steplaw.rules import BUILT_IN
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule
from steplaw.rules.trial import needs_of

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

    definition: ClassVar[Rule]
    rule: ClassVar[str]
    profiles: ClassVar[tuple[Profile, ...]]
    cell_state: ClassVar[tuple[str, ...]]  # state with the parameter's shape
    tensor_state: ClassVar[tuple[str, ...]]  # smaller state
    shows_step: ClassVar[bool]
    _more_keywords: ClassVar[Mapping[str, Any]] = {}  # of the constructor, with their defaults
    _hidden_state: tuple[str, ...] = ()  # with the parameter's shape, and not the rule's own

    def __init_subclass__(cls, rule: Rule | None = None, **keywords: Any) -> None:
        """`class SGD(Optimizer, rule=...)` gets its constructor and its refusals from the rule."""
        super().__init_subclass__(**keywords)
        if rule:
            cls.definition, cls.rule, cls.profiles = rule, " ".join(rule.arguments), rule.profiles
            cls.cell_state = rule.state_of_kind("like_param")
            cls.tensor_state = rule.small_state
            cls.shows_step = "step" in rule.state
            cls.__init__ = constructor_of(rule, cls._start, cls._more_keywords)  # type: ignore[method-assign]

    if TYPE_CHECKING:

        def __init__(self, params: Params, *in_order: Any, **options: Any) -> None: ...

    @classmethod
    def dialect(cls, name: str | None = None, /, **choices: str) -> type[Self]:
        """The class of a dialect: a named one such as "adam.keras", and any choices beside it."""
        rule = cls.definition if name is None else BUILT_IN.get(name)
        if rule is None or rule.family != cls.definition.family:
            raise ValueError(f"{name!r} is no dialect of {cls.definition.family}")
        return new_class(cls.__name__, (cls,), {"rule": rule.choose(**choices)})

    def _start(self, params: Params, profile: str, **defaults: Any) -> None:
        known = {each.name: each for each in self.profiles}
        if profile not in known:
            raise ValueError(f"{self.rule} has no profile {profile!r}; it has {', '.join(known)}")
        self._profile = known[profile]
        self._defaults = self._checked(defaults, {})
        if isinstance(params, np.ndarray | Mapping):
            raise ValueError("params must be a list of parameters or of groups")
        entries: list[Any] = list(params)
        if not entries or not all(isinstance(entry, Mapping) for entry in entries):
            entries = [{"params": entries}]
        self._groups: list[Group] = []
        for entry in entries:
            self.add_group(**entry)

    # `add_group` keeps both up to date. An optimizer that the first release pickled has neither.
    @cached_property
    def _listing(self) -> list[Slot]:
        return [slot for group in self._groups for slot in group.slots]

    @cached_property
    def _by_identity(self) -> dict[int, Slot]:
        return {id(slot.tensor): slot for slot in self._listing}

    def add_group(self, params: Iterable[Tensor] | None = None, **options: Any) -> None:
        """Appends parameters, with options of their own over the constructor's."""
        if params is None or isinstance(params, np.ndarray):
            raise ValueError('a group needs a list of parameters under "params"')
        checked = self._checked(self._defaults, options)
        numbered = enumerate(params, len(self._listing))
        new = [Slot(tensor, as_parameter(tensor, f"parameter {i}")) for i, tensor in numbered]
        if self._listing and self._by_identity.get(id(self._listing[0].tensor)) is None:
            self._by_identity = {id(slot.tensor): slot for slot in self._listing}  # after a copy
        for slot in new if self.definition.shares_count and self._listing else ():
            slot.steps = self._listing[0].steps
            self._share_state(self._listing[0], [slot])
        slots = [self._by_identity.setdefault(id(slot.tensor), slot) for slot in new]
        self._groups.append(Group(slots, checked))
        self._listing += slots

    def step(self, grads: Sequence[Tensor | None]) -> None:
        """Takes one gradient for each parameter, in order. None skips the parameter."""
        admitted = self._admit(grads)
        for slot, grad, options in admitted:
            slot.steps += 1
            self._update(slot, grad, options)
            self._publish(slot)
        if stepped := [slot for slot, _, _ in admitted if slot.array.size]:
            self._share_state(stepped[0], self._slots())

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
        if why := cls.definition.refusal(
            {**cls.definition.assumed, **cls.definition.values_of(options)}
        ):
            raise ValueError(why)

    def _as_applied(self, slot: Slot, options: Options) -> Options:
        """The options that this parameter's step takes. Raises `ValueError` for a refused step."""
        rule, array = self.definition, slot.array
        if rule.ranks and array.ndim not in rule.ranks:
            raise ValueError(f"{self.rule} takes no parameter of shape {array.shape}")
        fmt, name = format_of(self._working_dtype(slot)), rule.rate.name
        if rule.largest_rate and rule.largest_rate(fmt) < options[name] < math.inf:
            raise ValueError(f"{name}={options[name]} is finite, but too large for {fmt.name}")
        if fmt != FLOAT16 and not any(option.automatic for option in rule.options):
            return options
        values = rule.resolved(rule.values_of(options), format_of(array.dtype))
        small = (option.name for option in rule.options if option.kept_above_zero)
        usable = {each: usable_eps(values[each], dtype_of(fmt)) for each in small}
        return {**options, **spell(rule.upstream_spellings, {**values, **usable})}

    def _share_state(self, source: Slot, slots: list[Slot]) -> None:
        for name in source.state.keys() & self.definition.shared_state:
            for slot in slots:
                slot.state[name] = source.state[name].astype(self._state_dtype(slot, name))

    def _slots(self) -> list[Slot]:
        return self._listing

    def _listed(self, grads: Sequence[Any]) -> list[tuple[int, Slot, Any, Options]]:
        """The parameters that have a gradient, with their positions and options."""
        if len(grads) != len(self._listing):
            raise ValueError(
                f"{len(grads)} gradients were given for {len(self._listing)} parameters"
            )
        found: list[tuple[int, Slot, Any, Options]] = []
        numbered = enumerate(grads)
        for group in self._groups:
            applied: dict[object, Options] = {}  # they depend only on the format and the rank
            for slot, (index, grad) in zip(group.slots, numbered, strict=False):
                if grad is None:
                    continue
                array = slot.array
                if array is not slot.tensor or not array.flags.writeable:
                    array = slot.array = as_parameter(slot.tensor, f"parameter {index}")
                if (options := applied.get(kind := (array.dtype, array.ndim))) is None:
                    options = applied[kind] = self._as_applied(slot, group.options)
                found.append((index, slot, grad, options))
        return found

    def _admit(self, grads: Sequence[Tensor | None]) -> list[tuple[Slot, Array, Options]]:
        """Checks every gradient before any is used. Then the step must be taken."""
        admitted = self._with_gradients(self._listed(grads))
        if self.definition.shares_count:  # the others count this step as they take it
            for slot, grad in zip(self._listing, grads, strict=True):
                slot.steps += grad is None
        return admitted

    def _with_gradients(
        self, listed: list[tuple[int, Slot, Any, Options]]
    ) -> list[tuple[Slot, Array, Options]]:
        return [
            (slot, self._as_gradient(slot, grad, f"gradient {i}"), options)
            for i, slot, grad, options in listed
        ]

    def _as_gradient(self, slot: Slot, grad: object, what: str) -> Array:
        return as_matching(grad, slot.array.dtype, slot.array.shape, what)

    def _working_dtype(self, slot: Slot) -> np.dtype[Any]:
        return slot.array.dtype

    def _state_dtype(self, slot: Slot, name: str) -> np.dtype[Any]:
        return slot.array.dtype

    def _publish(self, slot: Slot) -> None:
        if isinstance(slot.tensor, list):
            write_back(slot.tensor, slot.array)

    def _checked(self, options: Options, changes: Options) -> dict[str, Any]:
        return self.definition.checked({**options, **changes})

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
        shapes = dict.fromkeys((*self.cell_state, *self._hidden_state), slot.array.shape)
        for name in self.tensor_state:
            shapes[name] = np.shape(state.get(name, 0)) if needs_of(self.definition).shapes else ()
            sides = zip(shapes[name][::-1], slot.array.shape[::-1], strict=False)
            if any(side not in (1, whole) for side, whole in sides):
                raise ValueError(f"saved {name} has shape {shapes[name]}, unlike its parameter")
        if unknown := sorted(state.keys() - shapes.keys()):
            raise ValueError(f"{self.rule} has no state {unknown[0]!r}")
        return {
            name: as_matching(
                value, self._state_dtype(slot, name), shapes[name], f"saved {name}"
            ).copy()
            for name, value in state.items()
        }


def _copied(state: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in state.items()}
