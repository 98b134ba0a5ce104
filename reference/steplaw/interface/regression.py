"""Options, refusals, progress, save and load of the partitioned regression trainer."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import ClassVar, TypeAlias, TypedDict, Unpack

import numpy as np

from steplaw.interface.interrupts import signals_held, undone_on_error
from steplaw.interface.optimizer import Options
from steplaw.interface.pickles import TRAINER_ATTRIBUTES, Fields, Picklable
from steplaw.interface.slots import Slot
from steplaw.numbers.arrays import (
    Array,
    Tensor,
    as_array,
    as_matching,
    as_parameter,
    usable_eps,
)
from steplaw.numbers.profiles import PLAIN, Profile
from steplaw.rules.regression import REGRESSION
from steplaw.rules.rule import Rule

Coordinates: TypeAlias = Sequence[int] | Array

SAVED_VERSION = 1


@dataclass(frozen=True)
class Progress:
    """Where training stands. It is common to all owners, those without coordinates included."""

    epoch: int = 0  # whole passes over the rows
    update: int = 0  # steps taken
    cursor: int = 0  # the row that the next step trains on

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if type(value) is not int or value < 0:
                raise ValueError(f"{name} must be a whole number, zero or more, not {value!r}")

    @classmethod
    def from_counters(cls, counters: Mapping[str, int]) -> "Progress":
        if missing := sorted({field.name for field in fields(cls)} - counters.keys()):
            raise ValueError(f"the saved progress lacks its {missing[0]}")
        return cls(counters["epoch"], counters["update"], counters["cursor"])

    def advanced(self, rows: int) -> "Progress":
        passes, cursor = divmod(self.cursor + 1, rows)
        return Progress(self.epoch + passes, self.update + 1, cursor)


def checked_coordinates(coordinates: Coordinates, count: int, what: str) -> Array:
    held = np.array(coordinates)
    if held.ndim != 1 or (held.size and held.dtype.kind not in "iu"):
        raise ValueError(f"{what} must be a list of whole coordinate numbers")
    outside = held[(held < 0) | (held >= count)]
    if outside.size:
        raise ValueError(f"{what} lists coordinate {outside[0]}, but there are {count} coordinates")
    return held.astype(np.intp, copy=False)


def checked_placement(placement: Iterable[Coordinates], count: int) -> list[Array]:
    """Each owner's coordinates, once it is certain that every coordinate has exactly one owner."""
    shares = [
        checked_coordinates(held, count, f"the share of owner {owner}")
        for owner, held in enumerate(placement)
    ]
    if not shares:
        raise ValueError("a placement needs at least one owner")
    owners = np.bincount(np.concatenate(shares), minlength=count)
    if (owners > 1).any():
        raise ValueError(
            f"shares overlap: coordinate {(owners > 1).argmax()} is listed more than once"
        )
    if not owners.all():
        raise ValueError(f"coordinate {owners.argmin()} is missing from the placement")
    return shares


class RegressionOptions(TypedDict, total=False):
    lr: float
    momentum: float
    accumulator: str
    eps: float


class RegressionSnapshot(TypedDict):
    version: int
    rule: str
    options: dict[str, object]
    progress: dict[str, int]
    accumulators: Array  # in the order of the coordinates


class Regression(Picklable):
    """Trains `params`, one vector for each owner, in place. `ValueError` has changed nothing.

    `placement[o]` lists the coordinates that owner `o` holds, in the order of its vector.
    `inputs` has a row for each target and a column for each coordinate.
    `momentum` counts only under the accumulator "momentum", and `eps` only under "adagrad".
    """

    definition: ClassVar[Rule] = REGRESSION
    rule: ClassVar[str] = REGRESSION.name
    profiles: ClassVar[tuple[Profile, ...]] = (PLAIN,)
    cell_state: ClassVar[tuple[str, ...]] = ("accumulator",)
    _rebuilt = TRAINER_ATTRIBUTES

    def __init__(
        self,
        params: Iterable[Tensor],
        inputs: Tensor,
        targets: Tensor,
        placement: Iterable[Coordinates],
        lr: float,
        momentum: float = 0.0,
        accumulator: str = "momentum",
        eps: float = 1e-10,
        *,
        profile: str = "plain",
    ) -> None:
        if profile != PLAIN.name:
            raise ValueError(f"{self.rule} has no profile {profile!r}; it has {PLAIN.name}")
        self._options: Options = REGRESSION.checked(
            {"lr": lr, "momentum": momentum, "accumulator": accumulator, "eps": eps}
        )
        self._owners = [Slot(p, as_parameter(p, f"parameter {i}")) for i, p in enumerate(params)]
        shares = list(placement)
        if len(shares) != len(self._owners):
            raise ValueError(f"the placement has {len(shares)} owners, params {len(self._owners)}")
        self.width = sum(owner.array.size for owner in self._owners)
        self._placement = checked_placement(shares, self.width)
        self.dtype = self._owners[0].array.dtype
        self._read_weights()
        vectors = [id(owner.tensor) for owner in self._owners if owner.array.size]
        if len(set(vectors)) < len(vectors):
            raise ValueError("params lists one vector for two owners")
        self._inputs, self._targets = self._checked_data(inputs, targets)
        self._accumulators = [np.zeros(len(held), self.dtype) for held in self._placement]
        self._progress = Progress()

    def step(self) -> None:
        """Trains on the row at the cursor, and advances. Ctrl-C leaves a whole step, or none."""
        weights, progress = self._read_weights(), self._progress
        held = [*weights, *self._accumulators]
        before = [each.copy() for each in held]

        def undo() -> None:
            for array, old in zip(held, before, strict=True):
                array[...] = old
            self._publish()
            self._progress = progress

        with undone_on_error(undo):
            self._train(weights, self._inputs[progress.cursor], self._targets[progress.cursor, ...])
            self._publish()
            self._progress = progress.advanced(len(self._targets))

    def configure(self, **options: Unpack[RegressionOptions]) -> None:
        """Changes options. The accumulator rule is fixed: it gives the state its meaning."""
        changed = REGRESSION.checked({**self._options, **options})
        if changed["accumulator"] != self._options["accumulator"]:
            raise ValueError("the accumulator rule cannot be changed during a run")
        self._options = changed

    def state(self) -> list[dict[str, Array]]:
        """A copy of each owner's accumulators, with the epoch, update and cursor."""
        counters = asdict(self._progress)
        return [
            {"accumulator": held.copy()} | {name: np.array(n) for name, n in counters.items()}
            for held in self._accumulators
        ]

    def weights(self) -> Array:
        """A copy of all weights, in the order of the coordinates."""
        return self._gathered(self._read_weights())

    def save(self) -> RegressionSnapshot:
        """A snapshot without the weights. It names no owner, so it loads under any placement."""
        return {
            "version": SAVED_VERSION,
            "rule": self.rule,
            "options": dict(self._options),
            "progress": asdict(self._progress),
            "accumulators": self._gathered(self._accumulators),
        }

    def load(self, saved: Mapping[str, object], weights: Tensor | None = None) -> None:
        """Takes what `save()` returned and, if the weights are to be set too, `weights()`."""
        options, progress = self._checked_saved(saved)
        accumulators = self._scattered(saved["accumulators"], "the saved accumulator vector")
        targets = self._read_weights()
        shares = targets if weights is None else self._scattered(weights, "the saved weight vector")
        with signals_held():
            for target, share in zip(targets, shares, strict=True):
                target[...] = share
            self._publish()
            self._options, self._progress, self._accumulators = options, progress, accumulators

    @classmethod
    def check_options(cls, options: Options) -> None:
        """Raises `ValueError` for options that the constructor refuses."""
        REGRESSION.checked(options)

    @property
    def _applied(self) -> Options:
        return {**self._options, "eps": usable_eps(self._options["eps"], self.dtype)}

    @abstractmethod
    def _train(self, weights: list[Array], row: Array, target: Array) -> None:
        """One step, in place on `weights` and `self._accumulators`. It must not refuse."""

    def _checked_data(self, inputs: Tensor, targets: Tensor) -> tuple[Array, Array]:
        listed = inputs if isinstance(inputs, list) else []
        for index, row in enumerate(listed):
            if np.size(row) != self.width:
                raise ValueError(f"row {index} has {np.size(row)} inputs, not {self.width}")
        table = as_array(inputs, "inputs")
        if table.ndim != 2 or not len(table):
            raise ValueError(
                f"inputs must be a table of one row or more, not of shape {table.shape}"
            )
        if table.shape[1] != self.width:
            raise ValueError(f"rows have {table.shape[1]} inputs, not {self.width}")
        column = as_array(targets, "targets")
        if column.shape != (len(table),):
            raise ValueError(f"targets has shape {column.shape}, but there are {len(table)} rows")
        for what, array in {"inputs": table, "targets": column}.items():
            if array.dtype != self.dtype:
                raise ValueError(f"{what} has format {array.dtype}, the weights {self.dtype}")
        return table, column

    def _checked_saved(self, saved: object) -> tuple[Options, Progress]:
        if not isinstance(saved, Mapping) or saved.get("rule") != self.rule:
            raise ValueError(f"this is not something that {self.rule}'s save() returned")
        if saved.get("version") != SAVED_VERSION:
            raise ValueError(f"saved state has version {saved.get('version')}, not {SAVED_VERSION}")
        if missing := sorted({"options", "progress", "accumulators"} - saved.keys()):
            raise ValueError(f"saved state lacks its {missing[0]}")
        progress = Progress.from_counters(saved["progress"])
        if progress.cursor >= len(self._targets):
            raise ValueError(
                f"saved cursor {progress.cursor} is past the {len(self._targets)} rows"
            )
        return REGRESSION.checked(saved["options"]), progress

    def _read_weights(self) -> list[Array]:
        """Each owner's vector as it is now: the caller may have changed it since the last step."""
        for index, (owner, held) in enumerate(zip(self._owners, self._placement, strict=True)):
            owner.array = as_parameter(owner.tensor, f"parameter {index}")
            if owner.array.dtype != self.dtype:
                raise ValueError(f"parameter {index} is {owner.array.dtype}, not {self.dtype}")
            if owner.array.shape != held.shape:
                found = f"parameter {index} has shape {owner.array.shape}"
                raise ValueError(f"{found}, but its owner holds {len(held)} coordinates")
        return [owner.array for owner in self._owners]

    def _publish(self) -> None:
        for owner in self._owners:
            owner.publish()

    def _essentials(self) -> Fields:
        self._read_weights()  # it refuses a changed shape, with which the pickle would never open
        return {
            "params": [owner.tensor for owner in self._owners],
            "inputs": self._inputs,
            "targets": self._targets,
            "placement": self._placement,
            "snapshot": Regression.save(self),
        }

    def _rebuild(self, essentials: Fields) -> None:
        given = (essentials[name] for name in ("params", "inputs", "targets", "placement"))
        Regression.__init__(self, *given, **essentials["snapshot"]["options"])
        Regression.load(self, essentials["snapshot"])

    def _gathered(self, shares: Sequence[Array]) -> Array:
        whole = np.empty(self.width, self.dtype)
        for held, share in zip(self._placement, shares, strict=True):
            whole[held] = share
        return whole

    def _scattered(self, vector: object, what: str) -> list[Array]:
        whole = as_matching(vector, self.dtype, (self.width,), what)
        return [whole[held] for held in self._placement]
