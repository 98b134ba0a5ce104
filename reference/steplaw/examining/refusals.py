"""Tells a clean refusal of a layout or a shape from a crash, whatever the exception was."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steplaw.cases.case import Case, Gradient, LaidOut, Run, Step
from steplaw.cases.checks import check_of
from steplaw.cases.narrowing import within
from steplaw.cases.position import Position
from steplaw.judging.moments import moments, same_bits
from steplaw.numbers.arrays import Dtype
from steplaw.rules.rule import Rule
from steplaw.running.subject import Subject, is_refused

PLAIN_SHAPES = ((128, 128), (4096,))


class Form(NamedTuple):
    """All that there is to a parameter and its gradient, apart from their values."""

    shape: tuple[int, ...]
    dtypes: tuple[Dtype, Dtype]
    layouts: tuple[str, str] = ("contiguous", "contiguous")


class Refusals:
    def __init__(self, rule: Rule, subject: Subject) -> None:
        self._rule, self._subject = rule, subject
        self._origins: dict[object, str | None] = {}  # of the exception, for each form tried
        self.count = 0

    def may_include(self, run: Run) -> bool:
        case, stop = run.case, run.trace.stop
        if stop is None or stop.ends_process or run.trace.after_stop is None:
            return False
        return not (
            case.setting or is_refused(self._rule, case) or check_of(self._rule, case).advice
        )

    def settled(self, run: Run) -> Run:
        """It is unsupported if one of its tensors is refused alone too, but not in a plain form."""
        case, stop = run.case, run.trace.stop
        assert stop is not None
        for form in dict.fromkeys(self._untouched(run)):
            if self._origin(case, form) != stop.origin:
                continue
            shapes = (x for x in PLAIN_SHAPES if len(x) in (self._rule.ranks or [len(x)]))
            if any(self._origin(case, Form(x, form.dtypes)) is None for x in (form.shape, *shapes)):
                self.count += 1
                return Run(case, replace(run.trace, stop=replace(stop, kind="unsupported")))
        return run

    def _untouched(self, run: Run) -> Iterator[Form]:
        """None, unless each other tensor has taken its whole step, as earlier in a loop."""
        case, left = run.case, run.trace.after_stop
        assert left is not None
        trace = replace(run.trace, frames=[*run.trace.frames, left])
        with np.errstate(all="ignore"):
            *_, last = moments(Position.at_start(self._rule, case), trace)
        if last.frame is not left or left.trespass or left.overwritten:
            return
        is_as_before = [same_bits(*x).all() for x in zip(last.before, left.params, strict=True)]
        for index, is_untouched in enumerate(is_as_before):
            compared = last.comparisons.get(index)
            if not is_untouched and (not compared or any(each.wrong.any() for each in compared)):
                return
        operation = case.operations[last.operation] if last.operation >= 0 else None
        for index in np.flatnonzero(is_as_before).tolist():
            tensor = case.params[index]
            grad = operation.grads[index] if isinstance(operation, Step) else tensor
            if grad is not None:
                dtypes = tensor.values.dtype, grad.values.dtype
                yield Form(tensor.values.shape, dtypes, (tensor.layout, grad.layout))

    def _origin(self, like: Case, form: Form) -> str | None:
        """Where one step on such a tensor of ones raises, under the options of `like`."""
        key = form, repr(like.options)
        if key not in self._origins:
            p, g = (np.ones(form.shape, dtype) for dtype in form.dtypes)
            previous = g if self._rule.takes_two_gradients else None
            step = Step((Gradient(g, form.layouts[1], previous=previous),))
            params = (LaidOut(p, form.layouts[0]),)
            made = Case(like.options, params, (step,), like.id, precision=like.precision)
            stop = self._subject.run(within(self._rule, like.domain, made) or made).stop
            self._origins[key] = stop.origin if stop else None
        return self._origins[key]
