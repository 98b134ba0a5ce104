"""How theorems call the shipped rules. Nothing here does arithmetic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any, TypeAlias

import spec.sgd_dialects
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.totals import with_totals
from steplaw.rules import (
    BUILT_IN,
    regression,
    storm,
    storm_caffe2,
)
from steplaw.rules.options import Option
from steplaw.rules.rule import Rule, State, Stepped
from steplaw.rules.trial import needs_of

Step: TypeAlias = Callable[..., Any]


# Each rule that has a class. The other names are sets of these rules' choices.
RULES = {name: rule for name, rule in BUILT_IN.items() if rule.class_name}
CELLWISE = {
    name: rule
    for name, rule in RULES.items()
    if not needs_of(rule).couples_cells and rule is not regression.REGRESSION
}
# The rules whose spec is a function of a history, into which a proof may write the parameters.
BY_HISTORY = ("nadam", "radam", "adamax", "adadelta", "lion", "lamb", "adafactor", "muon")
# The rules whose step is run on one whole tensor, each with the shapes at which it is proved.
SHAPES: Mapping[str, Sequence[tuple[int, ...]]] = {
    "lamb": [(2,)],
    "adafactor": [(2, 3), (2,)],
    "muon": [(2, 3), (3, 2)],
}


def trajectory_of(rule: Rule) -> Callable[..., Any]:
    """Its statement in `spec`, which is found by the rule's name, with the rule's choices."""
    family, _, dialect = rule.family.partition(".")
    if family == "sgd" and dialect:
        return getattr(spec.sgd_dialects, dialect)  # type: ignore[no-any-return]
    trajectory = import_module(f"spec.{rule.family.replace('.', '_')}").trajectory
    return partial(trajectory, choices=rule.chosen) if rule.choices else partial(trajectory)


def combinations(rule: Rule, number: Callable[[str], Any]) -> Iterator[dict[str, Any]]:
    """Values for every combination of options that are on and off, from all on to all off."""

    def values_of(option: Option) -> tuple[Any, ...]:
        if option.is_flag:
            return True, False
        if option.is_count:
            return (option.default,)
        return number(option.name), *([0] if option.none_when_off else [])

    choices = {option.name: values_of(option) for option in rule.options}
    return (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))


@dataclass(frozen=True)
class Tensor:
    """The cells of a STORM parameter, each with its state, and their one sum of squares."""

    cells: Sequence[Stepped[Any]]
    grad_sq_sum: Any

    def numbers(self) -> list[Any]:
        state = [value for cell in self.cells for value in cell.state.values()]
        return [*(cell.param for cell in self.cells), *state, self.grad_sq_sum]


def _stepped(
    ar: Arithmetic[N], step: Step, o: Any, before: Tensor, listed: Sequence[Any]
) -> Tensor:
    """`listed` has a cell's number and its gradients, for each cell in the order of its step."""
    cells, total = list(before.cells), before.grad_sq_sum

    def on_cell(inputs: Sequence[Any], ar: Any) -> Any:
        i, g, *h = inputs
        state = {**cells[i].state, "grad_sq_sum": before.grad_sq_sum}
        return step(ar, o, cells[i].param, g, state, 1, *h)

    knowing = with_totals(ar, [partial(on_cell, each) for each in listed])
    for each in listed:
        stepped = on_cell(each, knowing())
        state = dict(stepped.state)
        total = state.pop("grad_sq_sum")
        cells[each[0]] = Stepped(stepped.param, state)
    return Tensor(cells, total)


def storm_step(ar: Arithmetic[N], o: Any, before: Tensor, g: Sequence[N], h: Sequence[N]) -> Tensor:
    return _stepped(ar, storm.step, o, before, [(i, g[i], h[i]) for i in range(len(g))])


def caffe2_step(
    ar: Arithmetic[N], o: Any, before: Tensor, listed: Sequence[tuple[int, N]]
) -> Tensor:
    """Takes `(cell, gradient)` pairs. The dense operator lists every cell, in order."""
    return _stepped(ar, storm_caffe2.step, o, before, listed)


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
