"""Runs the real code, and holds its steps to a rule under the error bound."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from steplaw.bound import ranges
from steplaw.bound.allowed import resolution_of
from steplaw.bound.contract import contract_bound
from steplaw.bound.enclosure import Range
from steplaw.bound.step import Inputs, bound, compare
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32
from steplaw.numbers.precision import Precision
from steplaw.rules.options import Values
from steplaw.rules.rule import Rule
from steplaw.tracing import slots
from steplaw.tracing.formula import Formula
from steplaw.tracing.machines import Machine
from steplaw.tracing.nodes import LAST_STEP, Node, walk
from steplaw.tracing.writing import dyadic_values

STEPS, LONGEST_RUN = 4, 12  # a later step is reached by setting the count
VERY_LATE = 2**21  # four times as much is still exact in float32
_SHAPES: list[list[tuple[int, ...]]] = [
    [(3, 4), (5,)],
    [(4, 2), (2, 2)],
    [(3, 2, 4), ()],
    [(2, 3, 2, 2), (7,)],
]
_LARGE = (131, 136)


class Trial(NamedTuple):
    options: Mapping[str, float]
    shapes: Sequence[tuple[int, ...]]
    counts: Sequence[int]  # of its steps
    scale: float = 1.0  # of its gradients
    halves_the_rate: bool = False  # after the first step, as a schedule might
    has_other_neighbours: bool = False  # the first parameter's data are the same, but no other's


class Step(NamedTuple):
    t: int
    options: Mapping[str, float]
    before: list[Array]
    grads: list[Array]
    after: list[Array]


class Witness(NamedTuple):
    step: Step
    parameter: int
    cell: int
    expected: float
    error: float


def trials(formula: Formula, others: Sequence[Formula] = ()) -> Iterator[Trial]:
    """They fall on both sides of what the formulas compare an option or the count with."""
    usual, dyadic = formula.subject.usual, dyadic_values(formula)
    on = {name: min(pair) if name == "lr" else pair[0] for name, pair in dyadic.items()}
    nodes = [x for each in (formula, *others) for x in (*each.nodes(), *walk(each.tests))]
    tests = [x for x in nodes if x.op in ("gt", "ne", "mod", "max", "min")]
    by_rank = [[shape for shape in each if len(shape) in formula.ranks] for each in _SHAPES]
    shapes, early = cycle(filter(None, by_rank)), range(1, STEPS + 1)
    found = [Trial(on, next(shapes), range(1, LONGEST_RUN + 1)), Trial(usual, next(shapes), early)]
    found += [Trial(on, next(shapes), early, scale) for scale in (1e-3, 30.0)]
    found.append(Trial(on, [_LARGE], [1, 2]))
    if "lr" not in formula.kept_options:
        found.append(Trial(on, next(shapes), early, halves_the_rate=True))
    for name in usual:
        limits = sorted(_limits(tests, "option", name))
        ends = [0, *limits, 3 * max(limits, default=0)]
        between = [(low + high) / 2 for low, high in pairwise(ends) if high]
        for value in {*limits, *between} - {on[name]} if limits != [0] else [0.0]:
            found.append(Trial(on | {name: value}, next(shapes), early))
    late = {int(x) for x in _limits(tests, "count") if LONGEST_RUN - 2 < x < LAST_STEP - 3}
    late |= {VERY_LATE} if others else set()  # in case the code has told symbols from numbers
    rates = {x.args[0].label for x in nodes if x.op == "pow" and x.args[0].op == "option"}
    for t in sorted({1000, *late}) if formula.counters else ():
        found.append(Trial(on, next(shapes), [1, *range(t - 2, t + 3)]))
        slow = dict.fromkeys(rates, 1 - 2.0 ** -t.bit_length())  # whose powers have not yet faded
        if rates and t in late:
            found.append(Trial(on | slow, next(shapes), [1, min(4 * t, LAST_STEP)]))
    return (each for each in found if formula.takes(each.options))


def _limits(tests: list[Node], op: str, label: str | None = None) -> set[float]:
    pairs = [pair for test in tests for pair in (test.args, test.args[::-1])]
    compared = (y for x, y in pairs if x.op == op and label in (None, x.label))
    return {each.label for each in compared if each.op == "const" and 0 <= each.label < math.inf}


def recorded(formula: Formula, trial: Trial) -> list[Step]:
    return _run(formula, trial)[0]


def couples_parameters(formula: Formula, trial: Trial) -> bool:
    """Whether a parameter's neighbours leave any mark on it, or on its state."""

    def marks(trial: Trial) -> str:
        steps, machine = _run(formula, trial)
        kept = slots.slots_of(machine.roots())
        state = [kept[slot] for slot in kept if slot in formula.small_slots]
        return str([x.tolist() if hasattr(x, "dtype") else x for x in (steps[-1].after[0], *state)])

    trial = trial._replace(shapes=[trial.shapes[0]] * 2, counts=range(1, STEPS + 1))
    return marks(trial) != marks(trial._replace(has_other_neighbours=True))


def _run(formula: Formula, trial: Trial) -> tuple[list[Step], Machine]:
    subject, generator = formula.subject, np.random.default_rng(0)

    def drawn(scale: float) -> list[Array]:
        values = [generator.standard_normal(shape).round(2) for shape in trial.shapes]
        if trial.has_other_neighbours:
            values[1:] = [1e9 * each**2 for each in values[1:]]
        return [np.asarray(scale * np.where(x == 0, 1, x), np.float32) for x in values]

    def seen() -> list[Array]:
        return [np.array(each.tolist(), np.float32) for each in machine.params]

    with warnings.catch_warnings(action="ignore"):
        keywords = subject.keywords(trial.options.__getitem__)
        machine, steps = subject.kind.build([*map(subject.kind.from_numpy, drawn(1))], keywords), []
        options = trial.options
        for last, t in pairwise([0, *trial.counts]):
            if t == 2 and trial.halves_the_rate and _set_rate(machine, options["lr"] / 2):
                options = {**options, "lr": options["lr"] / 2}
            _add_to_counts(formula, machine, t - last - 1)
            before, grads = seen(), drawn(trial.scale)
            machine.step([*map(subject.kind.from_numpy, grads)])
            steps.append(Step(t, options, before, grads, seen()))
    return steps, machine


def _set_rate(machine: Machine, rate: float) -> bool:
    """Whether it has one to set."""
    roots = machine.roots()
    found = slots.slots_of(roots).keys() & {("group", "lr"), ("group", "learning_rate")}
    for slot in found:
        slots.put(roots, slot, rate)
    return bool(found)


def _add_to_counts(formula: Formula, machine: Machine, steps: int) -> None:
    """A class may keep the count of each parameter in one list."""
    lists = {slot[:-1] for slot in formula.counters if not isinstance(slot[-1], str)}
    for index in range(len(machine.params)) if steps else ():
        for slot, value in slots.slots_of(roots := machine.roots(index)).items():
            is_counter = slot in formula.counters or slot[:-1] in lists
            if is_counter and (slot[0] == "own" or not index):
                slots.put(roots, slot, value + steps)


@np.errstate(all="ignore")
def judged(
    rule: Rule, steps: Sequence[Step], values_of: Callable[[Values], Values] = dict
) -> tuple[Witness | None, float]:
    """The first cell outside the bound, and the finest resolution after the first step."""
    contract, finest = contract_bound(FLOAT32, Precision()), math.inf
    if rule.uses.joint_totals:
        steps = [
            Step(t, options, *([np.concatenate([*map(np.ravel, x)])] for x in rest))
            for t, options, *rest in steps
        ]
    states: list[Mapping[str, Range]] = [{} for _ in steps[0].before]
    for step in steps:
        for n, (p, g, after) in enumerate(zip(*step[2:], strict=True)):
            grads = [contract.gradient(ranges.flat(g))]
            inputs = Inputs(ranges.exactly(p), grads, states[n], step.t, p.shape)
            bounds = bound(rule, contract, values_of(step.options), inputs)
            _, expected, _, wrong = next(compare(bounds, after, {}))
            if wrong.any():
                at = int(wrong.argmax())
                return Witness(step, n, at, expected.value[at], expected.error[at]), finest
            states[n] = bounds.state
            if step.t > 1:
                finest = min(finest, resolution_of(bounds.param, ranges.flat(p), contract))
    return None, finest


def words_for(trial: Trial, witness: Witness, whose: str) -> Iterator[str]:
    step, at = witness.step, witness.cell
    is_joined = len(step.before) < len(trial.shapes)
    sides = list(step.before[witness.parameter].shape)
    shape = "all parameters" if is_joined else f"a parameter of shape {sides}"
    p, g, got = (str(each[witness.parameter].reshape(-1)[at]) for each in step[2:])
    yield f"at step {step.t}, in cell {at} of {shape}, with p={p} and g={g}"
    yield "under " + "  ".join(f"{name}={value:g}" for name, value in trial.options.items())
    yield f"{whose} gives {witness.expected:.8g} within {witness.error:.2g}, and the code {got}"
    if step.options != trial.options:
        yield "lr was halved after the first step"
    if step.t > LONGEST_RUN:
        yield f"that step was reached by setting the count to {trial.counts[1] - 1} after the first"
