"""Compares what a subject did with what the rule allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from steplaw.bound.allowed import Allowed, resolution_of
from steplaw.bound.enclosure import Range
from steplaw.bound.ranges import flat
from steplaw.cases.case import Case, Run, Step, Stop, Trace
from steplaw.cases.check import Check
from steplaw.cases.checks import check_of
from steplaw.cases.position import Position
from steplaw.judging import symptoms as kinds
from steplaw.judging.blow_up import blow_up
from steplaw.judging.iteration import judge_bits
from steplaw.judging.joining import joined
from steplaw.judging.moments import (
    Moment,
    first_difference,
    first_wrong,
    located,
    moments,
    same_bits,
    statistics,
)
from steplaw.judging.symptoms import Symptom
from steplaw.numbers.arrays import format_of
from steplaw.numbers.precision import STOCHASTIC
from steplaw.rules.rule import Rule
from steplaw.running.subject import is_refused


@dataclass
class Judgement:
    symptoms: list[Symptom] = field(default_factory=list)  # at most one of each kind
    unsupported: Stop | None = None
    could_fail: bool = False  # whether some cell had to move, or some option to be refused
    resolution: float = math.inf  # see allowed.resolution_of
    state_shown: dict[str, bool] = field(default_factory=dict)  # for the state that the rule has
    is_undecided: bool = False  # by its whole-run test
    moments: list[Moment] | None = None  # unless its tensors were judged as one

    @property
    def failures(self) -> list[Symptom]:
        return [each for each in self.symptoms if not each.kind.is_note]

    def add(self, *symptoms: Symptom) -> None:
        for symptom in symptoms:
            if all(each.kind != symptom.kind for each in self.symptoms):
                self.symptoms.append(symptom)


@np.errstate(all="ignore")
def judge(rule: Rule, case: Case, trace: Trace, tests_whole_run: bool = True) -> Judgement:
    judgement = Judgement()
    check = check_of(rule, case)
    if trace.stop and trace.stop.kind == "unsupported":
        judgement.unsupported = trace.stop
    if trace.stop and trace.stop.kind == "timed-out" and check.may_take_long and trace.frames:
        judgement.unsupported = replace(trace.stop, origin=trace.stop.kind)
    if trace.leaves_thread:
        judgement.add(Symptom(kinds.STRAY_THREAD, len(trace.frames) - 2))
    if is_refused(rule, case):
        judgement.could_fail = judgement.unsupported is None
        if trace.stop is None:
            judgement.add(Symptom(kinds.ACCEPTS, -1))
        elif trace.stop.kind in ("crashed", "timed-out"):
            judgement.add(Symptom(kinds.RUDE_REFUSAL, -1, stop=trace.stop))
        return judgement
    check = check if tests_whole_run else replace(check, whole_run_tests=())
    if wrong := _wrong_in_some_tensor(rule, check, Run(case, trace), judgement) or _resume_differs(
        case, trace
    ):
        judgement.add(_own_copy(rule, case, trace, wrong) or wrong)
    if trace.stop and judgement.unsupported is None:
        judgement.add(_stopped(rule, case, trace.stop, len(trace.frames) - 1))
    for stop in (control.stop for control in trace.controls):
        if stop and stop.kind != "unsupported":
            unbroken = replace(stop, message=f"{stop.message} (in the run without save and load)")
            judgement.add(_stopped(rule, case, unbroken, len(case.operations) - 1))
    return judgement


def _own_copy(rule: Rule, case: Case, trace: Trace, wrong: Symptom) -> Symptom | None:
    """If the run is right but for what the caller has written to the parameters."""
    if not case.overwrites:
        return None
    every = range(len(case.params))
    masters = [index for index in every if case.precision.allows_master(case.format_of(index))]
    for kind, undone in ((kinds.MASTER_COPY, masters), (kinds.OWN_COPY, every)):
        start = Position.at_start(rule, case.without_overwriting(undone))
        if undone and first_wrong(list(moments(start, trace))) is None:
            return replace(wrong, kind=kind)
    return None


def _wrong_in_some_tensor(
    rule: Rule, check: Check, run: Run, judgement: Judgement
) -> Symptom | None:
    """The tensors are first judged as one, and apart only if there is something to tell of one."""
    if not check.whole_run_tests and (together := joined(rule, run)) is not run:
        quick = Judgement()
        if not (_wrong_value(rule, check, together.case, together.trace, quick) or quick.symptoms):
            judgement.could_fail, judgement.resolution = quick.could_fail, quick.resolution
            judgement.state_shown = quick.state_shown
            return None
    return _wrong_value(rule, check, run.case, run.trace, judgement)


def _wrong_value(
    rule: Rule, check: Check, case: Case, trace: Trace, judgement: Judgement
) -> Symptom | None:
    """All else that is seen on the way goes into the judgement."""
    start = Position.at_start(rule, case, measures_moves=check.is_statistical)
    seen = judgement.moments = list(moments(start, trace))
    for moment in seen:
        _weigh(moment, judgement)
        if check.level.watches_memory:
            judgement.add(*_memory(moment))
        judgement.add(*_variations(moment, check.level.notes_legal_variation))
    if wrong := first_wrong(seen):
        if rule.writes_gradients:  # what it leaves there is then made of wrong values
            judgement.symptoms = [x for x in judgement.symptoms if x.kind is not kinds.OVERWRITTEN]
        return wrong
    if check.level.notes_legal_variation:
        unflushed = list(moments(Position.at_start(rule, case, flushes=False), trace))
        if flushed := first_wrong(unflushed):
            return replace(flushed, kind=kinds.FLUSHED)
    if not check.whole_run_tests:
        return None
    if check.is_statistical:
        outcome = statistics(check.whole_run_tests, seen)
    else:
        [name] = check.whole_run_tests
        outcome = {"iteration": judge_bits, "blow-up": blow_up}[name](rule, case, trace)
    judgement.could_fail |= outcome.could_fail
    judgement.is_undecided = outcome.is_undecided
    return outcome.symptom


def _weigh(moment: Moment, judgement: Judgement) -> None:
    """How much this step can show.

    Only a cell's first move gives a resolution: up to there, every subject is in the same place.
    Where formats are mixed, only the coarsest does.
    """
    position = moment.position
    coarsest = min(each.contract.fmt.precision for each in position.params)
    for index, bounds in position.stepped.items():
        first, before = position.case.params[index].values, moment.before[index]
        if not judgement.could_fail:
            refuses = bounds.allowed.refuses
            judgement.could_fail = any(refuses(flat(x)).any() for x in (before, first))
        is_unmoved = (before == first).reshape(-1)
        if bounds.contract.fmt.precision == coarsest and is_unmoved.any():
            start = np.where(is_unmoved, flat(before), np.nan)
            finest = resolution_of(bounds.param, start, bounds.contract)
            judgement.resolution = min(judgement.resolution, finest)
        if moment.frame.state:
            shown = {each.quantity for each in moment.comparisons[index]}
            for name in (*bounds.state, *position.rule.counters):
                judgement.state_shown[name] = name in shown or judgement.state_shown.get(
                    name, False
                )


def _variations(moment: Moment, of_zeros: bool) -> Iterator[Symptom]:
    """Values that are allowed, but not the reference's."""
    for index, bounds in moment.position.stepped.items():
        if not (of_zeros or bounds.has_non_finite_input.any()):
            continue
        expected, seen = bounds.param, flat(moment.frame.params[index])
        non_finite = bounds.has_non_finite_input & ~np.isfinite(expected.value) & ~np.isfinite(seen)
        zero = of_zeros & (seen == 0) & (expected.value == 0) & (expected.error == 0)
        masks = {
            kinds.OTHER_NON_FINITE: non_finite & (np.isnan(seen) != np.isnan(expected.value)),
            kinds.ZERO_SIGN: zero & (np.signbit(seen) != np.signbit(expected.value)),
        }
        for kind, mask in masks.items():
            if mask.any():
                yield located(Symptom(kind, moment.operation, index), mask, expected, seen)


def _memory(moment: Moment) -> Iterator[Symptom]:
    operation, frame, case = moment.operation, moment.frame, moment.position.case
    yield from (Symptom(kinds.TRESPASS, operation, index) for index in frame.trespass)
    yield from (Symptom(kinds.ALIASED, operation, index) for index in frame.aliased)
    if case.reuses_gradients:
        return  # there, state that aliases a gradient would pass for an overwritten gradient
    written = {index: each.grad for index, each in moment.position.stepped.items() if each.grad}
    for index in sorted({*frame.overwritten, *written}):
        step = case.operations[operation]
        assert isinstance(step, Step)
        grad = step.grads[index]
        assert grad is not None
        if step.grad_scale and index not in written:
            continue  # PyTorch's and apex's kernels leave the unscaled gradient there
        given, seen = flat(grad.values), flat(frame.overwritten.get(index, grad.values))
        symptom = Symptom(kinds.OVERWRITTEN, operation, index, subject="the gradient afterwards")
        left = written.get(index)
        if left is None:
            wrong = ~same_bits(given, seen)
            yield (
                located(symptom, wrong, Range(given, 0.0, False), seen) if wrong.any() else symptom
            )
        elif (wrong := Allowed.of(left).refuses(seen)).any():
            kind = kinds.OVERWRITTEN if index in frame.overwritten else kinds.GRADIENT_SPARED
            yield located(replace(symptom, kind=kind), wrong, left, seen)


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


def _stopped(rule: Rule, case: Case, stop: Stop, operation: int) -> Symptom:
    kind = kinds.CRASHED if stop.kind == "crashed" else kinds.TIMED_OUT
    if stop.kind == "refused":
        kind = kinds.REFUSED if _is_ordinary(rule, case) else kinds.STRICTER
    return Symptom(kind, operation, stop=stop)


def _is_ordinary(rule: Rule, case: Case) -> bool:
    """Ordinary options, and data so far from overflow that a guard against it has no say."""
    tame = all((abs(flat(x)) < format_of(x.dtype).largest ** 0.5 / 4).all() for x in case.arrays())
    return tame and all(map(rule.is_ordinary, case.all_options()))
