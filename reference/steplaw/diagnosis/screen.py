"""Ranks thousands of hypotheses quickly, by how near they come to a few cells in plain float64.

This decides only which are worth the error bound. NumPy's warnings are the caller's to silence.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from steplaw.bound.ranges import exactly, flat
from steplaw.cases.case import Idle, Run, Step, Values
from steplaw.cases.following import advance, gradients_of
from steplaw.cases.position import Position
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.judging.symptoms import FailedRun
from steplaw.numbers.arrays import Cells
from steplaw.numbers.plain import PLAIN_ARITHMETIC
from steplaw.rules import counts
from steplaw.rules.options import Options, lift
from steplaw.rules.rule import Rule
from steplaw.rules.step import Step as RuleStep

MOST_STEPS, MOST_CELLS = 16, 4096
SCORES_KEPT = (24, 12, 8)  # after the first witness, the second, and each later one
MOST_ALIKE = 300  # that are kept with the best score; of each further one, far fewer
WITNESS_CELLS = 16
FAR = 1e300


class Turn(NamedTuple):
    """One step of a witness, from where the subject was."""

    options: Values
    counts: dict[str, int]  # under each value of the choice `count`
    before: Cells
    grads: list[Cells]
    after: Cells
    state: dict[str, Cells]  # as far as it is shown


@dataclass(frozen=True, eq=False)
class Witness:
    rule: Rule
    run: Run
    turns: list[Turn]
    _lifted: dict[object, Options] = field(default_factory=dict)

    def cut_down(self) -> "Witness":
        """To one cell, and to one step after the first that is wrong."""
        smaller = witness_of(self.rule, self.run, 1)
        assert smaller is not None and isinstance(self.run, FailedRun)
        last = 1 + self.run.case.steps_through(self.run.symptom.operation)
        return replace(
            smaller, turns=[x for x in smaller.turns if x.counts["shared"] <= last] or smaller.turns
        )

    def results(
        self, explanation: Explanation, step: RuleStep | None = None
    ) -> Iterator[tuple[Cells, Cells]]:
        """For each parameter and state that was shown: what it predicts, and what was seen."""
        rule, fmt, state = self.rule, self.run.case.fmt, dict[str, Cells]()
        chosen, step = rule.chosen | explanation.choices, step or explanation.step
        for turn in self.turns:
            values = explanation.options(turn.options, fmt)
            if (o := self._lifted.get(key := (*values.values(), *chosen.values()))) is None:
                values = rule.resolved(values, fmt)
                o = self._lifted[key] = lift(
                    rule.options_type, values, PLAIN_ARITHMETIC.scalar, chosen
                )
            t = turn.counts[counts.kind_of(chosen)]
            stepped = step(
                PLAIN_ARITHMETIC, o, turn.before, turn.grads[0], state, t, *turn.grads[1:]
            )
            state = {**state, **stepped.state}
            yield stepped.param, turn.after
            yield from ((state[name], seen) for name, seen in turn.state.items() if name in state)

    def distance(self, explanation: Explanation) -> float:
        """The logarithms of its misses, added up, so that whatever it gets right counts."""
        total, roundoff = 0.0, 4 * self.run.case.fmt.unit_roundoff
        try:
            for predicted, seen in self.results(explanation):
                miss = abs(predicted - seen) + roundoff * abs(seen) + 1 / FAR
                logarithm = np.log(miss).sum() / miss.size if miss.ndim else math.log(miss)
                if not math.isfinite(logarithm):
                    is_alike = np.isfinite(predicted) == np.isfinite(seen)
                    miss = np.where(is_alike, np.where(np.isfinite(miss), miss, 1 / FAR), FAR)
                    logarithm = np.log(miss).sum() / miss.size
                total += logarithm
        except Exception:  # an edited step may be ill-formed in any way
            return math.inf
        return total


def witness_of(rule: Rule, run: Run, cells: int) -> Witness | None:
    """So many cells from the wrong one on, or the whole tensor if the rule couples them."""
    case, index, first = run.case, 0, 0
    if isinstance(run, FailedRun):
        index, first = run.symptom.parameter or 0, run.symptom.cell or 0
    shape, size = case.params[index].values.shape, case.params[index].values.size
    is_joint = rule.uses.joint_totals and len(case.params) > 1
    is_too_large = rule.uses.couples_cells and size > MOST_CELLS
    if is_joint or is_too_large or not size or any(x.sparse or x.overwrites for x in case.steps):
        return None

    def picked(values: Cells) -> Cells:
        if np.size(values) != size:
            return values  # smaller state
        if rule.uses.couples_cells:
            return flat(values).reshape(shape)
        return np.roll(flat(values), -first)[0 if cells == 1 else slice(cells)]

    position, turns, taken = Position.at_start(rule, case), [], dict.fromkeys(counts.MEANINGS, 0)
    frames = zip(case.operations, run.trace.frames, run.trace.frames[1:], strict=False)
    for operation, before, after in islice(frames, MOST_STEPS):
        if not isinstance(operation, Step) or operation.found_inf:
            position = advance(position, operation)
            continue
        now = position.params[index]._replace(
            cells=exactly(before.params[index]), steps=taken["own"]
        )
        grads = gradients_of(position.with_parameters({index: now}), operation).get(index)
        steps = operation.count if isinstance(operation, Idle) else 1
        taken = {
            kind: t + steps * counts.advances(kind, bool(grads), position.has_joined(index))
            for kind, t in taken.items()
        }
        if grads:
            shown = after.state[index] if after.state else {}
            state = {name: picked(x) for name, x in shown.items() if name not in rule.counters}
            start, end = picked(before.params[index]), picked(after.params[index])
            given = [picked(g.value) for g in grads]
            turns.append(Turn(position.options_of(index), taken, start, given, end, state))
    return Witness(rule, run, turns) if turns else None


def scored(
    explanations: Iterable[Explanation], witnesses: Sequence[Witness]
) -> list[tuple[float, Explanation]]:
    """The nearest, and the very nearest first. Of those that are as near, the earlier."""
    kept = [(0.0, each) for each in explanations]
    for number, witness in enumerate(witnesses):
        by_score: dict[float, list[tuple[float, Explanation]]] = {}
        for earlier, each in kept:
            if (score := earlier + witness.distance(each)) < math.inf:
                by_score.setdefault(_rounded(score), []).append((score, each))
        best = sorted(by_score)[: SCORES_KEPT[min(number, len(SCORES_KEPT) - 1)]]
        kept = []
        for rank, score in enumerate(best, 1):
            kept += by_score[score][: max(MOST_ALIKE // rank**2, 1)]
    return [(_rounded(score), each) for score, each in kept]


def nearest(explanations: Iterable[Explanation], witnesses: Sequence[Witness]) -> list[Explanation]:
    return [each for _, each in scored(explanations, witnesses)]


def distinct(
    explanations: Iterable[Explanation], witnesses: Sequence[Witness]
) -> Iterator[Explanation]:
    """Of those that give the same results, only the first."""
    seen = set()
    for each in explanations:
        if (
            results := tuple(_rounded(witness.distance(each)) for witness in witnesses)
        ) not in seen:
            seen.add(results)
            yield each


def _rounded(score: float) -> float:
    """Formulas that are the same round otherwise in float64, and must still have one score."""
    return round(score, 4)


def fitted(
    known: Explanation,
    witness: Witness,
    make: Callable[[float], Hypothesis],
    guesses: Iterable[float],
) -> list[Hypothesis]:
    """The constant that brings it nearest: with as few digits as will do, and with all."""

    def misses(constant: float) -> Cells:
        return np.concatenate(
            [np.ravel(a - b) for a, b in witness.results(known.plus(make(constant)))]
        )

    try:
        constant = min(guesses, key=lambda each: np.nan_to_num(np.sum(misses(each) ** 2), nan=FAR))
        for _ in range(8):
            here, nudge = misses(constant), constant * 1e-6 or 1e-6
            slope = (misses(constant + nudge) - here) / nudge
            change = float(np.sum(slope * here) / np.sum(slope * slope))
            constant -= change
            if not abs(change) > abs(nudge):
                break
    except Exception:
        return []
    if not math.isfinite(constant):
        return []
    seen = np.concatenate(
        [np.ravel(each) for _, each in witness.results(known.plus(make(constant)))]
    )
    rounding = np.sum((witness.run.case.fmt.unit_roundoff * seen) ** 2)
    enough = 4 * (np.sum(misses(constant) ** 2) + rounding)
    if constant and np.sum(misses(2 * constant) ** 2) <= enough:
        return []  # its digits are noise, as where any tiny value switches an option on
    shortened = [float(f"{constant:.{digits}g}") for digits in range(1, 8)]
    shortest = next((x for x in shortened if np.sum(misses(x) ** 2) <= enough), shortened[-1])
    return list(map(make, dict.fromkeys([shortest, shortened[-1]])))
