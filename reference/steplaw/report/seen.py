"""What some failures have in common, where no cause is known."""

from collections.abc import Iterator, Sequence

import numpy as np

from steplaw.bound.ranges import flat
from steplaw.bound.step import PARAM
from steplaw.cases.case import Run
from steplaw.cases.check import EDGES
from steplaw.cases.checks import check_of
from steplaw.diagnosis.evidence import sample
from steplaw.diagnosis.hypothesis import Explanation
from steplaw.diagnosis.traits import OF_VALUES, Traits, is_ordinary, traits_of
from steplaw.judging.symptoms import FailedRun
from steplaw.numbers.arrays import Array
from steplaw.rules.rule import Rule

OCCASIONS = {
    "resume": "across save and load",
    "save": "across a save",
    "groups": "when there are several groups",
    "change": "when an option changes",
    "gap": "across a step without a gradient",
    "neighbour": "beside a second instance",
    "overwrite": "after the caller has written to a parameter",
    "layout": "on arrays that are not contiguous",
    "non-finite": "beside an inf or a NaN",
}


def in_words(
    known: Explanation, shrunk: FailedRun, failures: Sequence[FailedRun], passed: Sequence[Run]
) -> str:
    """From which step, for which options, shapes and cells, and by how much."""
    rule, some = known.rule, sample(known.rule, failures) or list(failures[:1])
    wrong = [FailedRun(x.case, x.trace, known.first_wrong(x) or x.symptom) for x in some]
    first = min(
        x.case.steps_through(x.symptom.operation) for x in (wrong if known.hypotheses else failures)
    )
    parts = [f"from step {first} on", *_circumstances(rule, [shrunk, *failures], passed)]
    ordinary = [each for each in wrong if is_ordinary(rule, each.case)]
    amount = _amount(known, ordinary or wrong)
    return ", ".join(parts) + (f"; {amount}" if amount else "")


def only_with(rule: Rule, failures: Sequence[FailedRun], passed: Sequence[Run]) -> list[str]:
    """The options that are on in all the failures, and off in as large a run that has passed."""
    cells = min(traits_of(rule, each.case).extents[-1] for each in failures)
    as_large = [each for each in passed if traits_of(rule, each.case).extents[-1] >= cells]
    failing, passing = (
        [traits_of(rule, x.case).switches for x in runs] for runs in (failures, as_large)
    )
    always_on = (name for name in failing[0] if all(name in each for each in failing))
    return [name for name in always_on if any(name not in each for each in passing)]


def _circumstances(
    rule: Rule, failures: Sequence[FailedRun], passed: Sequence[Run]
) -> Iterator[str]:
    if names := only_with(rule, failures, passed):
        yield f"only with {' and '.join(names)} on"
    marks = frozenset.intersection(*(traits_of(rule, each.case).marks for each in failures))
    yield from (f"only {words}" for mark, words in OCCASIONS.items() if mark in marks and passed)
    if _may_need_only_its_values(rule, failures):
        return
    failing = [x.case.params[x.symptom.parameter or 0].values for x in failures]
    needs = Traits(tuple(names), marks - OF_VALUES, ())
    alike = (run for run in passed if traits_of(rule, run.case).covers(needs))
    passing = [param.values for run in alike for param in run.case.params if param.values.size]
    dimensions = {each.ndim for each in failing}
    aspects = set(map(_aspect, failing))
    is_one_sided = aspects in ({1}, {-1}) and any(-_aspect(x) in aspects for x in passing)
    if rule.uses.shapes and is_one_sided and len(failing) > 3:
        yield f"only in {'tall' if aspects == {1} else 'wide'} matrices"
    elif passing and dimensions.isdisjoint(each.ndim for each in passing):
        yield f"only in tensors of {' or '.join(map(str, sorted(dimensions)))} dimensions"
    elif passing and (least := min(x.size for x in failing)) > max(x.size for x in passing):
        yield f"only in tensors of {least} cells or more"


def _may_need_only_its_values(rule: Rule, failures: Sequence[FailedRun]) -> bool:
    """Extreme values come in shapes of their own. Only shrinking shows whether those matter."""
    shown, *others = failures
    is_unshrunk = any(each.case is shown.case for each in others)
    return is_unshrunk and all(check_of(rule, each.case).level is EDGES for each in others)


def _aspect(values: Array) -> int:
    """1 for a tall matrix, -1 for a wide one, and 0 for anything else."""
    return int(np.sign(len(values) - values.shape[1])) if values.ndim == 2 else 0


@np.errstate(all="ignore")
def _amount(known: Explanation, failures: Sequence[FailedRun]) -> str:
    """At the first wrong step of each, in the quantity that is wrong in the first."""
    quantity, cells = failures[0].symptom.subject or PARAM, 0
    seen: list[Array] = [np.zeros(0)]
    due: list[Array] = [np.zeros(0)]
    for failure in failures:
        moment, index = known.moments(failure)[-1], failure.symptom.parameter or 0
        start = flat(moment.before[index]) if quantity == PARAM else 0.0
        for each in moment.comparisons.get(index, ()):
            if each.quantity == quantity and each.wrong.any():
                seen.append((each.seen - start)[each.wrong])
                due.append(
                    np.broadcast_to(each.expected.value - start, each.wrong.shape)[each.wrong]
                )
                cells += each.wrong.size
    got, right = np.concatenate(seen), np.concatenate(due)
    if not got.size:
        return ""
    where = "in every cell" if got.size == cells else f"in {got.size} of {cells} cells"
    what = "the move" if quantity == PARAM else quantity
    if not got.any():
        return f"{where} of that step, " + (
            "nothing moves" if quantity == PARAM else f"{what} is 0"
        )
    ratios = (got / right)[np.isfinite(got / right)]
    if 2 * ratios.size <= got.size:
        return f"{where} of that step"
    if (largest := np.max(abs(ratios - 1))) < 0.01:
        return f"{where} of that step, {what} has a relative error of up to {largest:.2g}"
    span = " to ".join(dict.fromkeys(f"{each + 0.0:.3g}" for each in (ratios.min(), ratios.max())))
    return f"{where} of that step, {what} is {span} times the right one"
