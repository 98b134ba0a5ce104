"""That a rule equals its spec after any number of steps.

The claim is that the rule's parameter and state are what the spec makes of the history. It is
shown for the first step, and for a step after any past of which it holds. Every option of that
step is a new unknown, so options may change in between.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sympy import Symbol

from proofs.drivers import Step, possible_values, spec_state_of, trajectory_of
from proofs.outcome import Outcome, Verdict, all_of, refuted
from proofs.provers.blindness import require_blind
from proofs.provers.branches import Path, every_path
from proofs.provers.cells import AnyCells, cell
from proofs.provers.counts import LATER_STEP, Count
from proofs.provers.identities import equal
from proofs.provers.pasts import AnyChoices, AnyPast, spec_may_not_compare
from proofs.provers.symbols import options, run
from proofs.theorem import Claims
from spec.histories import Resumed
from spec.principles import Choices, Point
from spec.tensors import Cells
from steplaw.rules.options import spell
from steplaw.rules.rule import Rule


def any_past(
    rule: Rule, path: Path, cells: Cells, choices: Choices, unknown: Callable[[str], Any]
) -> AnyPast:
    """Under a shared count, a parameter may have its first gradient at any step."""
    has_gradients = path.pick([True, False])
    first_steps: list[int | Count] = [1, LATER_STEP] if "count" in rule.choices else [1]
    t = LATER_STEP if has_gradients else path.pick(first_steps)
    return AnyPast(t - 1, cells, choices, path, has_gradients, unknown)


def same_point(found: Any, expected: Point, is_long: bool = False) -> Outcome:
    if found.state.keys() != expected.state.keys():
        return refuted(f"the state is {sorted(found.state)}, not {sorted(expected.state)}")

    def numbers(point: Any) -> list[Any]:
        parts = [*(point.state[name] for name in expected.state), point.param, point.grad]
        return [x for part in parts if part is not None for x in np.ravel(part)]

    if (found.grad is None) != (expected.grad is None):
        return refuted("only one of them writes to the gradient")
    return equal(numbers(found), numbers(expected), is_long=is_long)


def in_every_case(one_step: Callable[[Path], Outcome]) -> Outcome:
    with spec_may_not_compare():
        return all_of(outcome for _, outcome in every_path(one_step))


@dataclass(frozen=True)
class Induction:
    rule: Rule
    in_every_dialect: bool = False
    shapes: Sequence[tuple[Any, ...]] = ((),)
    is_long: bool = True  # then the normal form does not clear long divisors

    def claims(self, step: Step) -> Claims:
        yield in_every_case(partial(self._one_step, step))

    def _one_step(self, step: Step, path: Path) -> Outcome:
        rule, sides = self.rule, path.pick(self.shapes)
        values = {
            option.name: path.pick(possible_values(option, Symbol)) for option in rule.options
        }
        choices = AnyChoices(rule, path) if self.in_every_dialect else rule.chosen

        def unknown(name: str) -> Any:
            return cell(name, 0 if name in rule.small_state else len(sides))

        past = any_past(rule, path, AnyCells(sides), choices, unknown)
        p, g, h = map(unknown, "pgh")
        o = replace(options(rule.options_type, **values), chosen=choices)
        second = {"h": h} if rule.takes_two_gradients else {}

        def at_count(ar: Any, o: Any, p: Any, g: Any, state: Any, more: Any) -> Any:
            return step(ar, o, p, g, state, t=past.count + 1, **more)

        require_blind(step)
        found = run(at_count, o, p, g, spec_state_of(rule)(past), second, sides=sides)
        # In its own dialect, the spec is left to its own defaults.
        trajectory = trajectory_of(rule, choices if self.in_every_dialect else {})
        keywords = spell(rule.upstream_spellings, values)
        (expected,) = trajectory(Resumed(past, p), [(g, h) if second else g], **keywords)
        outcome = same_point(found, expected, self.is_long)
        if outcome.verdict is Verdict.PROVED:
            return outcome
        off = [name for name, value in values.items() if not value]
        where = f"off: {off}, choices: {getattr(choices, 'picked', choices)}"
        return replace(outcome, detail=f"{outcome.detail} ({where})")
