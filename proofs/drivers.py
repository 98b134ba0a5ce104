"""How theorems call the shipped rules. Nothing here does arithmetic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product
from types import ModuleType
from typing import Any, TypeAlias

import spec.adam
import spec.sgd
import spec.sgd_dialects
from spec.histories import History
from spec.principles import Choices
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.rules import (
    BUILT_IN,
    regression,
)
from steplaw.rules.options import Option
from steplaw.rules.rule import Rule
from steplaw.rules.step import State

Step: TypeAlias = Callable[..., Any]


# Each rule that has a class. The other names are sets of these rules' choices.
RULES = {name: rule for name, rule in BUILT_IN.items() if rule.class_name}
CELLWISE = {
    name: rule
    for name, rule in RULES.items()
    if not rule.uses.couples_cells and rule is not regression.REGRESSION
}


def trajectory_of(rule: Rule, choices: Choices) -> Callable[..., Any]:
    """Its statement in `spec`, which is found by the rule's name."""
    family, _, dialect = rule.family.partition(".")
    if family == "sgd" and dialect:
        return getattr(spec.sgd_dialects, dialect)  # type: ignore[no-any-return]
    trajectory = spec.adam.adamw_trajectory if rule.name == "adamw" else spec_of(rule).trajectory
    return partial(trajectory, choices=choices) if choices else partial(trajectory)


def spec_of(rule: Rule) -> ModuleType:
    if rule.family.startswith("sgd."):
        return spec.sgd_dialects
    return import_module(f"spec.{rule.family.replace('.', '_')}")


def spec_state_of(rule: Rule) -> Callable[[History], dict[str, Any]]:
    """The state that the spec makes of a history."""
    if rule.family.startswith("sgd."):
        return getattr(
            spec.sgd_dialects, f"{rule.family.removeprefix('sgd.')}_state", spec.sgd.state
        )
    return spec_of(rule).state  # type: ignore[no-any-return]


def possible_values(option: Option, number: Callable[[str], Any]) -> tuple[Any, ...]:
    """On, and then off if the step can tell."""
    if option.is_flag:
        return True, False
    if option.is_count:
        return (option.default,)
    return number(option.name), *([0] if option.none_when_off else [])


def combinations(rule: Rule, number: Callable[[str], Any]) -> Iterator[dict[str, Any]]:
    """Values for every combination of options that are on and off, from all on to all off."""
    choices = {option.name: possible_values(option, number) for option in rule.options}
    return (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))


def regression_step(
    ar: Arithmetic[N],
    o: Any,
    whole: regression.Share[N],
    row: Sequence[N],
    target: N,
    placement: Sequence[Sequence[int]] | None = None,
    step: Step = regression.step,
) -> regression.Share[N]:
    """Deals the coordinates out to their owners (by default one), steps, and gathers them."""
    placement = placement or [range(len(row))]
    shares = [_picked(whole, held) for held in placement]
    stepped = step(ar, o, shares, placement, row, target)
    joined = regression.Share(
        [w for share in stepped for w in share.weights],
        [a for share in stepped for a in share.accumulators],
    )
    order = [i for held in placement for i in held]
    return _picked(joined, [order.index(i) for i in range(len(row))])


def _picked(share: regression.Share[N], indices: Sequence[int]) -> regression.Share[N]:
    return regression.Share(
        [share.weights[i] for i in indices], [share.accumulators[i] for i in indices]
    )


def forgetful(step: Step) -> Step:
    """A wrong rule, for controls: its state is cleared before every step."""

    def wrong(ar: Arithmetic[N], o: Any, p: N, g: N, state: State[N], t: int) -> Any:
        return step(ar, o, p, g, {}, t)

    return wrong


def late(step: Step) -> Step:
    """A wrong rule, for controls: it counts its steps from 2."""
    return lambda *arguments, t: step(*arguments, t=t + 1)


def with_options(step: Step, changes: Callable[[Any], Mapping[str, Any]]) -> Step:
    """A wrong rule, for controls: it misreads its options."""
    return lambda ar, o, *rest, **more: step(ar, replace(o, **changes(o)), *rest, **more)
