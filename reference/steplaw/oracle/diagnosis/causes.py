"""One search for the explanation that fits both the runs that failed and those that passed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from steplaw.numbers.formats import Format
from steplaw.oracle.case import Case, Run
from steplaw.oracle.diagnosis.dialects import dialect_faults
from steplaw.oracle.diagnosis.explanations import combined, edits_of, scaled_moves
from steplaw.oracle.diagnosis.faults import known_faults
from steplaw.oracle.diagnosis.traits import OF_STRUCTURE, UNMODELLED, traits_of
from steplaw.oracle.judging.judge import fits, predicts
from steplaw.oracle.judging.model import NO_FAULT
from steplaw.oracle.judging.symptoms import WRONG_STATE, FailedRun
from steplaw.oracle.rule import CheckedRule, Fault

SAMPLE = 24  # of the failures, to choose among explanations that all fit
MOST_COST = 1000  # of a case that explanations are tried on
CLEAR_MAJORITY = 0.75


def tests_causes(rule: CheckedRule, case: Case) -> bool:
    """Not where things underflow or overflow: a fault's model and a real one differ there."""
    is_ordinary = case.dyadic or rule.check_of(case).tests_causes
    return is_ordinary and case.cost < MOST_COST


class CauseSearch:
    def __init__(
        self, rule: CheckedRule, passed: Sequence[Run], failures: Sequence[FailedRun], edits: bool
    ) -> None:
        """`edits` of the step are worth their time only for what is wrong under any contract."""
        self._edits = edits
        self._rule = rule
        # A fault's model is held to its infinities more strictly than the rule's own is.
        unchanged = replace(NO_FAULT)
        self._passed = [
            run
            for run in passed
            if "non-finite" not in traits_of(rule, run.case).marks
            or self.reproduces(unchanged, run)
        ]
        self._failures = [each for each in failures if self._is_modelled(each, 20 * MOST_COST)]
        self._edited_for: set[object] = set()

    def reproduces(self, fault: Fault, run: Run) -> bool:
        """Whether the rule, with this fault, allows all that the subject did."""
        is_of_state = isinstance(run, FailedRun) and run.symptom.kind is WRONG_STATE
        trace = run.trace if is_of_state else run.trace.without_state()
        try:
            return fits(self._rule, run.case, trace, fault)
        except _ILL_FORMED:
            return False

    def explains(self, fault: Fault, failure: FailedRun) -> bool:
        """It also says what the wrong value is, and does not merely leave it unbounded."""
        if not self.reproduces(fault, failure):
            return False
        is_of_state = failure.symptom.kind is WRONG_STATE
        trace = failure.trace if is_of_state else failure.trace.without_state()
        return fault.is_vague or predicts(self._rule, failure.case, trace, fault, failure.symptom)

    def cause_of(self, failure: FailedRun, beside: Fault = NO_FAULT) -> Fault | None:
        """`beside` holds the faults that have been found before.

        A cause must reproduce every ordinary run that passed, and every one that failed without
        anything that this failure lacks. Of several, the one that explains most failures wins.
        """
        if not self._is_modelled(failure):
            return None
        traits = traits_of(self._rule, failure.case)
        as_plain = [
            each
            for each in self._failures
            if (tests_causes(self._rule, each.case) or each.case.check == failure.case.check)
            and traits.covers(traits_of(self._rule, each.case))
        ]
        evidence: list[Run] = [*as_plain, *self._passed]
        cheap = [each for each in self._failures if each.case.cost < MOST_COST]
        sample = cheap[:: max(len(cheap) // SAMPLE, 1)]
        for candidates in self._candidates(failure, as_plain, beside):
            fitting = [each for each in candidates if self.explains(each, failure)]
            fitting.sort(key=lambda fault: -sum(self.explains(fault, each) for each in sample))
            for fault in fitting:
                if self._fits_all(fault, evidence) and self._is_of_its_size(fault, failure):
                    return fault
        return None

    def _candidates(
        self, failure: FailedRun, as_plain: list[FailedRun], beside: Fault
    ) -> Iterator[Iterable[Fault]]:
        """In groups, the most specific first."""
        rule, known = self._rule, known_faults(self._rule, _arithmetic_of(failure))
        exact = [each for each in known if not each.is_vague]

        def alone_and_beside(faults: Iterable[Fault]) -> Iterator[Iterable[Fault]]:
            faults = list(faults)
            yield faults
            if beside is not NO_FAULT:
                yield filter(None, (combined(rule, beside, each) for each in faults))

        yield from alone_and_beside(exact)
        yield from alone_and_beside(self._fewest_choices(failure, as_plain))
        yield from alone_and_beside(scaled_moves(rule, [failure, *as_plain]))
        traits = traits_of(rule, failure.case)
        # There are hundreds of edits, and a like failure would give them the same evidence.
        likeness = traits.switches, traits.marks, beside
        is_of_formula = traits.marks.isdisjoint(OF_STRUCTURE) and tests_causes(rule, failure.case)
        if self._edits and is_of_formula and likeness not in self._edited_for:
            self._edited_for.add(likeness)
            yield from alone_and_beside(edits_of(rule, simple=True))
            if not rule.needs.shapes:  # on whole tensors, these thousands would take minutes
                yield from alone_and_beside(edits_of(rule, simple=False))
        if self._fails_wherever_it_rounds(traits.switches):
            yield [each for each in known if each.is_vague]

    def _fewest_choices(self, failure: FailedRun, as_plain: list[FailedRun]) -> list[Fault]:
        """Sets of several other choices, of those that this failure could show."""
        on = traits_of(self._rule, failure.case).switches
        shown = {n for n, choice in self._rule.open_choices.items() if choice.needs in (None, *on)}
        several = (each for each in dialect_faults(self._rule) if len(each.choices) > 1)
        evidence: list[Run] = [failure, *as_plain, *self._passed]
        fitting = (f for f in several if f.choices.keys() <= shown and self._fits_all(f, evidence))
        return list(islice(fitting, 1))

    def _fails_wherever_it_rounds(self, switches: tuple[str, ...]) -> bool:
        """A narrow format would show in nearly every ordinary case that has anything to round."""

        def count(runs: Iterable[Run]) -> int:
            cases = {run.case for run in runs if tests_causes(self._rule, run.case)}
            inexact = (traits_of(self._rule, case) for case in cases if not case.dyadic)
            return sum(set(switches) <= set(each.switches) for each in inexact)

        failed = count(self._failures)
        return failed > 0 and failed >= CLEAR_MAJORITY * (failed + count(self._passed))

    def _fits_all(self, fault: Fault, evidence: list[Run]) -> bool:
        for position, run in enumerate(evidence):
            if not self.reproduces(fault, run):
                evidence.insert(0, evidence.pop(position))  # it is likely to rule out the next too
                return False
        return True

    def _is_of_its_size(self, fault: Fault, failure: FailedRun) -> bool:
        """A half format's bound can hold a wrong formula, so lost precision is measured as well.

        It is measured from zero, where a parameter is nothing but its update.
        """
        if fault.narrows_to is None:
            return True
        ordinary = [each for each in self._failures if tests_causes(self._rule, each.case)]
        from_zero = [f for f in ordinary if not any(p.values.any() for p in f.case.params)]
        small = sum(_is_like_rounding(each, fault.narrows_to) for each in from_zero)
        if not small or small < CLEAR_MAJORITY * len(from_zero):
            return False
        if fault.is_vague:
            small = sum(_is_like_rounding(each, fault.narrows_to) for each in ordinary)
            return _is_like_rounding(failure, fault.narrows_to) and 2 * small > len(ordinary)
        return failure.symptom.operation > 0  # before that, no state has been read

    def _is_modelled(self, failure: FailedRun, most_cost: int = MOST_COST) -> bool:
        marks = traits_of(self._rule, failure.case).marks
        return marks.isdisjoint(UNMODELLED) and failure.case.cost < most_cost


_ILL_FORMED = (
    TypeError,
    AttributeError,
    NameError,
    LookupError,
    ValueError,
    ArithmeticError,
    RecursionError,
)


def _arithmetic_of(failure: FailedRun) -> Format:
    return failure.case.precision.arithmetic or failure.case.format_of(failure.symptom.parameter)


def _is_like_rounding(failure: FailedRun, fmt: Format) -> bool:
    return (failure.symptom.relative_miss or 0.0) <= 4 * fmt.unit_roundoff
