"""Takes an object of the subject shape through a case."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from steplaw.interface.tensors import Array
from steplaw.oracle.case import Case, Configure, Frame, Idle, Resume, Save, Step, Stop, Trace
from steplaw.oracle.rule import Rule, Spelling, spell
from steplaw.oracle.running.memory import Placed
from steplaw.oracle.running.workspace import Workspace


class Driver:
    """`build(params, **options)` makes an instance, and takes its options by `spellings`."""

    def __init__(
        self, rule: Rule, build: Callable[..., Any], spellings: list[Spelling], shows_state: bool
    ) -> None:
        self._rule, self._build = rule, rule.adapt(build)
        self._spellings, self._shows_state = spellings, shows_state

    def run(self, case: Case) -> Trace:
        trace = Trace([])
        # Cases overflow on purpose, and standard output belongs to the report.
        with warnings.catch_warnings(), np.errstate(all="ignore"), redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            try:
                for frame in self._frames(case):
                    trace.frames.append(frame)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a subject may call sys.exit
                trace.stop = _stop(error)
        return trace

    def _frames(self, case: Case) -> Iterator[Frame]:
        memory, options, setting = Workspace(case), dict(case.options), dict(case.setting)
        instance = self._build(memory.views(), **setting, **spell(self._spellings, options))
        yield memory.frame([])
        for operation in case.operations:
            state = []
            match operation:
                case Step():
                    self._step(instance, operation, *memory.lend(operation))
                    state = self._state(instance, len(case.params))
                case Configure(changes):
                    options |= changes
                    changed = [s for s in self._spellings if changes.keys() & set(s.options)]
                    instance.configure(**spell(changed, options))
                case Save():
                    instance.save()
                case Resume():
                    saved = instance.save()
                    memory.move()
                    setting |= operation.setting
                    keywords = spell(self._spellings, options)
                    instance = self._build(memory.views(), **setting, **keywords)
                    instance.load(saved)
            yield memory.frame(state)

    def _step(
        self, instance: Any, step: Step, grads: list[Placed | None], previous: list[Placed | None]
    ) -> None:
        views = _views(grads)
        if step.sparse:
            pairs = zip(step.grads, views, strict=True)
            instance.step_sparse([grad and (np.array(grad.rows), view) for grad, view in pairs])
            return
        second = [_views(previous)] if self._rule.takes_two_gradients else []
        for _ in range(step.count if isinstance(step, Idle) else 1):
            instance.step(list(views), *second)

    def _state(self, instance: Any, count: int) -> list[dict[str, Array]]:
        if not self._shows_state:
            return []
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


def _views(placed: list[Placed | None]) -> list[Array | None]:
    return [None if each is None else each.view() for each in placed]


def _stop(error: BaseException) -> Stop:
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, NotImplementedError):
        return Stop("unsupported", str(error) or message)
    return Stop("refused" if isinstance(error, ValueError) else "crashed", message)
