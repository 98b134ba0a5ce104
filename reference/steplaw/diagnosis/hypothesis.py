"""A hypothesis is a way to differ from a rule, with its words. An explanation is a few at once."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from steplaw.cases.case import Case, Operation, Run, Step, Values
from steplaw.cases.checks import check_of
from steplaw.cases.following import Advance, advance
from steplaw.cases.position import Position
from steplaw.diagnosis.on_paper import edit_in_words
from steplaw.diagnosis.sites import Edits, editable
from steplaw.judging.joining import joined
from steplaw.judging.moments import Moment, first_wrong, moments, statistics, with_all_state
from steplaw.judging.symptoms import WRONG_VALUE, FailedRun, Symptom
from steplaw.numbers.arithmetic import Arithmetic, N
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import Format
from steplaw.numbers.precision import STOCHASTIC, Precision
from steplaw.rules import step as steps
from steplaw.rules.options import Options
from steplaw.rules.rule import Rule

# It is given what would otherwise take the position through the operation.
Detour: TypeAlias = Callable[[Advance, Position, Operation], Position]


FORMULA_DIFFERS = "formula-differs"
_ILL_FORMED = Symptom(WRONG_VALUE, 0)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    id: str
    text: str  # if empty, its edits are put in words
    clause: str  # an anchor on the rule's page, or page#anchor
    _: KW_ONLY
    # What it changes
    choices: Mapping[str, str] = field(default_factory=dict)
    edits: Edits = field(default_factory=dict)
    around_step: Callable[[steps.Step], steps.Step] | None = None
    options: Callable[[Values], Values] | None = None
    detour: Detour | None = None
    contract: Callable[[Precision], Precision] | None = None
    coarser: Format | None = None  # the bound becomes that format's
    # Where it holds
    shows_in: str = ""  # a mark of traits.py, without which a case cannot show it
    switch: tuple[str, bool] | None = None  # only while this option is on, or off
    from_step: int = 1
    # What kind it is
    only_widens: bool = False  # it allows the rule's own results too
    is_fitted: bool = False  # it has a constant that was measured on the subject
    is_legal: bool = False  # a variation, reported as a note

    @property
    def changes_only_formula(self) -> bool:
        return not (self.detour or self.contract or self.coarser)

    @property
    def is_made_up(self) -> bool:
        """Whether the search has put it together, and nobody has listed it."""
        return self.id == FORMULA_DIFFERS or self.is_fitted or self.has_condition

    def only_if_dense(self, otherwise: "Explanation") -> "Hypothesis":
        def detour(onward: Advance, position: Position, operation: Operation) -> Position:
            if not (isinstance(operation, Step) and operation.sparse):
                return onward(position, operation)
            return onward(position._replace(rule=otherwise.altered), operation)._replace(
                rule=position.rule
            )

        return replace(self, text=f"on dense gradients, {self.words}", detour=detour)

    @property
    def has_condition(self) -> bool:
        return self.switch is not None or self.from_step > 1

    @property
    def can_have_condition(self) -> bool:
        is_of_one_step = self.changes_only_formula and "count" not in self.choices
        return is_of_one_step and not (self.is_legal or self.has_condition)

    def holds_for(self, rule: Rule, value_of: Callable[[str], float]) -> bool:
        if self.switch is None:
            return True
        name, is_on = self.switch
        return (value_of(name) != rule.option(name).off) == is_on

    def is_dialect_of(self, rule: Rule) -> bool:
        is_only_choices = self.changes_only_formula and not (
            self.edits or self.around_step or self.has_condition
        )
        return is_only_choices and bool(self.choices) and self.choices.keys() <= rule.choices.keys()

    @property
    def words(self) -> str:
        text = self.text or edit_in_words(self.edits)
        if self.switch:
            text = f"when {self.switch[0]} is {'on' if self.switch[1] else 'off'}, {text}"
        return text if self.from_step == 1 else f"from step {self.from_step} on, {text}"


@dataclass(frozen=True, eq=False)
class Explanation:
    """The rule, changed by each of the hypotheses. With none, it is the rule itself."""

    rule: Rule
    hypotheses: tuple[Hypothesis, ...] = ()

    def plus(self, *more: Hypothesis) -> "Explanation":
        return Explanation(self.rule, (*self.hypotheses, *more))

    def without(self, one: Hypothesis) -> "Explanation":
        return Explanation(self.rule, tuple(each for each in self.hypotheses if each is not one))

    @property
    def words(self) -> list[str]:
        return [each.words for each in self.hypotheses]

    @cached_property
    def choices(self) -> dict[str, str]:
        """Those that are made without a condition."""
        always = (each for each in self.hypotheses if not each.has_condition)
        return {name: value for each in always for name, value in each.choices.items()}

    @cached_property
    def step(self) -> steps.Step:
        for each in self.hypotheses:
            if each.has_condition:
                others = self.without(each)
                with_it = others.plus(replace(each, switch=None, from_step=1))
                return _switching(each, self.rule, with_it, others.step)
        edits = {site: text for each in self.hypotheses for site, text in each.edits.items()}
        step = editable(self.rule).edited(edits) if edits else self.rule.step
        for each in self.hypotheses:
            step = each.around_step(step) if each.around_step else step
        return step

    def options(self, values: Values, fmt: Format) -> Values:
        given = values
        for each in self.hypotheses:
            if each.options and each.holds_for(self.rule, given.__getitem__):
                settled = self.rule.resolved(values, fmt)
                changed = {n: x for n, x in each.options(settled).items() if x != settled[n]}
                values = {**values, **changed}
        return values

    def start(self, case: Case, measures_moves: bool = False) -> tuple[Position, Advance]:
        """With what takes that position further."""
        coarser, onward = None, advance
        if any(each.options for each in self.hypotheses):
            onward = partial(self._misreading, onward)
        for each in self.hypotheses:
            coarser = each.coarser or coarser
            onward = partial(each.detour, onward) if each.detour else onward
            case = replace(case, precision=each.contract(case.precision)) if each.contract else case
        return Position.at_start(
            self.altered, case, coarser=coarser, measures_moves=measures_moves
        ), onward

    @cached_property
    def altered(self) -> Rule:
        return self.rule.altered(self.step, **self.choices) if self.hypotheses else self.rule

    def positions(self, case: Case) -> Iterator[Position]:
        """After each operation, for a subject that is never looked at."""
        position, onward = self.start(case)
        for operation in case.operations:
            position = onward(position, operation)
            yield position

    def trajectory(self, case: Case) -> Iterator[Array]:
        """All cells after each operation, as far as the step is well-formed."""
        with suppress(Exception):
            for position in self.positions(case):
                yield np.concatenate([param.cells.value for param in position.params])

    @np.errstate(all="ignore")
    def moments(self, run: Run, is_strict: bool = False) -> list[Moment]:
        """Up to the first that is wrong.

        If strict, an inf or NaN that it predicts must be seen, and so must the state beside it.
        """
        seen: list[Moment] = []
        position, onward = self.start(run.case, check_of(self.rule, run.case).is_statistical)
        onward = partial(_binding, onward) if is_strict else onward
        try:
            for moment in moments(position, run.trace, onward):
                seen.append(with_all_state(moment) if is_strict else moment)
                if seen[-1].wrong:
                    break
        except Exception:  # an edited step may be ill-formed in any way, and on only some cases
            if not self.hypotheses:
                raise
            seen.append(seen[-1]._replace(comparisons={}, wrong=_ILL_FORMED))
        return seen

    @np.errstate(all="ignore")
    def first_wrong(self, run: Run, is_strict: bool = False) -> Symptom | None:
        check, seen = check_of(self.rule, run.case), self.moments(run, is_strict)
        # Of the other ways to store, each step's own bound says all.
        stores_otherwise = any(each.contract for each in self.hypotheses)
        is_random = bool(seen) and seen[0].position.case.precision.update == STOCHASTIC
        if (
            (wrong := first_wrong(seen))
            or not check.is_statistical
            or (stores_otherwise and not is_random)
        ):
            return wrong
        return statistics(check.whole_run_tests, seen).symptom

    def reproduces(self, run: Run, is_strict: bool = False) -> bool:
        if (
            all(each.changes_only_formula for each in self.hypotheses)
            and not check_of(self.rule, run.case).whole_run_tests
        ):
            run = joined(self.rule, run)
        return self.first_wrong(run, is_strict) is None

    def is_ill_formed_on(self, run: Run) -> bool:
        return bool(self.hypotheses) and self.moments(run)[-1].wrong is _ILL_FORMED

    def breaks_down_after(self, failure: FailedRun) -> bool:
        """Whether it reproduces the failing step, and is ill-formed only at a later one."""
        if not self.hypotheses:
            return False
        last = self.moments(failure)[-1]
        return last.wrong is _ILL_FORMED and last.operation >= failure.symptom.operation

    def _misreading(self, onward: Advance, position: Position, operation: Operation) -> Position:
        if not isinstance(operation, Step):
            return onward(position, operation)
        misread = [self.options(each, position.case.fmt) for each in position.options]
        stepped = onward(position._replace(options=misread), operation)
        return stepped._replace(options=position.options)


def _switching(
    hypothesis: Hypothesis, rule: Rule, with_it: Explanation, otherwise: steps.Step
) -> steps.Step:
    def step(
        ar: Arithmetic[N], o: Options, p: N, g: N, state: steps.State[N], t: int, *second: N
    ) -> steps.Stepped[N]:
        if t < hypothesis.from_step or not hypothesis.holds_for(rule, partial(_given_value, o)):
            return otherwise(ar, o, p, g, state, t, *second)
        return with_it.step(
            ar, replace(o, chosen=o.chosen | with_it.choices), p, g, state, t, *second
        )

    return step


def _given_value(o: Options, name: str) -> float:
    lifted = getattr(o, name)
    return float(getattr(lifted, "value", lifted) or 0)


def _binding(onward: Advance, position: Position, operation: Operation) -> Position:
    position = onward(position, operation)
    stepped = {
        index: bounds._replace(has_non_finite_input=np.ones_like(bounds.has_non_finite_input))
        for index, bounds in position.stepped.items()
    }
    return position._replace(stepped=stepped)
