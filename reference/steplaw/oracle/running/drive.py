"""Takes an object of the subject shape through a case."""

import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from traceback import walk_tb
from typing import Any

import numpy as np

from steplaw.interface.tensors import Array
from steplaw.oracle.case import Case, Configure, Frame, Idle, Resume, Save, Step, Stop, Trace
from steplaw.oracle.errors import CheckError, words_of
from steplaw.oracle.rule import Rule, Spelling, spell
from steplaw.oracle.running.huge import HugeWorkspace
from steplaw.oracle.running.workspace import Workspace

Watcher = Callable[[Frame | None], None]  # told each frame, and None after each unseen step


class AdapterError(CheckError):
    """steplaw's own adapter has failed, which says nothing about the subject."""


class Driver:
    """`build(params, **options)` makes an instance, and takes its options by `spellings`."""

    def __init__(
        self, rule: Rule, build: Callable[..., Any], spellings: list[Spelling], shows_state: bool
    ) -> None:
        self._rule, self._build = rule, rule.adapt(build)
        self._spellings, self._shows_state = spellings, shows_state

    def run(self, case: Case, watcher: Watcher = lambda frame: None) -> Trace:
        trace = Trace([])

        def record(frame: Frame | None) -> None:
            if frame:
                trace.frames.append(frame)
            watcher(frame)

        # Cases overflow on purpose, and standard output belongs to the report.
        with warnings.catch_warnings(), np.errstate(all="ignore"), redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            try:
                self._drive(case, record)
            except (KeyboardInterrupt, AdapterError):
                raise
            except BaseException as error:  # a subject may call sys.exit
                trace.stop = _stop(error)
        return trace

    def _drive(self, case: Case, record: Watcher) -> None:
        memory = HugeWorkspace(case) if case.huge_size else Workspace(case)
        options, setting = dict(case.options), dict(case.setting)
        instance = self._build(memory.views(), **setting, **spell(self._spellings, options))
        record(memory.frame([]))
        for operation in case.operations:
            state = []
            match operation:
                case Step():
                    grads, previous = memory.lent_views(operation)
                    for _ in range(operation.count if isinstance(operation, Idle) else 1):
                        self._step(instance, operation, grads, previous)
                        record(None)
                    if self._shows_state and not case.huge_size:
                        state = self._state(instance, len(case.params))
                case Configure(changes):
                    options |= changes
                    changed = [s for s in self._spellings if changes.keys() & set(s.options)]
                    instance.configure(**spell(changed, options))
                case Save():
                    instance.save()
                case Resume():
                    assert isinstance(memory, Workspace)
                    saved = instance.save()
                    memory.move()
                    setting |= operation.setting
                    keywords = spell(self._spellings, options)
                    instance = self._build(memory.views(), **setting, **keywords)
                    instance.load(saved)
            record(memory.frame(state))

    def _step(
        self, instance: Any, step: Step, grads: list[Array | None], previous: list[Array | None]
    ) -> None:
        if step.sparse:
            pairs = zip(step.grads, grads, strict=True)
            instance.step_sparse([grad and (np.array(grad.rows), view) for grad, view in pairs])
        elif self._rule.takes_two_gradients:
            instance.step(list(grads), list(previous))
        else:
            instance.step(list(grads))

    def _state(self, instance: Any, count: int) -> list[dict[str, Array]]:
        try:
            shown = [each or {} for each in instance.state()]
        except NotImplementedError:
            return []
        if len(shown) != count or not all(isinstance(each, Mapping) for each in shown):
            raise TypeError("state() must return one {name: array} for each parameter")
        known = self._rule.state_names
        return [
            {name: np.array(each[name], np.float64) for name in known if each.get(name) is not None}
            for each in shown
        ]


def _stop(error: BaseException) -> Stop:
    *_, (frame, line) = walk_tb(error.__traceback__)
    origin = f"{type(error).__name__} at {frame.f_code.co_filename}:{line}"
    message = words_of(error)
    if isinstance(error, NotImplementedError):
        return Stop("unsupported", message.removeprefix("NotImplementedError: "), origin)
    return Stop("refused" if isinstance(error, ValueError) else "crashed", message, origin)
