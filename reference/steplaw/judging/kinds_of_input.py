"""The kinds of tensor that a case has, and those on which a wrong step would have shown."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.cases.case import Case, Run, Step, Values
from steplaw.cases.position import Position
from steplaw.cases.rehearsal import decay_of
from steplaw.judging.moments import Moment, moments
from steplaw.numbers.arrays import Array, format_of
from steplaw.rules.rule import Rule

LARGE = 1 << 16  # cells


def kinds_in(rule: Rule, case: Case) -> set[str]:
    """Of the tensors that have cells and a gradient."""
    if len(case.group_sizes) > 1 or case.huge_size:
        return set()
    steps = [each for each in case.operations[:1] if isinstance(each, Step)]
    stepped = (index for index in range(len(case.params)) for step in steps if step.grads[index])
    return {
        kind
        for index in ([0] if case.setting else stepped)
        if case.params[index].values.size
        for kind in kinds_of(rule, case.params[index].values, case.options)
    }


@np.errstate(all="ignore")
def kinds_judged(
    rule: Rule, run: Run, seen: Iterable[Moment] | None, wanted: Collection[str]
) -> set[str]:
    """Those among them on which a subject fails if it stands still, and if it only decays."""
    found: set[str] = set()
    for moment in seen or moments(Position.at_start(rule, run.case), run.trace):
        for index, bounds in moment.position.stepped.items():
            options = moment.position.options_of(index)
            if not (new := {*kinds_of(rule, moment.before[index], options)} & {*wanted} - found):
                continue
            before, refuses = flat(moment.before[index]), bounds.allowed.refuses
            decay = 0 if run.case.setting or not before.any() else _decay(rule, (*options.items(),))
            if (refuses(before) & refuses(before * (1 - decay))).any():
                found |= new
        if len(found) == len(wanted):
            break
    return found


@lru_cache(256)
def _decay(rule: Rule, options: tuple[tuple[str, float], ...]) -> float:
    return decay_of(rule, dict(options))


def kinds_of(rule: Rule, values: Array, options: Values) -> Iterator[str]:
    yield f"{format_of(values.dtype).name} parameters"
    yield f"tensors of {values.ndim} dimension{'s' * (values.ndim != 1)}"
    if values.size > LARGE:
        yield f"tensors of more than {LARGE:,} cells"
    if rule.uses.shapes and values.ndim == 2:
        rows, columns = values.shape
        if min(rows, columns) == 1:
            yield "matrices of one row or column"
        else:
            yield f"{'tall' if rows > columns else 'wide' if rows < columns else 'square'} matrices"
    for option in rule.options:
        if option.off is not None:
            setting = "off" if options[option.name] == option.off else "on"
            yield f"steps with {option.name} {setting}"
