"""The subject shape of steplaw's own optimizers."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from types import new_class
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from steplaw.interface.constructors import constructor_of
from steplaw.interface.interrupts import signals_held
from steplaw.interface.pickles import Fields, Picklable
from steplaw.interface.slots import Slot
from steplaw.interface.snapshots import SAVED_VERSION, Snapshot, checked_snapshot
from steplaw.numbers.arrays import (
    Array,
    Dtype,
    Tensor,
    as_array,
    as_matching,
    as_parameter,
    dtype_of,
    format_of,
    usable_eps,
)
from steplaw.numbers.formats import FLOAT16
from steplaw.numbers.precision import Contract, Precision
from steplaw.numbers.profiles import Profile
from steplaw.rules import BUILT_IN, counts
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule

Options: TypeAlias = Mapping[str, Any]  # under upstream's keywords, each with a type of its own
Params: TypeAlias = Iterable[Tensor | Mapping[str, object]]
Admitted: TypeAlias = tuple[Slot, Array, Options]  # a parameter, its gradient and its options
Given = TypeVar("Given")


@dataclass
class Group:
    slots: list[Slot]
    options: dict[str, object]


class Optimizer(Picklable):
    """Updates parameters in place. After a refusal or Ctrl-C, a call has been made whole or not.

    `params` lists tensors, or groups such as `{"params": [bias], "weight_decay": 0}`. `profile`
    names a way of rounding. `precision` is a contract for `steplaw.optim` to keep, and `seed` that
    of its stochastic rounding. Bad input raises `ValueError`.
    """

    definition: ClassVar[Rule]
    rule: ClassVar[str]
    profiles: ClassVar[tuple[Profile, ...]]
    cell_state: ClassVar[tuple[str, ...]]  # state with the parameter's shape
    tensor_state: ClassVar[tuple[str, ...]]  # smaller state
    shows_step: ClassVar[bool]
    _rebuilt = frozenset(
        {"_profile", "_defaults", "_seed", "_precision", "_groups", "_listing", "_by_identity"}
    )

    def __init_subclass__(cls, rule: Rule | None = None) -> None:
        """`class SGD(Optimizer, rule=...)` gets its refusals and its state from the rule."""
        super().__init_subclass__()
        if rule:
            cls.definition, cls.rule, cls.profiles = rule, " ".join(rule.arguments), rule.profiles
            cls.cell_state = rule.state_of_kind("like_param")
            cls.tensor_state = rule.small_state
            cls.shows_step = "step" in rule.state

    @classmethod
    def dialect(cls, name: str | None = None, /, **choices: str) -> type[Self]:
        """The class of a dialect: a named one such as "adam.keras", and any choices beside it."""
        rule = cls.definition if name is None else BUILT_IN.get(name)
        if rule is None or rule.family != cls.definition.family:
            raise ValueError(f"{name!r} is no dialect of {cls.definition.family}")
        dialect = cls._for_rule(rule.choose(**choices), cls.__name__)
        dialect.made_by = cls, name, choices
        return dialect

    @classmethod
    def _for_rule(cls, rule: Rule, name: str) -> type[Self]:
        members = {"__init__": constructor_of(rule), "__doc__": f"{rule.summary}."}
        return new_class(name, (cls,), {"rule": rule}, lambda body: body.update(members))

    @classmethod
    def check_options(cls, options: Options) -> None:
        """Raises `ValueError` for options that the upstream refuses."""
        rule = cls.definition
        if why := rule.refusal({**rule.assumed, **rule.values_of(options)}):
            raise ValueError(why)

    def step(self, grads: Sequence[Tensor | None]) -> None:
        """Takes one gradient for each parameter, in order. None skips the parameter."""
        admitted = self._with_gradients(self._listed(grads))
        with self._whole():
            self._count_missed(grads)
            self._step_each(admitted)
            if self.definition.shared_state:
                stepped = {id(slot) for slot, _, _ in admitted if slot.array.size}
                groups = [group.slots for group in self._groups]
                for slots in groups if self.definition.count == "group" else [self._listing]:
                    self._share_state([slot for slot in slots if id(slot) in stepped][:1], slots)

    def state(self) -> list[dict[str, Array]]:
        """A copy of each parameter's state, under the names in the spec."""
        return [
            slot.copy_of_state() | ({"step": np.array(slot.steps)} if self.shows_step else {})
            for slot in self._listing
        ]

    def save(self) -> Snapshot:
        """A snapshot of options and state, without the parameters. `optim` and `fast` share it."""
        return {
            "version": SAVED_VERSION,
            "rule": self.rule,
            "options": [dict(group.options) for group in self._groups],
            "steps": [slot.steps for slot in self._listing],
            "state": [slot.copy_of_state() for slot in self._listing],
        }

    def load(self, saved: Mapping[str, object]) -> None:
        """Takes what `save` returned, for the same rule, groups and shapes."""
        slots = self._listing
        snapshot = checked_snapshot(saved, self.rule, len(self._groups), len(slots))
        options = [self._checked({**self._defaults, **each}) for each in snapshot["options"]]
        states = [self._checked_state(*pair) for pair in zip(slots, snapshot["state"], strict=True)]
        with signals_held():
            for group, checked in zip(self._groups, options, strict=True):
                group.options = checked
            for slot, state, steps in zip(slots, states, snapshot["steps"], strict=True):
                slot.state, slot.steps = state, steps

    # Groups and options. `signatures` has the public methods, with each rule's own keywords.

    def _start(
        self, params: Params, defaults: Options, profile: str, precision: Contract | None, seed: int
    ) -> None:
        self._set_up(defaults, profile, seed)
        if isinstance(params, np.ndarray | Mapping):
            raise ValueError("params must be a list of parameters or of groups")
        entries = list(params)
        groups = [dict(entry) for entry in entries if isinstance(entry, Mapping)]
        if not entries or len(groups) < len(entries):
            groups = [{"params": entries}]
        for group in groups:
            self._add_group(group.pop("params", None), group)
        self._precision = self._contract(precision)

    def _set_up(self, defaults: Options, profile: str, seed: int) -> None:
        known = {each.name: each for each in self.profiles}
        if profile not in known:
            raise ValueError(f"{self.rule} has no profile {profile!r}; it has {', '.join(known)}")
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise ValueError(f"seed must be a whole number, zero or more, not {seed!r}")
        self._profile, self._defaults, self._seed = known[profile], self._checked(defaults), seed
        self._precision = Precision()
        self._groups: list[Group] = []
        self._listing: list[Slot] = []  # those of all groups, in order
        self._by_identity: dict[int, Slot] = {}  # by the `id` of its tensor

    def _contract(self, precision: Contract | None) -> Precision:
        return Precision.of(precision, {format_of(slot.dtype) for slot in self._listing})

    def _add_group(self, params: object, options: Options) -> None:
        if not isinstance(params, Iterable) or isinstance(params, np.ndarray):
            raise ValueError('a group needs a list of parameters under "params"')
        checked = self._checked({**self._defaults, **options})
        numbered = enumerate(params, len(self._listing))
        new = [Slot(tensor, as_parameter(tensor, f"parameter {i}")) for i, tensor in numbered]
        if counts.advances(self.definition.count, False, has_joined=False) and self._listing:
            for slot in new:
                slot.steps = self._listing[0].steps
            self._share_state(self._listing[:1], new)
        with signals_held():
            self._append(new, checked)

    def _append(self, new: list[Slot], options: dict[str, object]) -> None:
        slots = [self._by_identity.setdefault(id(slot.tensor), slot) for slot in new]
        self._groups.append(Group(slots, options))
        self._listing += slots

    def _configure(self, group: int | None, options: Options) -> None:
        if group is not None and group not in range(len(self._groups)):
            raise ValueError(f"there is no group {group}; there are {len(self._groups)}")
        groups = self._groups if group is None else [self._groups[group]]
        changed = [self._checked({**each.options, **options}) for each in groups]
        with signals_held():
            for each, checked in zip(groups, changed, strict=True):
                each.options = checked

    def _checked(self, options: Options) -> dict[str, object]:
        return self.definition.checked(options)

    # A step checks all that it is given, and only then changes anything.

    def _listed(self, grads: Sequence[Given | None]) -> list[tuple[int, Slot, Given, Options]]:
        """The parameters that have a gradient, with their positions and options."""
        if len(grads) != len(self._listing):
            raise ValueError(
                f"{len(grads)} gradients were given for {len(self._listing)} parameters"
            )
        found: list[tuple[int, Slot, Given, Options]] = []
        numbered = enumerate(grads)
        for group in self._groups:
            applied: dict[object, Options] = {}  # they depend only on the format and the rank
            for slot, (index, grad) in zip(group.slots, numbered, strict=False):
                if grad is None:
                    continue
                array = slot.array
                is_as_it_was = array.shape == slot.shape and array.dtype is slot.dtype
                if not (is_as_it_was and array is slot.tensor and array.flags.writeable):
                    array = as_parameter(slot.tensor, f"parameter {index}")
                    slot.require_unchanged(array, f"parameter {index}")
                    slot.array = array
                if (options := applied.get(kind := (slot.dtype, array.ndim))) is None:
                    options = applied[kind] = self._as_applied(slot, group.options)
                found.append((index, slot, grad, options))
        return found

    def _as_applied(self, slot: Slot, options: Options) -> Options:
        """The options that this parameter's step takes. Raises `ValueError` for a refused step."""
        rule = self.definition
        if rule.ranks and len(slot.shape) not in rule.ranks:
            raise ValueError(f"{self.rule} takes no parameter of shape {slot.shape}")
        fmt, name = format_of(self._working_dtype(slot)), rule.rate.name
        if rule.largest_rate and rule.largest_rate(fmt) < options[name] < math.inf:
            raise ValueError(f"{name}={options[name]} is finite, but too large for {fmt.name}")
        if fmt is not FLOAT16 and not rule.has_automatic_options:
            return options
        values = rule.resolved(rule.values_of(options), format_of(slot.dtype))
        small = (option.name for option in rule.options if option.kept_above_zero)
        usable = {each: usable_eps(values[each], dtype_of(fmt)) for each in small}
        return {**options, **spell(rule.upstream_spellings, {**values, **usable})}

    def _with_gradients(self, listed: list[tuple[int, Slot, Tensor, Options]]) -> list[Admitted]:
        return [
            (slot, self._as_gradient(slot, grad, f"gradient {i}"), options)
            for i, slot, grad, options in listed
        ]

    def _as_gradient(self, slot: Slot, grad: object, what: str) -> Array:
        return as_matching(grad, slot.dtype, slot.shape, what)

    def _whole(self, *overwritten: Tensor) -> AbstractContextManager[None]:
        """Around the changes of a step, which may include these gradients."""
        return signals_held()

    def _count_missed(self, grads: Sequence[object]) -> None:
        """The other parameters count this step as they take it."""
        if counts.advances(self.definition.count, has_gradient=False):
            for slot, grad in zip(self._listing, grads, strict=True):
                slot.steps += grad is None

    def _step_each(self, admitted: list[Admitted]) -> None:
        for slot, grad, options in admitted:
            slot.steps += 1
            self._update(slot, grad, options)
            slot.publish()

    @abstractmethod
    def _update(self, slot: Slot, grad: Array, options: Options) -> None:
        """Step number `slot.steps`, on `slot.array` and `slot.state`. It must not refuse."""

    # State

    def _share_state(self, sources: list[Slot], slots: list[Slot]) -> None:
        for source in sources:
            for name in source.state.keys() & self.definition.shared_state:
                for slot in slots:
                    slot.state[name] = source.state[name].astype(self._state_dtype(slot, name))

    def _working_dtype(self, slot: Slot) -> Dtype:
        return slot.dtype

    def _state_dtype(self, slot: Slot, name: str) -> Dtype:
        return slot.dtype

    def _state_like_param(self) -> tuple[str, ...]:
        return self.cell_state

    def _checked_state(self, slot: Slot, state: Mapping[str, Array]) -> dict[str, Array]:
        shapes = dict.fromkeys(self._state_like_param(), slot.shape)
        for name in self.tensor_state:
            shapes[name] = np.shape(state.get(name, 0)) if self.definition.uses.shapes else ()
            sides = zip(shapes[name][::-1], slot.shape[::-1], strict=False)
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

    # Pickles and copies

    def _essentials(self) -> Fields:
        for index, slot in enumerate(self._listing):  # or the pickle would never open
            what = f"parameter {index}"
            slot.require_unchanged(as_array(slot.tensor, what), what)
        return {
            "groups": [[slot.tensor for slot in group.slots] for group in self._groups],
            "defaults": self._defaults,
            "profile": self._profile.name,
            "precision": self._precision.words,
            "began_with_a_half_format": self._precision.updates_only_halves,
            "seed": self._seed,
            "snapshot": Optimizer.save(self),
        }

    def _rebuild(self, essentials: Fields) -> None:
        self._set_up(essentials["defaults"], essentials["profile"], essentials["seed"])
        for tensors in essentials["groups"]:
            self._append([Slot(each, as_array(each, "a parameter")) for each in tensors], {})
        self._precision = replace(
            Precision.of(essentials["precision"], ()),
            updates_only_halves=essentials["began_with_a_half_format"],
        )
        Optimizer.load(self, essentials["snapshot"])
