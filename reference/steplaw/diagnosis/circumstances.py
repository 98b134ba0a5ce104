"""Where no hypothesis reproduces a subject, an experiment may still show what its failure needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from steplaw.cases.case import (
    Case,
    Configure,
    Gradient,
    Operation,
    Resume,
    Run,
    Save,
    Step,
)
from steplaw.cases.narrowing import REMOVALS
from steplaw.cases.probes import in_format
from steplaw.diagnosis.experiments import Experiments
from steplaw.diagnosis.hypothesis import Explanation, Hypothesis
from steplaw.diagnosis.known import listed
from steplaw.diagnosis.shrink_cases import one_cell, one_parameter
from steplaw.diagnosis.traits import OF_VALUES, USUAL_SIZES, traits_of
from steplaw.judging import symptoms as kinds
from steplaw.judging.moments import same_bits
from steplaw.judging.symptoms import FailedRun, Symptom
from steplaw.numbers.arrays import Array
from steplaw.numbers.formats import FLOAT32

FEWEST_FAILURES, LEAST_SHARE = 4, 1 / 4  # of the cases with a mark, where none can be run again


def _without(is_dropped: Callable[[Operation], object]) -> Callable[[Case], Case]:
    return lambda case: replace(
        case, operations=tuple(x for x in case.operations if not is_dropped(x))
    )


def _without_kind(kind: type[Operation]) -> Callable[[Case], Case]:
    return _without(lambda operation: isinstance(operation, kind))


def _contiguous(case: Case) -> Case:
    case = case.with_gradients(
        lambda step: (g and replace(g, layout="contiguous") for g in step.grads)
    )
    return replace(case, params=tuple(replace(p, layout="contiguous") for p in case.params))


def _unscaled(case: Case) -> Case:
    def divided(step: Step) -> Iterator[Gradient | None]:
        for g in step.grads:
            yield g and replace(
                g, values=np.asarray(g.values / (step.grad_scale or 1), g.values.dtype)
            )

    operations = case.with_gradients(divided).operations
    plain = (replace(x, grad_scale=None) if isinstance(x, Step) else x for x in operations)
    return replace(case, operations=tuple(plain))


def _ordinary_where(is_odd: Callable[[Array], Array]) -> Callable[[Case], Case]:
    def change(_: int, values: Array) -> Array:
        return np.where(is_odd(abs(values.astype(float))), values.dtype.type(0.75), values)

    return lambda case: case.with_tensors(change)


# For a mark of traits.py: the same case without it.
_TWINS: dict[str, Callable[[Case], Case]] = {
    "layout": _contiguous,
    "reuse": lambda case: replace(case, reuses_gradients=False),
    "neighbour": lambda case: replace(case, neighbour=None),
    "overwrite": Case.without_overwriting,
    "skip": _without(lambda operation: isinstance(operation, Step) and operation.found_inf),
    "scale": _unscaled,
    "resume": _without_kind(Resume),
    "save": _without_kind(Save),
    "groups": REMOVALS["groups"].without_it,
    "change": _without_kind(Configure),
    "gap": REMOVALS["missing-gradients"].without_it,
    "empty": REMOVALS["empty"].without_it,
    "zero": _ordinary_where(lambda size: size == 0),
    "large": _ordinary_where(lambda size: size > USUAL_SIZES[1]),
    "tiny": _ordinary_where(lambda size: (size > 0) & (size < USUAL_SIZES[0])),
}


def needed_by(
    shown: FailedRun,
    marks: frozenset[str],
    unexplained: Sequence[FailedRun],
    passed: Sequence[Run],
    known: Explanation,
    experiments: Experiments,
) -> Hypothesis | None:
    """`shown` has been shrunk, if it can be, and has had these marks all along."""
    rule, traits = known.rule, traits_of(known.rule, shown.case)
    is_right_as = partial(_is_right_as_twin, shown, known, experiments)
    failing = [traits_of(rule, each.case) for each in unexplained]
    passing = [traits_of(rule, run.case) for run in passed]
    passing = [each for each in passing if set(traits.switches) <= set(each.switches)]
    for cause in listed("needs", rule):
        mark = cause.shows_in
        # A failure that has nothing more than this one, and lacks the mark, does not need it.
        is_always_there = all(
            mark in x.marks for x in failing if traits.marks | OF_VALUES >= x.marks
        )
        if mark not in marks or not is_always_there or all(mark in x.marks for x in passing):
            continue
        if experiments.may_run:  # where there is no twin, shrinking has tried to do without it
            is_needed = mark not in _TWINS or is_right_as(partial(_twin, mark))
        else:
            with_mark = sum(mark in each.marks for each in (*passing, *failing))
            enough = max(FEWEST_FAILURES, LEAST_SHARE * with_mark) if mark in _TWINS else 1
            is_in_all = all(mark in each.marks for each in failing) and len(failing) >= enough
            is_needed = is_in_all and mark not in OF_VALUES
        if is_needed:
            return cause
    skipped, among_parameters, among_cells = listed("sizes", rule)
    if "layout" not in marks and _skips_cells([x for x in unexplained if x.case.dyadic]):
        return skipped
    if shown.case.setting or rule.uses.couples_cells or rule.ranks or shown.symptom.cell is None:
        return None
    if is_right_as(one_parameter):
        return among_parameters
    return among_cells if is_right_as(partial(one_cell, rule)) else None


def _twin(mark: str, case: Case, _: Symptom) -> Case:
    return _TWINS[mark](case)


def _is_right_as_twin(
    shown: FailedRun,
    known: Explanation,
    experiments: Experiments,
    twin_of: Callable[[Case, Symptom], Case | None],
) -> bool:
    """On fresh numbers, and as sharply as it can be seen, the case must fail and its twin pass."""
    case = in_format(shown.case, FLOAT32) if experiments.widened([shown]) else shown.case
    for run in experiments.run([experiments.redrawn(case), case]):
        if symptom := known.first_wrong(run):
            twin = twin_of(run.case, symptom)
            runs = experiments.run([twin] if twin else [])
            return any(known.reproduces(x) and _is_telling(known, x, symptom) for x in runs)
    return False


def _is_telling(known: Explanation, twin: Run, symptom: Symptom) -> bool:
    """Whether the blamed cell has a bound there that could have shown as large a miss."""
    index, cell = symptom.parameter or 0, symptom.cell or 0
    if not known.rule.uses.products or symptom.seen is None or symptom.expected is None:
        return twin.has_stepped
    stepped = (each.position.stepped.get(index) for each in known.moments(twin))
    errors = (np.broadcast_to(x.param.error, x.param.value.shape) for x in stepped if x)
    miss = abs(symptom.seen - symptom.expected)
    return any(cell < error.size and error[cell] < miss for error in errors)


def leaves_cells_alone(failure: FailedRun) -> bool:
    """Whether the wrong cells are simply as they were."""
    symptom = failure.symptom
    return symptom.kind is kinds.WRONG_VALUE and bool(_unchanged(failure)[symptom.wrong].all())


def _unchanged(failure: FailedRun) -> Array:
    at, index = failure.symptom.operation, failure.symptom.parameter or 0
    return same_bits(*(frame.params[index] for frame in failure.trace.frames[at : at + 2]))


def _skips_cells(failures: Sequence[FailedRun]) -> bool:
    """Whether the same cells of a tensor stand still, whatever their numbers, and others move."""
    by_size: dict[int, list[FailedRun]] = {}
    for each in filter(leaves_cells_alone, failures):
        by_size.setdefault(_unchanged(each).size, []).append(each)
    alike = max(by_size.values(), key=len, default=[])
    if len(alike) < 2:
        return False
    never_moved = np.all(list(map(_unchanged, alike)), axis=0)
    return any(map(_moves_some_cell, alike)) and all(
        never_moved[x.symptom.wrong].all() for x in alike
    )


def _moves_some_cell(failure: FailedRun) -> bool:
    at = failure.symptom.operation
    before, after = (frame.params for frame in failure.trace.frames[at : at + 2])
    return not all(same_bits(*pair).all() for pair in zip(before, after, strict=True))
