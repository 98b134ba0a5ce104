"""Compares what a subject did with what the rule allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from steplaw.numbers.arrays import Array, format_of
from steplaw.numbers.enclosure import Range
from steplaw.numbers.formats import FLOAT64
from steplaw.numbers.precision import STOCHASTIC
from steplaw.oracle.case import Case, Frame, Step, Stop, Trace
from steplaw.oracle.judging import symptoms as kinds
from steplaw.oracle.judging.allowed import Allowed, resolution_of
from steplaw.oracle.judging.model import NO_FAULT, Model, model_of
from steplaw.oracle.judging.ranges import flat
from steplaw.oracle.judging.roundings import Rounding
from steplaw.oracle.judging.symptoms import Kind, Symptom
from steplaw.oracle.rule import CheckedRule, Fault
from steplaw.oracle.running.subject import is_refused


@dataclass
class Judgement:
    symptoms: list[Symptom] = field(default_factory=list)  # at most one of each kind
    unsupported: Stop | None = None
    could_fail: bool = False  # whether some cell had to move, or some option to be refused
    resolution: float = math.inf  # see allowed.resolution_of
    state_shown: dict[str, bool] = field(default_factory=dict)  # for the state that the rule has
    roundings: list[Rounding] = field(default_factory=list)  # for a check that has a statistic

    @property
    def failures(self) -> list[Symptom]:
        return [each for each in self.symptoms if not each.kind.is_note]

    def add(self, *symptoms: Symptom) -> None:
        for symptom in symptoms:
            if all(each.kind != symptom.kind for each in self.symptoms):
                self.symptoms.append(symptom)


def judge(rule: CheckedRule, case: Case, trace: Trace, looks_closer: bool = True) -> Judgement:
    judgement = Judgement()
    if trace.stop and trace.stop.kind == "unsupported":
        judgement.unsupported = trace.stop
    if trace.leaves_thread:
        judgement.add(Symptom(kinds.STRAY_THREAD, len(trace.frames) - 2))
    if is_refused(rule, case):
        judgement.could_fail = judgement.unsupported is None
        if trace.stop is None:
            judgement.add(Symptom(kinds.ACCEPTS, -1))
        elif trace.stop.kind in ("crashed", "timed-out"):
            judgement.add(Symptom(kinds.RUDE_REFUSAL, -1, stop=trace.stop))
        return judgement
    wrong = _follow(model_of(rule, case), trace, judgement)
    if wrong is None and rule.check_of(case).level.notes_legal_variation:
        flushed = _follow(model_of(rule, case, flushes=False), trace)
        wrong = flushed and replace(flushed, kind=kinds.FLUSHED)
    if wrong is None and (statistic := rule.check_of(case).statistic):
        could_fail, wrong = statistic(judgement.roundings)
        judgement.could_fail |= could_fail
    if wrong is None and looks_closer and (closer_look := rule.check_of(case).closer_look):
        could_fail, wrong = closer_look(rule, case, trace)
        judgement.could_fail |= could_fail
    if wrong := wrong or _resume_differs(case, trace):
        judgement.add(wrong)
    if trace.stop and judgement.unsupported is None:
        judgement.add(_stopped(rule, case, trace.stop, len(trace.frames) - 1))
    for stop in (control.stop for control in trace.controls):
        if stop and stop.kind != "unsupported":
            unbroken = replace(stop, message=f"{stop.message} (in the run without save and load)")
            judgement.add(_stopped(rule, case, unbroken, len(case.operations) - 1))
    return judgement


def fits(rule: CheckedRule, case: Case, trace: Trace, fault: Fault = NO_FAULT) -> bool:
    """Whether the rule, with this fault, allows every value in the trace."""
    return _follow(model_of(rule, case, fault), trace) is None


@np.errstate(all="ignore")
def predicts(rule: CheckedRule, case: Case, trace: Trace, fault: Fault, symptom: Symptom) -> bool:
    """A fault that divides by zero fits any trace. It predicts only a non-finite one."""
    model, index = model_of(rule, case, fault), symptom.parameter
    for operation, frame in zip(
        case.operations[: symptom.operation + 1], trace.frames, strict=False
    ):
        model.restart(frame)
        model.follow(operation)
    assert symptom.wrong is not None and symptom.seen is not None
    if index not in model.poisoned:
        return True  # the fault leaves that parameter alone, and `fits` has seen to that
    known = model.visible(index)
    if symptom.subject:
        known = model.expected_state(index).get(symptom.subject, known._replace(error=np.inf))
    value, error, may_overflow = (
        np.broadcast_to(x, symptom.wrong.shape)[symptom.cell] for x in known
    )
    if not np.isfinite(symptom.seen):
        return not np.isfinite(value)
    miss = abs((symptom.expected or 0.0) - symptom.seen)
    is_no_nearer = abs(value - symptom.seen) >= miss
    start = (
        0.0
        if symptom.subject
        else flat(trace.frames[symptom.operation].params[index])[symptom.cell]
    )
    is_too_loose = error > max(miss, abs(value - start))
    if (is_no_nearer or is_too_loose) and not (fault.narrows_to or case.precision):
        return False  # it only widens the bound
    return bool(np.isfinite(value + error) and (error == 0 or not may_overflow))


def same_bits(a: Array, b: Array) -> Array:
    """Cell by cell. The sign and payload of a NaN do not count."""
    a, b = flat(a), flat(b)
    same: Array = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
    return same


def first_difference(
    kind: Kind, operation: int, expected: list[Array], seen: list[Array]
) -> Symptom | None:
    for index, (left, right) in enumerate(zip(expected, seen, strict=True)):
        if left.tobytes() != right.tobytes() and (wrong := ~same_bits(left, right)).any():
            known = Range(flat(left), 0.0, False)
            return _at(Symptom(kind, operation, index), wrong, known, flat(right))
    return None


@np.errstate(all="ignore")
def _follow(model: Model, trace: Trace, judgement: Judgement | None = None) -> Symptom | None:
    """The first wrong parameter or, failing that, the first wrong state.

    All else that it sees goes into the judgement, if there is one.
    """
    case, wrong_state = model.case, None
    level = model.rule.check_of(case).level
    before = [param.values for param in case.params]
    for operation, frame in enumerate(trace.frames, -1):
        if operation >= 0:
            model.follow(case.operations[operation])
        if judgement:
            _weigh(model, before, judgement)
            if level.watches_memory:
                judgement.add(*_memory(model, frame, operation))
            judgement.add(*_variations(model, frame, operation, level.notes_legal_variation))
        if wrong := _parameters(model, before, frame, operation):
            return wrong
        if judgement:
            judgement.roundings += _roundings(model, before, frame, operation)
        shown = judgement.state_shown if judgement else {}
        wrong_state = wrong_state or _state(model, frame, operation, shown)
        model.restart(replace(frame, state=[]) if wrong_state else frame)
        before = frame.params
    return wrong_state


def _allowed(model: Model, index: int) -> Allowed:
    # A fault that divides by zero must be seen to, unless the model itself may overflow.
    is_sure = model.fault is not NO_FAULT and (model.case.dyadic or model.case.fmt is not FLOAT64)
    return Allowed.of(model.visible(index), model.poisoned[index] | is_sure, model.finite_options)


def _weigh(model: Model, before: list[Array], judgement: Judgement) -> None:
    """How much this step can show.

    Only a cell's first move gives a resolution: up to there, every subject is in the same place.
    Where formats are mixed, only the coarsest does.
    """
    coarsest = min(each.fmt.precision for each in set(model.storing))
    for index in model.poisoned:
        first = model.case.params[index].values
        if not judgement.could_fail:
            refuses = _allowed(model, index).refuses
            judgement.could_fail = any(refuses(flat(x)).any() for x in (before[index], first))
        is_unmoved = (before[index] == first).reshape(-1)
        if is_unmoved.any() and (storing := model.storing[index]).fmt.precision == coarsest:
            start = np.where(is_unmoved, flat(before[index]), np.nan)
            finest = resolution_of(model.params[index], start, storing)
            judgement.resolution = min(judgement.resolution, finest)


def _roundings(model: Model, before: list[Array], frame: Frame, at: int) -> Iterator[Rounding]:
    for index, size in sorted(model.move_sizes.items()):
        due, cells = model.params[index], (flat(before[index]), flat(frame.params[index]))
        yield Rounding(at, index, model.storing[index], *cells, Range(*map(np.array, due)), size)


def _parameters(model: Model, before: list[Array], frame: Frame, operation: int) -> Symptom | None:
    if not model.case.listed_twice:
        held = [frame.params[i] if i in model.poisoned else each for i, each in enumerate(before)]
        if moved := first_difference(kinds.MOVED, operation, held, frame.params):
            return moved
    for index in model.poisoned:
        seen = flat(frame.params[index])
        if (wrong := _allowed(model, index).refuses(seen)).any():
            expected = model.visible(index)
            is_finite, should_be = np.isfinite(seen), np.isfinite(expected.value)
            masks = {
                kinds.WRONG_VALUE: wrong & (is_finite == should_be),
                kinds.SWALLOWED: wrong & is_finite,
                kinds.INVENTED: wrong,
            }
            kind = next(kind for kind, mask in masks.items() if mask.any())
            return _at(Symptom(kind, operation, index), masks[kind], expected, seen)
    return None


def _variations(model: Model, frame: Frame, operation: int, of_zeros: bool) -> Iterator[Symptom]:
    """Values that are allowed, but not the reference's."""
    for index, poisoned in model.poisoned.items():
        if not (of_zeros or poisoned.any()):
            continue
        expected, seen = model.params[index], flat(frame.params[index])
        non_finite = poisoned & ~np.isfinite(expected.value) & ~np.isfinite(seen)
        zero = of_zeros & (seen == 0) & (expected.value == 0) & (expected.error == 0)
        masks = {
            kinds.OTHER_NON_FINITE: non_finite & (np.isnan(seen) != np.isnan(expected.value)),
            kinds.ZERO_SIGN: zero & ~same_bits(seen, expected.value),
        }
        for kind, mask in masks.items():
            if mask.any():
                yield _at(Symptom(kind, operation, index), mask, expected, seen)


def _state(model: Model, frame: Frame, operation: int, shown: dict[str, bool]) -> Symptom | None:
    for index in model.poisoned if frame.state else ():
        alive = np.isfinite(flat(frame.params[index]))  # beside a dead cell, any state will do
        for name, expected in model.expected_state(index).items():
            seen = flat(frame.state[index].get(name, ()))
            is_shown = seen.size > 0 and expected.value.size in (1, seen.size)
            shown[name] = is_shown or shown.get(name, False)
            if not is_shown:
                continue
            wrong = Allowed.of(expected).refuses(seen)
            if model.case.precision.state and name in model.rule.cell_state:
                wrong |= model.storing[index].cannot_hold_state(seen, seen.size)
            wrong &= alive if alive.size == seen.size else alive.all()
            if wrong.any():
                symptom = Symptom(kinds.WRONG_STATE, operation, index, subject=name)
                return _at(symptom, wrong, expected, seen)
    return None


def _memory(model: Model, frame: Frame, operation: int) -> Iterator[Symptom]:
    yield from (Symptom(kinds.TRESPASS, operation, index) for index in frame.trespass)
    yield from (Symptom(kinds.KEPT, operation, index) for index in frame.kept)
    if model.case.reuses_gradients:
        return  # there, state that aliases a gradient would pass for an overwritten gradient
    for index in sorted({*frame.overwritten, *model.grads_left}):
        step = model.case.operations[operation]
        assert isinstance(step, Step)
        grad = step.grads[index]
        assert grad is not None
        if step.grad_scale and index not in model.grads_left:
            continue  # PyTorch's and apex's kernels leave the unscaled gradient there
        given, seen = flat(grad.values), flat(frame.overwritten.get(index, grad.values))
        symptom = Symptom(kinds.OVERWRITTEN, operation, index, subject="the gradient afterwards")
        left = model.grads_left.get(index)
        if left is None:
            wrong = ~same_bits(given, seen)
            yield _at(symptom, wrong, Range(given, 0.0, False), seen) if wrong.any() else symptom
        elif (wrong := Allowed.of(left).refuses(seen)).any():
            kind = kinds.OVERWRITTEN if index in frame.overwritten else kinds.GRADIENT_SPARED
            yield _at(replace(symptom, kind=kind), wrong, left, seen)


def _resume_differs(case: Case, trace: Trace) -> Symptom | None:
    if not trace.controls or any(control.stop for control in trace.controls):
        return None
    if case.precision.update == STOCHASTIC:  # a seeded generator need not be saved
        return None
    steps = [i for i, operation in enumerate(case.operations) if isinstance(operation, Step)]
    unbroken = [i for i, each in enumerate(case.controls()[0].operations) if isinstance(each, Step)]
    for operation, twin in zip(steps, unbroken, strict=True):
        first, second = (control.frames[twin + 1].params for control in trace.controls)
        if first_difference(kinds.RESUME_DIFFERS, operation, first, second):
            return None  # the subject does not repeat itself, so only the bound applies
        resumed = trace.frames[operation + 1].params
        if difference := first_difference(kinds.RESUME_DIFFERS, operation, first, resumed):
            return difference
    return None


def _stopped(rule: CheckedRule, case: Case, stop: Stop, operation: int) -> Symptom:
    kind = kinds.CRASHED if stop.kind == "crashed" else kinds.TIMED_OUT
    if stop.kind == "refused":
        kind = kinds.REFUSED if _is_ordinary(rule, case) else kinds.STRICTER
    return Symptom(kind, operation, stop=stop)


def _is_ordinary(rule: CheckedRule, case: Case) -> bool:
    """Ordinary options, and data so far from overflow that a guard against it has no say."""
    tame = all((abs(flat(x)) < format_of(x.dtype).largest ** 0.5 / 4).all() for x in case.arrays())
    return tame and all(map(rule.is_ordinary, case.all_options()))


@np.errstate(all="ignore")
def _at(symptom: Symptom, wrong: Array, expected: Range, seen: Array) -> Symptom:
    cell = int(np.argmax(wrong))
    value, error = (np.broadcast_to(each, seen.shape) for each in expected[:2])
    return replace(
        symptom,
        cell=cell,
        expected=float(value[cell]),
        error=float(error[cell]),
        seen=float(seen[cell]),
        wrong=wrong,
        relative_miss=float(np.median(abs(seen[wrong] / value[wrong] - 1))),
    )
