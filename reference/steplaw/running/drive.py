"""Takes an object of the subject shape through a case."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import accumulate
from traceback import walk_tb
from typing import Any

import numpy as np

from steplaw.cases.case import (
    AddGroup,
    Case,
    Configure,
    Frame,
    Idle,
    Resume,
    Save,
    Step,
    Stop,
    Trace,
    Values,
)
from steplaw.errors import CheckError, words_of
from steplaw.numbers.arrays import Array
from steplaw.optim.reference import reference_class
from steplaw.optim.regression import Regression
from steplaw.rules.options import Spelling, spell
from steplaw.rules.rule import Rule
from steplaw.running.huge import HugeWorkspace
from steplaw.running.owners import Owners
from steplaw.running.workspace import Workspace

Watcher = Callable[[Frame | None], None]  # told each frame, and None after each unseen step


class AdapterError(CheckError):
    """steplaw's own adapter has failed, which says nothing about the subject."""


class TrespassError(Exception):
    """A step is over, and has written outside the state that an adapter keeps for the subject."""

    def __init__(self, parameters: list[int]) -> None:
        self.parameters = parameters


class Counted(ABC):
    """An adapter that can set the count. Once all else stands still, a wait is cut short."""

    @abstractmethod
    def all_but_count(self) -> list[bytes]:
        """All that a step reads or writes. It is empty if there may be more."""

    @abstractmethod
    def add_to_count(self, steps: int) -> None: ...


class Copying(ABC):
    """An adapter that keeps the parameters somewhere else too."""

    @abstractmethod
    def reload(self) -> None:
        """The caller has overwritten them."""


class Driver:
    """`build(params, **options)` makes an instance, and takes its options by `spellings`."""

    def __init__(
        self,
        rule: Rule,
        build: Callable[..., Any],
        spellings: list[Spelling],
        shows_state: bool,
        group_spellings: Sequence[Spelling] = (),
        takes_contract: bool = False,
    ) -> None:
        self._takes_contract = takes_contract
        self._rule, self._shows_state = rule, shows_state
        self._build: Callable[..., Any] = partial(Owners, build) if rule.setting_keywords else build
        self._spellings, self._group_spellings = spellings, group_spellings

    def run(self, case: Case, watcher: Watcher = lambda frame: None) -> Trace:
        trace = Trace([])

        def record(frame: Frame | None) -> None:
            if frame:
                trace.frames.append(frame)
            watcher(frame)

        memory = HugeWorkspace(case) if case.huge_size else Workspace(case)
        # Cases overflow on purpose, and standard output belongs to the report.
        with warnings.catch_warnings(), np.errstate(all="ignore"), redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            try:
                turns = [self._turns(case, memory, record)]
                if case.neighbour:
                    other = _of_neighbour(case, case.neighbour)
                    turns.append(self._turns(other, Workspace(other), lambda _: None))
                for _ in zip(*turns, strict=True):
                    pass
            except (KeyboardInterrupt, AdapterError):
                raise
            except BaseException as error:  # a subject may call sys.exit
                trace.stop = _stop(error, in_constructor=not trace.frames)
                if isinstance(error, Exception) and trace.stop.kind != "unsupported":
                    trace.after_stop = None if case.huge_size else memory.frame([])
        return trace

    def _turns(
        self, case: Case, memory: Workspace | HugeWorkspace, record: Watcher
    ) -> Iterator[None]:
        """It pauses after construction and after each operation."""
        setting, ends = dict(case.setting), list(accumulate(case.group_sizes))
        if self._takes_contract and case.precision:
            setting["precision"] = case.precision

        def built(groups: list[Values]) -> Any:
            keywords = spell(self._spellings, groups[0])
            instance = self._build(memory.views()[: ends[0]], **setting, **keywords)
            for number in range(1, len(groups)):
                add_group(instance, groups[: number + 1], groups[number])
            return instance

        def add_group(instance: Any, groups: list[Values], given: Values) -> None:
            params = memory.views()[ends[len(groups) - 2] : ends[len(groups) - 1]]
            instance.add_group(params, **_spelled(self._group_spellings, groups[-1], given))

        history = case.group_options()
        instance = built(next(history))
        record(memory.frame([]))
        yield
        for operation, groups in zip(case.operations, history, strict=True):
            state, joined, trespass = [], ends[len(groups) - 1], set[int]()
            match operation:
                case Step():
                    grads, previous = memory.lent_views(operation)
                    if isinstance(instance, Copying) and operation.overwrites:
                        instance.reload()
                    step = self._call_of(instance, operation, grads[:joined], previous)
                    trespass = _repeated(step, instance, operation, record)
                    if self._shows_state and not case.huge_size:
                        state = self._state(instance, joined)
                        state += [{} for _ in case.params[joined:] if state]
                case Configure(changes, group):
                    which = {} if group is None else {"group": group}
                    instance.configure(
                        **which, **_spelled(self._spellings, groups[group or 0], changes)
                    )
                case AddGroup(_, options):
                    add_group(instance, groups, options)
                case Save():
                    instance.save()
                case Resume():
                    assert isinstance(memory, Workspace)
                    saved = instance.save()
                    if operation.meanwhile == "loader":
                        memory.move()
                        instance = built(groups)
                        instance.load(saved)
                    memory.move()
                    if operation.meanwhile:  # on the memory that has just been left
                        extra = case.steps[0]
                        self._call_of(instance, extra, *Workspace(case).lent_views(extra))()
                    setting |= operation.setting
                    instance = built(groups)
                    instance.load(saved)
            frame = memory.frame(state)
            record(replace(frame, trespass=sorted(trespass.union(frame.trespass))))
            yield

    def _call_of(
        self, instance: Any, step: Step, grads: list[Array | None], previous: list[Array | None]
    ) -> Callable[[], object]:
        if step.sparse:
            pairs = zip(step.grads, grads, strict=True)
            return partial(
                instance.step_sparse, [g and (np.array(g.rows), view) for g, view in pairs]
            )
        if self._rule.takes_two_gradients:
            return lambda: instance.step(list(grads), list(previous))
        scaling = step.scaling
        return lambda: instance.step(list(grads), **scaling)

    def _state(self, instance: Any, count: int) -> list[dict[str, Array]]:
        try:
            shown = [each or {} for each in instance.state()]
        except NotImplementedError:
            return []
        if len(shown) != count or not all(isinstance(each, Mapping) for each in shown):
            raise TypeError("state() must return one {name: array} for each parameter")
        known = self._rule.state
        return [
            {name: np.array(each[name], np.float64) for name in known if each.get(name) is not None}
            for each in shown
        ]


def _of_neighbour(case: Case, options: Values) -> Case:
    """It has the same shapes, so that state which is shared by position or by shape fits it."""
    return replace(case.with_tensors(lambda _, values: -(values + values)), options=options)


def _repeated(
    call: Callable[[], object], instance: object, step: Step, record: Watcher
) -> set[int]:
    """Gives the parameters beside whose state it has written."""
    trespass, earlier, left = set[int](), None, step.count if isinstance(step, Idle) else 1
    while left:
        try:
            call()
        except TrespassError as error:
            trespass.update(error.parameters)
        left -= 1
        record(None)
        if left > 1 and isinstance(instance, Counted) and (now := instance.all_but_count()):
            if now == earlier:
                instance.add_to_count(left - 1)
                left = 1
            earlier = now
    return trespass


def reference_driver(rule: Rule, profile: str) -> Driver:
    reference: Callable[..., object] = (
        Regression if rule.setting_keywords else reference_class(rule)
    )
    build, takes_contract = partial(reference, profile=profile), not rule.setting_keywords
    return Driver(rule, build, rule.upstream_spellings, False, takes_contract=takes_contract)


def _spelled(spellings: Sequence[Spelling], values: Values, given: Values) -> dict[str, object]:
    """The keywords that hold any of the given options."""
    return spell((each for each in spellings if given.keys() & set(each.options)), values)


def _stop(error: BaseException, in_constructor: bool) -> Stop:
    *_, (frame, line) = walk_tb(error.__traceback__)
    origin = f"{type(error).__name__} at {frame.f_code.co_filename}:{line}"
    message = words_of(error)
    if isinstance(error, NotImplementedError):
        return Stop("unsupported", message.removeprefix("NotImplementedError: "), origin)
    refusals = (ValueError, AssertionError) if in_constructor else (ValueError,)
    return Stop("refused" if isinstance(error, refusals) else "crashed", message, origin)
