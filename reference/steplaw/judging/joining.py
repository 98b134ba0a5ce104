"""Many small tensors are judged much more quickly as one, where the rule treats each cell alone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from steplaw.cases.case import Frame, Gradient, LaidOut, Run, Step
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule


def joined(rule: Rule, run: Run) -> Run:
    """Parameters that get the same steps, end to end. It is right if and only if `run` is."""
    case, frames = run.case, run.trace.frames
    is_by_tensor = rule.uses.couples_cells or rule.small_state or case.precision.code
    is_special = rule.takes_two_gradients or bool(rule.writes_gradients) or case.listed_twice
    is_special |= case.overwrites
    if len(case.params) == 1 or len(case.group_sizes) > 1 or is_by_tensor or is_special:
        return run
    by_steps: dict[object, list[int]] = {}
    for index, param in enumerate(case.params):
        gaps = (step.grads[index] is None for step in case.steps)
        by_steps.setdefault((param.values.dtype, *gaps), []).append(index)
    sets = list(by_steps.values())
    if len(sets) == len(case.params) or not all(_is_plain(rule, each, sets) for each in frames):
        return run

    def gradients(step: Step) -> Iterable[Gradient | None]:
        listed = ([grad.values for i in each if (grad := step.grads[i])] for each in sets)
        return (Gradient(_end_to_end(each)) if each else None for each in listed)

    def frame(seen: Frame) -> Frame:
        state = (
            [_joined_state([seen.state[i] for i in each]) for each in sets] if seen.state else []
        )
        return Frame([_end_to_end(seen.params[i] for i in each) for each in sets], state)

    params = tuple(LaidOut(_end_to_end(case.params[i].values for i in each)) for each in sets)
    trace = replace(run.trace, frames=list(map(frame, frames)))
    return Run(replace(case.with_gradients(gradients), params=params), trace)


def _is_plain(rule: Rule, frame: Frame, sets: list[list[int]]) -> bool:
    """Nothing has happened to its memory, and all of a set show the same state, each in full."""
    if frame.overwritten or frame.trespass or frame.aliased:
        return False
    for state, param in zip(frame.state, frame.params, strict=False):
        if any(x.size != (1 if name in rule.counters else param.size) for name, x in state.items()):
            return False
    return not frame.state or all(len({tuple(frame.state[i]) for i in x}) == 1 for x in sets)


def _joined_state(states: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: _end_to_end(each[name] for each in states) for name in states[0]}


def _end_to_end(arrays: Iterable[Array]) -> Array:
    return np.concatenate([each.reshape(-1) for each in arrays])
