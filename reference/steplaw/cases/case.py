"""A case is a sequence of operations, fixed in advance. A trace is what a subject did with it."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import starmap
from typing import Any, Literal, TypeAlias

import numpy as np

from steplaw.cases.domain import EVERYTHING, Domain
from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import UNDECLARED, Precision
from steplaw.rules.options import Values as Values

Setting: TypeAlias = Mapping[str, Any]  # more keywords for a constructor: arrays, and lists

# Beside "contiguous", and "broadcast" for a gradient. running/memory.py lays them out.
LAYOUTS = ("misaligned", "strided", "padded", "transposed", "channels-last", "reversed")


@dataclass(frozen=True, eq=False)
class LaidOut:
    values: Array
    layout: str = "contiguous"


@dataclass(frozen=True, eq=False)
class Gradient(LaidOut):
    rows: Array | None = None  # if sparse: the indices that `values` holds one row for
    previous: Array | None = None  # if the rule takes two: the gradient at the previous point
    onto: Array | None = None  # if the caller has just overwritten the parameter: with what


@dataclass(frozen=True, eq=False)
class Step:
    grads: tuple[Gradient | None, ...]
    _: KW_ONLY
    grad_scale: float | None = None  # what the gradients must be divided by
    found_inf: bool = False  # the step must be skipped

    @property
    def scaling(self) -> dict[str, object]:
        """The keywords for a subject's `step`."""
        keywords = {"grad_scale": self.grad_scale, "found_inf": self.found_inf}
        return {name: value for name, value in keywords.items() if value}

    @property
    def overwrites(self) -> bool:
        return any(grad is not None and grad.onto is not None for grad in self.grads)

    @property
    def sparse(self) -> bool:
        return any(grad is not None and grad.rows is not None for grad in self.grads)


@dataclass(frozen=True, eq=False)
class Idle(Step):
    """The same step `count` times, seen only at the end. All data are zero, so only time passes."""

    count: int = 1


@dataclass(frozen=True, eq=False)
class Configure:
    changes: Values
    group: int | None = None  # None: every group


@dataclass(frozen=True, eq=False)
class AddGroup:
    """The next `count` parameters join. Until then they have no gradients."""

    count: int
    options: Values  # where they differ from the constructor's


@dataclass(frozen=True, eq=False)
class Save:
    """Save, and go on with the same instance."""


@dataclass(frozen=True, eq=False)
class Resume:
    """Save, build a new instance on copies of the parameters, and load."""

    setting: Setting = field(default_factory=dict)  # changes to the case's setting
    # Who takes a step on other memory before the load: the instance that saved, or one that loaded.
    meanwhile: Literal["saver", "loader"] | None = None


Operation: TypeAlias = Step | Configure | AddGroup | Save | Resume


def reconfigured(groups: list[Values], change: Configure) -> list[Values]:
    return [
        {**old, **change.changes} if change.group in (None, number) else old
        for number, old in enumerate(groups)
    ]


@dataclass(frozen=True, eq=False)
class Case:
    options: Values
    params: tuple[LaidOut, ...]
    operations: tuple[Operation, ...]
    id: str = ""  # level/check/label
    about: tuple[str, ...] = ()  # options without which the case is pointless
    dyadic: bool = False  # a result that cannot round must be exact
    reuses_gradients: bool = False  # each step's gradients are written over the last step's
    listed_twice: bool = False  # the parameters are one array
    setting: Setting = field(default_factory=dict)
    domain: Domain = EVERYTHING  # which any case that is made from it must keep to
    huge_size: int = 0  # if set, the tensors are spread over so many cells (running/huge.py)
    precision: Precision = UNDECLARED
    neighbour: Values | None = None  # the options of a second instance, which steps in turn

    @property
    def check(self) -> str:
        return self.id.rpartition("/")[0]

    @property
    def fmt(self) -> Format:
        return self.format_of(0)

    def format_of(self, parameter: int | None) -> Format:
        return format_of(self.params[parameter or 0].values.dtype)

    @property
    def steps(self) -> list[Step]:
        return [each for each in self.operations if isinstance(each, Step)]

    @property
    def cost(self) -> int:
        """Roughly the work of running and judging it, in idle steps."""
        cells = sum(30 + param.values.size // max(30, self.domain.cells) for param in self.params)
        cells += self.huge_size
        return sum(cells + (step.count if isinstance(step, Idle) else 0) for step in self.steps)

    def gradients(self) -> list[Gradient]:
        return [grad for step in self.steps for grad in step.grads if grad is not None]

    def arrays(self) -> list[Array]:
        """All the floats that a subject is given."""
        second = [x for g in self.gradients() for x in (g.previous, g.onto) if x is not None]
        tables = [each for each in self.setting.values() if isinstance(each, np.ndarray)]
        return [*(each.values for each in (*self.params, *self.gradients())), *second, *tables]

    def with_gradients(self, change: Callable[[Step], Iterable[Gradient | None]]) -> "Case":
        steps = {each: replace(each, grads=tuple(change(each))) for each in set(self.steps)}
        operations = (steps[each] if isinstance(each, Step) else each for each in self.operations)
        return replace(self, operations=tuple(operations))

    def with_parameters(self, kept: Sequence[int]) -> "Case":
        fewer = self.with_gradients(lambda step: [step.grads[i] for i in kept])
        return replace(fewer, params=tuple(self.params[i] for i in kept))

    def with_tensors(self, change: Callable[[int, Array], Array]) -> "Case":
        """Each parameter and its gradients are changed alike. `change` is told its index."""

        def changed(index: int, grad: Gradient | None) -> Gradient | None:
            if grad is None:
                return None
            previous, onto = (
                x if x is None else change(index, x) for x in (grad.previous, grad.onto)
            )
            return replace(grad, values=change(index, grad.values), previous=previous, onto=onto)

        params = (replace(p, values=change(i, p.values)) for i, p in enumerate(self.params))
        case = self.with_gradients(lambda step: starmap(changed, enumerate(step.grads)))
        return replace(case, params=tuple(params))

    @property
    def overwrites(self) -> bool:
        return any(step.overwrites for step in self.steps)

    def without_overwriting(self, parameters: Container[int] | None = None) -> "Case":
        """Of those parameters, or of any."""
        spared = range(len(self.params)) if parameters is None else parameters
        return self.with_gradients(
            lambda step: (
                replace(g, onto=None) if g and index in spared else g
                for index, g in enumerate(step.grads)
            )
        )

    def steps_through(self, operation: int) -> int:
        """How many steps have been taken once that operation is over."""
        steps = replace(self, operations=self.operations[: operation + 1]).steps
        return sum(step.count if isinstance(step, Idle) else 1 for step in steps)

    @property
    def group_sizes(self) -> list[int]:
        added = [each.count for each in self.operations if isinstance(each, AddGroup)]
        return [len(self.params) - sum(added), *added]

    def group_options(self) -> Iterator[list[Values]]:
        """Those of each group: at the start, and after each operation."""
        groups = [self.options]
        yield groups
        for each in self.operations:
            if isinstance(each, AddGroup):
                groups = [*groups, {**self.options, **each.options}]
            elif isinstance(each, Configure):
                groups = reconfigured(groups, each)
            yield groups

    def all_options(self) -> list[Values]:
        """Every set that some group has at some time."""
        return list({id(each): each for groups in self.group_options() for each in groups}.values())

    def controls(self) -> list["Case"]:
        """The runs to compare with: the unbroken one, twice, to tell whether it repeats."""
        breaks = [each for each in self.operations if isinstance(each, Save | Resume)]
        if not breaks or any(isinstance(x, Resume) and (x.setting or x.meanwhile) for x in breaks):
            return []
        unbroken = tuple(each for each in self.operations if each not in breaks)
        return [replace(self, id=f"{self.id}+{run}", operations=unbroken) for run in (1, 2)]


@dataclass(eq=False)
class Frame:
    """What could be seen after one operation."""

    params: list[Array]
    state: list[dict[str, Array]] = field(default_factory=list)  # empty if it is not shown
    overwritten: dict[int, Array] = field(default_factory=dict)  # gradients that changed
    trespass: list[int] = field(default_factory=list)  # parameters whose guard cells changed
    aliased: list[int] = field(default_factory=list)  # parameters whose earlier gradient changed


@dataclass(frozen=True)
class Stop:
    kind: Literal["refused", "unsupported", "crashed", "timed-out"]
    message: str
    origin: str = ""  # where it was raised, if that is known
    ends_process: bool = False


@dataclass(eq=False)
class Trace:
    """Frame 0 follows construction, and frame n + 1 operation n. A stop ends the frames early."""

    frames: list[Frame]
    stop: Stop | None = None
    controls: list["Trace"] = field(default_factory=list)
    leaves_thread: bool = False
    after_stop: Frame | None = None  # what an exception has left in memory


@dataclass(frozen=True, eq=False)
class Run:
    case: Case
    trace: Trace

    @property
    def has_stepped(self) -> bool:
        """Whether the subject came through a step that had cells to update."""
        done = self.case.operations[: max(len(self.trace.frames) - 1, 0)]
        steps = (each for each in done if isinstance(each, Step))
        has_own_data = bool(self.case.setting)
        return any(has_own_data or (g and g.values.size) for step in steps for g in step.grads)
