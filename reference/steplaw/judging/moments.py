"""Sets a trace beside what its case allows, one operation at a time.

NumPy's warnings about inf and NaN are the caller's to silence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steplaw.bound.allowed import Allowed
from steplaw.bound.enclosure import Range
from steplaw.bound.ranges import flat
from steplaw.bound.step import PARAM, Comparison, compare
from steplaw.cases.case import Frame, Step, Trace
from steplaw.cases.check import WholeRunTest
from steplaw.cases.following import Advance, advance, overwritten
from steplaw.cases.position import Position
from steplaw.judging import symptoms as kinds
from steplaw.judging.drift import drift
from steplaw.judging.randomness import independent, unbiased
from steplaw.judging.roundings import Outcome, Rounding
from steplaw.judging.symptoms import Kind, Symptom
from steplaw.numbers.arrays import Array

_STATISTICS = {"drift": drift, "bias": unbiased, "independence": independent}


class Moment(NamedTuple):
    operation: int  # -1 is construction
    position: Position
    before: list[Array]
    frame: Frame
    comparisons: dict[int, list[Comparison]]  # for each parameter that was stepped
    wrong: Symptom | None  # the first wrong parameter or, failing that, the first wrong state

    @property
    def roundings(self) -> Iterator[Rounding]:
        for index, bounds in sorted(self.position.stepped.items()):
            if bounds.move_size is not None:
                cells = flat(self.before[index]), flat(self.frame.params[index])
                due = bounds.param, bounds.move_size
                yield Rounding(self.operation, index, bounds.contract, *cells, *due)


def moments(position: Position, trace: Trace, advance: Advance = advance) -> Iterator[Moment]:
    """They end with a wrong parameter. After wrong state, the state that is shown is not used."""
    case, uses_state = position.case, True
    last = Frame([param.values for param in case.params])
    for operation, frame in enumerate(trace.frames, -1):
        if operation >= 0:
            position = position.after_seeing(last if uses_state else Frame(last.params))
            if isinstance(step := case.operations[operation], Step) and step.overwrites:
                position, last = overwritten(position, step), _as_written(step, last)
            position = advance(position, step)
        comparisons = {index: _compared(position, index, frame) for index in position.stepped}
        wrong = _moved(position, operation, last, frame) or _first_wrong(operation, comparisons)
        yield Moment(operation, position, last.params, frame, comparisons, wrong)
        if wrong and wrong.kind is not kinds.WRONG_STATE:
            return
        last, uses_state = frame, uses_state and not wrong


def with_all_state(moment: Moment) -> Moment:
    """For a verdict, any state will do beside a parameter that is lost. For a cause, it tells."""

    def rejudged(x: Comparison) -> Comparison:
        is_known = np.isfinite(x.seen + x.expected.value) & (x.quantity != PARAM)
        return x._replace(wrong=x.wrong | (is_known & Allowed.of(x.expected).refuses(x.seen)))

    if all(np.isfinite(flat(each)).all() for each in moment.frame.params):
        return moment
    comparisons = {index: list(map(rejudged, x)) for index, x in moment.comparisons.items()}
    wrong = moment.wrong or _first_wrong(moment.operation, comparisons)
    return moment._replace(comparisons=comparisons, wrong=wrong)


def _as_written(step: Step, last: Frame) -> Frame:
    pairs = zip(step.grads, last.params, strict=True)
    return Frame([p if grad is None or grad.onto is None else grad.onto for grad, p in pairs])


def first_wrong(seen: Sequence[Moment]) -> Symptom | None:
    """A wrong parameter says more than the wrong state behind it."""
    symptoms = [each.wrong for each in seen if each.wrong]
    return min(symptoms, key=lambda each: each.kind is kinds.WRONG_STATE, default=None)


def statistics(tests: Sequence[WholeRunTest], seen: Sequence[Moment]) -> Outcome:
    roundings = [rounding for moment in seen for rounding in moment.roundings]
    outcomes = [_STATISTICS[name](roundings) for name in tests]
    symptom = next((each.symptom for each in outcomes if each.symptom), None)
    return Outcome(any(each.could_fail for each in outcomes), symptom)


def same_bits(a: Array, b: Array) -> Array:
    """Cell by cell. The sign and payload of a NaN do not count."""
    a, b = flat(a), flat(b)
    same: Array = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
    return same


def first_difference(
    kind: Kind, operation: int, expected: list[Array], seen: list[Array]
) -> Symptom | None:
    for index, (left, right) in enumerate(zip(expected, seen, strict=True)):
        if left is right or left.tobytes() == right.tobytes():
            continue
        if (wrong := ~same_bits(left, right)).any():
            known = Range(flat(left), 0.0, False)
            return located(Symptom(kind, operation, index), wrong, known, flat(right))
    return None


def located(symptom: Symptom, wrong: Array, expected: Range, seen: Array) -> Symptom:
    """With the numbers of the first wrong cell."""
    cell = int(np.argmax(wrong))
    value, error = (float(np.broadcast_to(each, seen.shape)[cell]) for each in expected[:2])
    found = float(seen[cell])
    return replace(symptom, cell=cell, expected=value, error=error, seen=found, wrong=wrong)


def _compared(position: Position, index: int, frame: Frame) -> list[Comparison]:
    if not frame.state or not frame.state[index]:
        return list(compare(position.stepped[index], frame.params[index], {}))
    return list(compare(position.with_counts(index), frame.params[index], frame.state[index]))


def _moved(position: Position, operation: int, last: Frame, frame: Frame) -> Symptom | None:
    if position.case.listed_twice:
        return None
    held = [frame.params[i] if i in position.stepped else x for i, x in enumerate(last.params)]
    return first_difference(kinds.MOVED, operation, held, frame.params)


def _first_wrong(operation: int, comparisons: dict[int, list[Comparison]]) -> Symptom | None:
    wrong = [(i, c) for i, of_one in comparisons.items() for c in of_one if c.wrong.any()]
    if not wrong:
        return None
    index, (quantity, expected, seen, cells) = min(wrong, key=lambda x: x[1].quantity != PARAM)
    if quantity != PARAM:
        symptom = Symptom(kinds.WRONG_STATE, operation, index, subject=quantity)
        return located(symptom, cells, expected, seen)
    is_finite = np.isfinite(seen)
    masks = {
        kinds.WRONG_VALUE: cells & (is_finite == np.isfinite(expected.value)),
        kinds.SWALLOWED: cells & is_finite,
        kinds.INVENTED: cells,
    }
    kind = next(kind for kind, mask in masks.items() if mask.any())
    return located(Symptom(kind, operation, index), masks[kind], expected, seen)
