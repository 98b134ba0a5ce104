"""State that is lost, shared or narrowed, and options that reach the wrong group."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from steplaw.bound.enclosure import Range
from steplaw.bound.ranges import exactly
from steplaw.bound.step import Bounds
from steplaw.cases.case import AddGroup, Configure, Operation, Resume, Step
from steplaw.cases.following import Advance, with_results
from steplaw.cases.position import Parameter, Position
from steplaw.diagnosis.hypothesis import Detour, Hypothesis
from steplaw.diagnosis.known.detours import at_steps, before, narrowed, only_for
from steplaw.numbers.formats import BFLOAT16, FLOAT16, FLOAT32, Format
from steplaw.rules.rule import Rule

_RESUMING, _CHANGES = "conformance#resuming", "conformance#changing-options"
_OCCASIONS: list[tuple[type[Operation], str, str, str, str]] = [
    (Resume, "resume", "lost-on-load", "is lost in save and load", _RESUMING),
    (Step, "", "cleared", "is cleared at every step", "state"),
    (Configure, "change", "lost-on-change", "is lost when an option changes", _CHANGES),
]


def _forgetting(names: Collection[str], loses_count: bool, param: Parameter) -> Parameter:
    state = {name: known for name, known in param.state.items() if name not in names}
    return param._replace(state=state, steps=0 if loses_count else param.steps)


def of_state(rule: Rule) -> Iterator[Hypothesis]:
    for option in rule.options:
        id, text = (
            f"{option.name.replace('_', '-')}-of-first-group",
            f"all groups use the first one's {option.name}",
        )
        sharing = partial(_sharing_options, [option.name], 0)
        yield Hypothesis(
            id, text, "conformance#parameter-groups", detour=sharing, shows_in="groups"
        )
    names = [name for name in rule.state if name not in rule.counters]
    parts = {name: partial(_forgetting, [name], False) for name in names}
    if rule.counters:
        parts[f"the {rule.counters[0]} count"] = partial(_forgetting, [], True)
    if len(parts) > 1:
        parts = {"the state": partial(_forgetting, names, True)} | parts
    for kind, mark, suffix, text, clause in _OCCASIONS:
        for part, forget in parts.items():
            id = f"{part.removeprefix('the ')}-{suffix}".replace("_", "-").replace(" ", "-")
            yield Hypothesis(
                id, f"{part} {text}", clause, detour=before(kind, forget), shows_in=mark
            )
    for fmt in (FLOAT32, FLOAT16, BFLOAT16):
        id, text = (
            f"state-loaded-as-{fmt.name}",
            f"the state is narrowed to {fmt.name} in save and load",
        )
        narrowing = before(Resume, partial(_narrowing, names, fmt))
        yield Hypothesis(id, text, _RESUMING, detour=narrowing, shows_in="resume")


def _sharing_state(onward: Advance, position: Position, step: Step) -> Position:
    shapes, results = [param.values.shape for param in position.case.params], dict[int, Bounds]()
    for index in onward(position, step).stepped:
        position = onward(position, only_for(index, step))
        results |= position.stepped
        state = position.params[index].state
        alike = {i: x for i, x in enumerate(position.params) if shapes[i] == shapes[index]}
        position = position.with_parameters({i: x._replace(state=state) for i, x in alike.items()})
    stepped = {i: x._replace(state=position.params[i].state) for i, x in results.items()}
    return position._replace(stepped=stepped)


def _ignoring_changes(onward: Advance, position: Position, operation: Operation) -> Position:
    return onward(position, Configure({}) if isinstance(operation, Configure) else operation)


def _sharing_options(
    names: list[str] | None, source: int, onward: Advance, position: Position, operation: Operation
) -> Position:
    position = onward(position, operation)
    if not isinstance(operation, AddGroup):
        return position
    shared = {name: position.options[source][name] for name in names or position.options[source]}
    return position._replace(options=[{**each, **shared} for each in position.options])


def _changing(group_for: Callable[[int | None], int | None]) -> Detour:
    def detour(onward: Advance, position: Position, operation: Operation) -> Position:
        if isinstance(operation, Configure):
            operation = replace(operation, group=group_for(operation.group))
        return onward(position, operation)

    return detour


def _one_flag(flips_within_step: bool, onward: Advance, position: Position, step: Step) -> Position:
    """A parameter that comes after SGD's flag has flipped starts from a buffer of zeros."""
    has_stepped, late = any(param.steps for param in position.params), {}
    for index, param in enumerate(position.params):
        if has_stepped or (flips_within_step and any(step.grads[:index])):
            zeros = exactly(np.zeros(param.cells.value.size))
            late[index] = param._replace(state={"momentum_buffer": zeros, **param.state})
    return onward(position.with_parameters(late), step)


def _sparing_buffer(onward: Advance, position: Position, step: Step) -> Position:
    """Without momentum, PyTorch neither makes nor changes a buffer."""
    after = onward(position, step)
    spared = {i: x._replace(state=position.params[i].state) for i, x in after.stepped.items()}
    return after if position.options[0]["alpha"] else with_results(after, spared)


DETOURS: dict[str, Detour] = {
    "any/state-shared": at_steps(_sharing_state),
    "any/changes-ignored": _ignoring_changes,
    "any/group-options-ignored": partial(_sharing_options, None, 0),
    "any/group-options-spread": partial(_sharing_options, None, -1),
    "any/all-groups-changed": _changing(lambda group: None),
    "any/first-group-changed": _changing(lambda group: group or 0),
    "sgd/first-step-shared.by-gradient": at_steps(partial(_one_flag, False)),
    "sgd/first-step-shared.within-step": at_steps(partial(_one_flag, True)),
    "sgd/first-step-after-load": before(Resume, partial(_forgetting, [], True)),
    "sgd.onnx/dialect-sgd": at_steps(_sparing_buffer),
}


def of_precision(rule: Rule, narrower: list[Format]) -> Iterator[Hypothesis]:
    parts = {"the state": rule.cell_state}
    if len(rule.cell_state) > 1:
        parts = {name: (name,) for name in rule.cell_state} | parts
    for is_used_at_once in (False, True):
        for fmt in narrower:
            for part, names in parts.items():
                yield Hypothesis(
                    f"{part.removeprefix('the ').replace('_', '-')}-in-{fmt.name}",
                    f"{part} is stored in {fmt.name}",
                    "state",
                    detour=at_steps(partial(_storing_narrowly, names, fmt, is_used_at_once)),
                    only_widens=is_used_at_once,
                )
    for fmt in sorted(narrower, key=lambda each: -each.precision):
        text = f"precision is lost: its errors are noise, as large as {fmt.name} would give"
        clause = "conformance#the-error-bound"
        yield Hypothesis(f"precision-of-{fmt.name}", text, clause, coarser=fmt, only_widens=True)


def _narrowing(names: Collection[str], fmt: Format, param: Parameter) -> Parameter:
    def rounded(known: Range) -> Range:
        low, high = (narrowed(known.value + sign * known.error, fmt) for sign in (-1, 1))
        return Range(narrowed(known.value, fmt), np.fmin(high - low, np.inf), known.may_overflow)

    return param._replace(
        state={n: rounded(x) if n in names else x for n, x in param.state.items()}
    )


def _storing_narrowly(
    names: Collection[str],
    fmt: Format,
    is_used_at_once: bool,
    onward: Advance,
    position: Position,
    step: Step,
) -> Position:
    """If the step uses the state once it is rounded, each rounding can move its result too."""
    after = onward(position._replace(measures_moves=True), step)
    results = {}
    for index, bounds in after.stepped.items():
        state = _narrowing(names, fmt, after.params[index]).state
        error = bounds.param.error
        for name in state.keys() & names:
            if is_used_at_once and bounds.move_size is not None:
                is_rounded = state[name].value != bounds.state[name].value
                error = error + np.where(is_rounded, fmt.unit_roundoff * bounds.move_size, 0)
        results[index] = bounds._replace(param=bounds.param._replace(error=error), state=state)
    return with_results(after, results)._replace(measures_moves=position.measures_moves)
