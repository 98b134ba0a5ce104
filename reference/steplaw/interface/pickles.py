"""Pickles and copies. They hold an optimizer's snapshot and public names, and nothing internal."""

import copyreg
import sys
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict
from operator import methodcaller
from pkgutil import resolve_name
from typing import Any, ClassVar, TypeAlias

Fields: TypeAlias = Mapping[str, Any]  # as a pickle brings them

PICKLE_VERSION = 2  # version 1 is an instance's attributes, as releases before 0.2 pickled them
TRAINER_ATTRIBUTES = frozenset(
    {"_options", "_owners", "width", "dtype", "_placement"}
    | {"_inputs", "_targets", "_accumulators", "_progress"}
)


class NamedInPublic(ABCMeta):
    """Such a class is pickled as `steplaw.fast:SGD`, whichever file defines it."""

    # For a class that `dialect` has made: the class that it was called on, and its arguments.
    made_by: tuple[type, str | None, Mapping[str, str]]


def _reduced(cls: NamedInPublic) -> str | tuple[Callable[..., NamedInPublic], tuple[object]]:
    if "made_by" in vars(cls):
        base, name, choices = cls.made_by
        return methodcaller("dialect", name, **choices), (base,)
    for home in ("steplaw.optim", "steplaw.fast"):
        if getattr(sys.modules.get(home), cls.__name__, None) is cls:
            return resolve_name, (f"{home}:{cls.__name__}",)
    return cls.__qualname__  # a user's subclass is pickled as any class is


copyreg.pickle(NamedInPublic, _reduced)


class Picklable(metaclass=NamedInPublic):
    _rebuilt: ClassVar[frozenset[str]]  # the attributes that `_rebuild` sets

    @abstractmethod
    def _essentials(self) -> Fields:
        """The parameters, the snapshot, and whatever else `_rebuild` needs."""

    @abstractmethod
    def _rebuild(self, essentials: Fields) -> None: ...

    def __getstate__(self) -> Fields:
        of_subclass = {name: x for name, x in vars(self).items() if name not in self._rebuilt}
        return {"version": PICKLE_VERSION, **self._essentials(), "attributes": of_subclass}

    def __setstate__(self, state: Fields) -> None:
        if "_groups" in state or "_owners" in state:
            state = _from_version_1(state, type(self))
        if state["version"] != PICKLE_VERSION:
            raise ValueError(f"the pickle has version {state['version']}, not {PICKLE_VERSION}")
        vars(self).update(state["attributes"])
        self._rebuild(state)


def _from_version_1(old: Fields, cls: Any) -> Fields:
    """Its objects must still be found under their old names, which tests/release_2 sees to."""
    if "_owners" in old:
        essentials, internal = _of_trainer(old), TRAINER_ATTRIBUTES
    else:
        essentials, internal = _of_optimizer(old, cls.rule), _OF_OPTIMIZER
    of_subclass = {name: value for name, value in old.items() if name not in internal}
    return {"version": PICKLE_VERSION, **essentials, "attributes": of_subclass}


_OF_OPTIMIZER = frozenset(
    {"_profile", "_defaults", "_groups", "_listing", "_by_identity", "_sweeper"}
    | {"_precision", "_seed", "_hidden_state", "_grad_scale"}
)


def _of_optimizer(old: Fields, rule: str) -> Fields:
    groups, precision = old["_groups"], old.get("_precision")
    slots = [slot for group in groups for slot in group.slots]
    return {
        "groups": [[slot.tensor for slot in group.slots] for group in groups],
        "defaults": old["_defaults"],
        "profile": old["_profile"].name,
        "precision": precision.words if precision else {},
        "began_with_a_half_format": bool(precision and precision.updates_only_halves),
        "seed": old.get("_seed", 0),
        "snapshot": {
            "version": 1,
            "rule": rule,
            "options": [group.options for group in groups],
            "steps": [slot.steps for slot in slots],
            "state": [slot.state for slot in slots],
        },
    }


def _of_trainer(old: Fields) -> Fields:
    accumulators = old["_inputs"][0].copy()  # it has the width and the format
    for held, share in zip(old["_placement"], old["_accumulators"], strict=True):
        accumulators[held] = share
    return {
        "params": [owner.tensor for owner in old["_owners"]],
        "inputs": old["_inputs"],
        "targets": old["_targets"],
        "placement": old["_placement"],
        "snapshot": {
            "version": 1,
            "rule": "regression",
            "options": old["_options"],
            "progress": asdict(old["_progress"]),
            "accumulators": accumulators,
        },
    }
